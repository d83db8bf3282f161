//! Beam search, of which greedy search is the narrowest case.

use clinlab_models::generation::{Candidates, StepDecoder};
use clinlab_runs::Observer;
use clinlab_spec::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::number_guard::NumberGuard;

/// The most texts that are written at once, over all beams.
const MOST_TEXTS: usize = 256;

/// The symbols that a model can write for one input.
pub trait OutputSymbols {
    /// Whether a number may take several symbols, so that its first digits are not yet the number.
    const SPLITS_NUMBERS: bool;

    /// The symbol that a decoder is given first, and the one that ends a text.
    fn start_and_end(&self) -> [u32; 2];

    /// Whether no text may hold `symbol`.
    fn is_forbidden(&self, symbol: u32) -> bool;

    /// The tokens that `symbol` writes.
    fn tokens(&self, symbol: u32) -> impl Iterator<Item = &str>;

    /// The text that `symbols` write.
    fn text(&self, symbols: &[u32]) -> String;

    /// The parts of the input, whose numbers a text may repeat.
    fn input(&self) -> Vec<String>;
}

/// The beam search with which a model generates text. This table does not affect training.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DecodeConfig {
    /// The beam size: the number of partial texts kept at each step. With 1, the search is greedy.
    #[default(4)]
    #[schemars(range(min = 1, max = 256), extend("x-evaluation-only" = true))]
    pub beam: usize,
    /// The exponent of length normalisation. Finished texts are ranked by their log-probability divided by their number
    /// of decoding steps to this power.
    #[default(1.0)]
    #[schemars(range(min = 0, max = 10), extend("x-evaluation-only" = true))]
    pub length_penalty: f64,
    /// Generation stops once a text has this many tokens. A copied name is never truncated.
    #[default(512)]
    #[schemars(range(min = 1, max = 20_000), extend("x-evaluation-only" = true))]
    pub max_tokens: usize,
    /// No n-gram of this many tokens may occur twice in a generated text. If unset, n-grams may repeat.
    #[schemars(range(min = 1, max = 100), extend("x-evaluation-only" = true))]
    pub block_ngrams: Option<usize>,
    /// Whether a generated text may contain a number in digits only if the input contains that number.
    #[schemars(extend("x-evaluation-only" = true))]
    pub only_input_numbers: bool,
}

/// What a search found.
#[derive(Default, Serialize, Deserialize)]
pub struct GeneratedText {
    pub text: String,
    pub symbols: Vec<u32>,
    pub log_probability: f64,
    /// Whether the text reached `max_tokens` before its end.
    pub is_cut: bool,
}

#[derive(Clone, Default)]
struct Hypothesis<'a> {
    tokens: Vec<&'a str>,
    symbols: Vec<u32>,
    steps: usize,
    log_probability: f64,
    is_cut: bool,
}

/// A log-probability, the hypothesis that is continued, and the next symbol.
type Continuation = (f64, usize, u32);

/// The search for one text. It narrows by one for each hypothesis that ends.
struct Beam<'a, S> {
    decode: &'a DecodeConfig,
    source: &'a S,
    guard: Option<NumberGuard>,
    live: Vec<Hypothesis<'a>>,
    ended: Vec<Hypothesis<'a>>,
}

/// Whether a run of `size` tokens that reaches past the first `old` ones has occurred before.
fn repeats(tokens: &[&str], old: usize, size: usize) -> bool {
    let same = |a: &[&str], b: &[&str]| a.iter().zip(b).all(|(a, b)| a.trim() == b.trim());
    let mut fresh = tokens.windows(size).enumerate().skip((old + 1).saturating_sub(size));
    fresh.any(|(start, run)| tokens.windows(size).take(start).any(|earlier| same(earlier, run)))
}

impl<'a, S: OutputSymbols> Beam<'a, S> {
    fn allows(&self, hypothesis: &Hypothesis, symbol: u32) -> bool {
        let (tokens, added) = (&hypothesis.tokens, || self.source.tokens(symbol));
        if symbol == self.source.start_and_end()[1] {
            let is_whole = |guard: &NumberGuard| guard.allows(&self.source.text(&hypothesis.symbols));
            return !tokens.is_empty() && self.guard.as_ref().is_none_or(is_whole);
        }
        // The whole text is read, since two numbers that the input holds can join into one that it does not.
        let text = || self.source.text(&[&hypothesis.symbols[..], &[symbol]].concat());
        let has_only_input_numbers = |guard: &NumberGuard| match S::SPLITS_NUMBERS {
            true => guard.allows_beginning(&text()),
            false => !added().any(|token| token.contains(char::is_numeric)) || guard.allows(&text()),
        };
        let is_repeat =
            |size: usize| repeats(&Vec::from_iter(tokens.iter().copied().chain(added())), tokens.len(), size);
        !self.source.is_forbidden(symbol)
            && !self.decode.block_ngrams.is_some_and(is_repeat)
            && self.guard.as_ref().is_none_or(has_only_input_numbers)
    }

