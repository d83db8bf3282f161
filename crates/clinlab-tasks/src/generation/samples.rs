//! Prompts with the texts to be written from them, and the loss on those.

use clinlab_data::Example;
use clinlab_kernels::{Matrix, column_sums, to_values};
use clinlab_models::generation::{Prompt, Seq2Seq};
use clinlab_nn::Pass;
use clinlab_ranks::share_out;
use clinlab_runs::{CountedWarning, Observer, Phase};
use clinlab_spec::Result;
use clinlab_train::{Objective, StepExamples};

/// One reference of one example.
pub struct Seq2SeqSample {
    pub prompt: Prompt,
    pub symbols: Vec<u32>,
    /// How many tokens those write, counting the end.
    pub tokens: usize,
    /// Whether `tokenizer.max_tokens` left any out.
    pub is_cut: bool,
}

fn token_losses<'a>(
    seq2seq: &Seq2Seq,
    pass: &Pass,
    samples: impl Iterator<Item = &'a Seq2SeqSample>,
) -> Matrix {
    let (prompts, texts): (Vec<_>, Vec<_>) =
        samples.map(|sample| (&sample.prompt, &sample.symbols[..])).unzip();
    seq2seq.cross_entropy(pass, &prompts, &texts)
}

fn tokens(samples: &[Seq2SeqSample]) -> f64 {
    samples.iter().map(|sample| sample.tokens).sum::<usize>() as f64
}

/// The negative log-likelihood for each token.
pub fn mean_loss(
    seq2seq: &Seq2Seq,
    pass: &Pass,
    samples: &[Seq2SeqSample],
    batch_size: usize,
    observer: &dyn Observer,
) -> Result<f64> {
    let phase = Phase::begin(observer, "scoring", "texts", samples.len());
    let loss = |some: &&[Seq2SeqSample]| {
        Ok(to_values(&token_losses(seq2seq, pass, some.iter())).into_iter().map(f64::from).sum::<f64>())
    };
    let mut sum = 0.0;
    share_out(&Vec::from_iter(samples.chunks(batch_size)), loss, |some, loss| {
        sum += loss;
        phase.advance(some.len())
    })?;
    Ok(sum / tokens(samples))
}

/// Counts the references of `set` that `tokenizer.max_tokens` cuts to `most` tokens.
pub fn warn_of_cut_references(set: &str, samples: &[Seq2SeqSample], most: usize, observer: &dyn Observer) {
    let cut = samples.iter().filter(|sample| sample.is_cut).count();
    if cut > 0 {
        CountedWarning::REFERENCES_CUT.warn(&[cut, samples.len(), most], Some(set), None, observer);
    }
}

pub struct Seq2SeqObjective<'a> {
    seq2seq: &'a Seq2Seq,
    samples: &'a [Seq2SeqSample],
    mean_tokens: f64,
}

impl<'a> Seq2SeqObjective<'a> {
    pub fn new(seq2seq: &'a Seq2Seq, samples: &'a [Seq2SeqSample]) -> Self {
        Self { seq2seq, samples, mean_tokens: tokens(samples) / samples.len() as f64 }
    }
}

impl Objective for Seq2SeqObjective<'_> {
    fn examples(&self) -> usize {
        self.samples.len()
    }

    fn length(&self, example: usize) -> usize {
        self.samples[example].symbols.len()
    }

    /// The mean length is that of all texts, so that a token weighs the same in any batch.
    fn loss(&self, pass: &Pass, examples: &[usize], step: &StepExamples) -> Matrix {
        let each = token_losses(self.seq2seq, pass, examples.iter().map(|&example| &self.samples[example]));
        column_sums(each) / (step.all.len() as f64 * self.mean_tokens)
    }
}

/// The most characters in a reference.
const LONGEST: usize = 20_000;

pub fn validate_lengths<'a>(mut examples: impl Iterator<Item = &'a Example>) -> Result<()> {
    examples.find(|example| example.references().any(|text| text.chars().count() > LONGEST)).map_or(
        Ok(()),
        |example| {
            Err(example.place.error(
                format!("its text has over {LONGEST} characters, the limit"),
                "shorten it, or remove the example",
            ))
        },
    )
}