    /// The best continuations of the live hypotheses, unless one that is not among their `candidates` might be better.
    fn choose(&self, candidates: &[Candidates]) -> Option<Vec<Continuation>> {
        let (width, mut best) = (self.decode.beam - self.ended.len(), Vec::<Continuation>::new());
        for (parent, (hypothesis, own)) in self.live.iter().zip(candidates).enumerate() {
            let bar = |best: &[Continuation]| {
                best.get(width - 1).map_or(0.0, |worst| (worst.0 - hypothesis.log_probability).exp())
            };
            let mut least = bar(&best);
            for &(symbol, probability) in &own.symbols {
                if f64::from(probability) > least && self.allows(hypothesis, symbol) {
                    let score = hypothesis.log_probability + f64::from(probability).ln();
                    best.insert(best.partition_point(|other| other.0 >= score), (score, parent, symbol));
                    best.truncate(width);
                    least = bar(&best);
                }
            }
        }
        let worst = best.get(width - 1).map_or(f64::NEG_INFINITY, |worst| worst.0);
        let is_settled = |(hypothesis, own): (&Hypothesis, &Candidates)| {
            own.bound == 0.0 || hypothesis.log_probability + f64::from(own.bound).ln() < worst
        };
        self.live.iter().zip(candidates).all(is_settled).then_some(best)
    }

    /// Gives the parent and the last symbol of each new hypothesis.
    fn advance(&mut self, best: Vec<Continuation>) -> Vec<(usize, u32)> {
        let (old, mut choices) = (std::mem::take(&mut self.live), Vec::new());
        if best.is_empty() {
            self.ended.extend(old.iter().cloned());
        }
        for (log_probability, parent, symbol) in best {
            let mut next =
                Hypothesis { log_probability, steps: old[parent].steps + 1, ..old[parent].clone() };
            let is_end = symbol == self.source.start_and_end()[1];
            next.is_cut = !is_end && next.tokens.len() >= self.decode.max_tokens;
            if is_end || next.is_cut {
                self.ended.push(next);
            } else {
                next.tokens.extend(self.source.tokens(symbol));
                next.symbols.push(symbol);
                self.live.push(next);
                choices.push((parent, symbol));
            }
        }
        choices
    }

    /// A text that came to its end beats any that was cut.
    fn finish(self) -> GeneratedText {
        let rank = |it: &Hypothesis| {
            (!it.is_cut, it.log_probability / (it.steps.max(1) as f64).powf(self.decode.length_penalty))
        };
        let best =
            self.ended.into_iter().reduce(|best, next| if rank(&next) > rank(&best) { next } else { best });
        let Hypothesis { mut symbols, log_probability, is_cut, .. } =
            best.expect("a search ends with a text");
        // A text that was cut may stop within a number, whose first digits would read as another.
        while self.guard.as_ref().is_some_and(|guard| !guard.allows(&self.source.text(&symbols))) {
            symbols.pop();
        }
        GeneratedText { text: self.source.text(&symbols), symbols, log_probability, is_cut }
    }
}

impl DecodeConfig {
    /// The most inputs that are searched at once.
    pub(super) fn batch_size(&self) -> usize {
        MOST_TEXTS.div_ceil(self.beam)
    }

    /// Each beam's best continuations. A few tokens of each text nearly always settle them, and more are fetched if
    /// too many of those are forbidden.
    fn choose(
        &self,
        beams: &[&mut Beam<impl OutputSymbols>],
        decoder: &dyn StepDecoder,
    ) -> Result<Vec<Vec<Continuation>>> {
        let mut count = 2 * self.beam + 2;
        loop {
            let candidates = decoder.likeliest(count);
            if !candidates.iter().flat_map(|own| &own.symbols).all(|(_, probability)| probability.is_finite())
            {
                return Err(Error::failure("the model's probabilities are not numbers")
                    .help("train again with a lower `optimizer.lr`"));
            }
            let mut rest = &candidates[..];
            let chosen = beams.iter().map(|beam| beam.choose(rest.split_off(..beam.live.len())?));
            if let Some(continuations) = chosen.collect() {
                return Ok(continuations);
            }
            count *= 8;
        }
    }

    /// A text for each of `sources`, which `decoder` has encoded.
    pub(super) fn search(
        &self,
        decoder: &mut dyn StepDecoder,
        sources: &[impl OutputSymbols],
        observer: &dyn Observer,
    ) -> Result<Vec<GeneratedText>> {
        let mut beams: Vec<_> = sources
            .iter()
            .map(|source| Beam {
                decode: self,
                source,
                guard: self.only_input_numbers.then(|| NumberGuard::new(&source.input())),
                live: vec![Hypothesis::default()],
                ended: Vec::new(),
            })
            .collect();
        let mut choices: Vec<_> =
            sources.iter().map(|source| source.start_and_end()[0]).enumerate().collect();
        while !choices.is_empty() {
            observer.check_interrupted()?;
            let mut live: Vec<_> = beams.iter_mut().filter(|beam| !beam.live.is_empty()).collect();
            decoder.step(&std::mem::take(&mut choices));
            let continuations = self.choose(&live, decoder)?;
            let mut first = 0;
            for (beam, best) in live.iter_mut().zip(continuations) {
                let parents = beam.live.len();
                choices
                    .extend(beam.advance(best).into_iter().map(|(parent, symbol)| (first + parent, symbol)));
                first += parents;
            }
        }
        Ok(beams.into_iter().map(Beam::finish).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_is_found_wherever_in_the_new_tokens_it_ends() {
        let tokens = ["a", "b", ", ", "a", "b", ",", "c"];
        assert_eq!(
            [(3, 3), (5, 3), (6, 3), (3, 4)].map(|(old, size)| repeats(&tokens, old, size)),
            [true, true, false, false]
        );
    }
}
