//! An embedding, the encoders and a decoder, joined into a writer of text.

use std::collections::BTreeMap;

use burn::tensor::activation::softmax;
use clinlab_kernels::{Matrix, RowMap, Spans, cross_entropy, gather, matrix, to_values, top_k};
use clinlab_nn::{Pass, layers::group_sizes};
use clinlab_text::UNKNOWN;

use super::{
    BOUNDARY, Candidates, DecoderLayer, DecoderOutput, Decoding, GraphLayer, Memory, Prompt, Slot,
    StepDecoder, TokenVectors,
};
use crate::{EncoderLayer, States};

/// A built [`Seq2SeqConfig`](super::Seq2SeqConfig).
pub struct Seq2Seq {
    pub(super) tokens: usize,
    pub(super) vectors: TokenVectors,
    pub(super) topic: Box<dyn EncoderLayer>,
    pub(super) graph: Option<Box<dyn GraphLayer>>,
    pub(super) decoder: Box<dyn DecoderLayer>,
}

/// The likeliest source of a copied symbol.
#[non_exhaustive]
pub struct Copied {
    /// The symbol of the name.
    pub name: u32,
    /// Whether that was read in the graph, and not among the keywords.
    pub is_from_graph: bool,
    /// The probability that the token was copied, given that it was generated.
    pub probability: f32,
}

/// The decoder's cache for one batch of prompts: their encodings, and the state of each text.
pub struct DecoderCache<'a> {
    seq2seq: &'a Seq2Seq,
    pass: &'a Pass,
    prompts: &'a [&'a Prompt],
    decoding: Box<dyn Decoding + 'a>,
    /// Each prompt's slots, with the number of their memory.
    slots: Vec<Vec<(usize, Slot)>>,
    /// For each text, its prompt and its state.
    owners: Vec<usize>,
    states: Matrix,
    /// What the last step gave.
    next: Option<NextSymbols>,
}

/// What may come next in each text.
struct NextSymbols {
    logits: Matrix,
    /// For each text, the log-probability of writing from the vocabulary, and then of copying each slot.
    routes: Vec<Vec<f32>>,
}

impl Seq2Seq {
    /// Reads the prompts, and begins an empty text for each.
    pub fn begin<'a>(&'a self, pass: &'a Pass, prompts: &'a [&'a Prompt]) -> DecoderCache<'a> {
        let keywords: Vec<_> = prompts
            .iter()
            .map(|it| it.keywords.iter().map(|&name| &it.names[name]).collect::<Vec<_>>())
            .collect();
        let topic = self.topic.forward(pass, self.vectors.of(pass, &Memory::lay_out(&keywords)));
        let mut memories = vec![Memory::of_sequences(topic, &keywords)];
        memories.extend(self.graph.as_ref().map(|graph| graph.forward(pass, self.vectors, prompts)));
        let slots = |example: usize| {
            let own = memories.iter().map(|memory| memory.slots[example].iter().cloned());
            own.enumerate().flat_map(|(memory, slots)| slots.map(move |slot| (memory, slot))).collect()
        };
        let (decoding, states) = self.decoder.begin(pass, &memories);
        let owners = Vec::from_iter(0..prompts.len());
        DecoderCache {
            seq2seq: self,
            pass,
            prompts,
            decoding,
            slots: (0..prompts.len()).map(slots).collect(),
            owners,
            states,
            next: None,
        }
    }

    /// Minus the log-probability of each symbol of each text, and of its end: `[symbols + texts, 1]`.
    pub fn cross_entropy(&self, pass: &Pass, prompts: &[&Prompt], texts: &[&[u32]]) -> Matrix {
        let ways = self.begin(pass, prompts).route_log_probabilities(texts);
        let likeliest = ways.clone().without_autodiff().max_dim(1);
        -((ways - likeliest.clone()).exp().sum_dim(1).log() + likeliest)
    }

    /// For each symbol of `text`, where it is from if it is likelier to have been copied than not.
    pub fn copies(&self, pass: &Pass, prompt: &Prompt, text: &[u32]) -> Vec<Option<Copied>> {
        let prompts = [prompt];
        let cache = self.begin(pass, &prompts);
        let (slots, shares) =
            (&cache.slots[0], to_values(&softmax(cache.route_log_probabilities(&[text]), 1)));
        shares
            .chunks(1 + slots.len())
            .take(text.len())
            .map(|shares| {
                let ((memory, slot), _) = slots.iter().zip(&shares[1..]).max_by(|a, b| a.1.total_cmp(b.1))?;
                (shares[0] < 0.5).then_some(Copied {
                    name: slot.name,
                    is_from_graph: *memory > 0,
                    probability: 1.0 - shares[0],
                })
            })
            .collect::<Vec<_>>()
    }
}

impl DecoderCache<'_> {
    /// For each symbol of each text, and for its end, the log-probability of writing it from the vocabulary and then
    /// of copying it from each slot.
    fn route_log_probabilities(&self, texts: &[&[u32]]) -> Matrix {
        let DecoderOutput { logits, routes, .. } =
            self.read(&texts.iter().map(|text| [&[BOUNDARY], *text].concat()).collect::<Vec<_>>());
        let [rows, width] = routes.dims();
        let (mut tokens, mut penalties) = (Vec::new(), vec![-1e9; rows * width]);
        let answers = texts
            .iter()
            .zip(&self.slots)
            .flat_map(|(text, slots)| text.iter().chain([&BOUNDARY]).map(move |&it| (it, slots)));
        for ((symbol, slots), penalties) in answers.zip(penalties.chunks_mut(width)) {
            let is_token = (symbol as usize) < self.seq2seq.tokens;
            tokens.push(if is_token { symbol } else { UNKNOWN });
            let copies = slots.iter().map(|(_, slot)| slot.symbol == symbol);
            let ways = [is_token || !copies.clone().any(|writes_it| writes_it)].into_iter().chain(copies);
            for (penalty, _) in penalties.iter_mut().zip(ways).filter(|(_, writes_it)| *writes_it) {
                *penalty = 0.0;
            }
        }
        let written = routes.clone().narrow(1, 0, 1) - cross_entropy(logits, &tokens);
        Matrix::cat(vec![written, routes.narrow(1, 1, width - 1)], 1)
            + matrix(penalties, [rows, width], self.pass.device())
    }

    /// A name is fed back as the mean of its tokens' vectors.
    fn read(&self, inputs: &[impl AsRef<[u32]>]) -> DecoderOutput {
        let (Seq2Seq { tokens, vectors, .. }, pass) = (self.seq2seq, self.pass);
        let groups = inputs.iter().zip(&self.owners).flat_map(|(symbols, &owner)| {
            symbols.as_ref().iter().map(move |symbol| {
                let extra = (*symbol as usize)
                    .checked_sub(*tokens)
                    .map(|extra| &self.prompts[owner].extras[extra][..]);
                extra.unwrap_or(std::slice::from_ref(symbol)).iter().map(|&token| token as usize)
            })
        });
        let groups = Vec::from_iter(groups);
        let sizes = group_sizes(pass, &groups);
        let values = pass.dropout(pass.look_up(vectors.table, groups) / sizes, vectors.dropout);
        let spans = Spans::new(inputs.iter().map(|symbols| symbols.as_ref().len()));
        self.decoding.advance(States::new(values, spans), &self.owners, self.states.clone())
    }
}

impl StepDecoder for DecoderCache<'_> {
    fn step(&mut self, texts: &[(usize, u32)]) {
        self.states = gather(
            self.states.clone(),
            RowMap::picking(self.owners.len(), texts.iter().map(|&(old, _)| old)),
        );
        self.owners = texts.iter().map(|&(old, _)| self.owners[old]).collect();
        let DecoderOutput { states, logits, routes } =
            self.read(&texts.iter().map(|&(_, symbol)| [symbol]).collect::<Vec<_>>());
        self.states = states;
        let routes = to_values(&routes).chunks(routes.dims()[1]).map(Vec::from).collect();
        self.next = Some(NextSymbols { logits, routes });
    }

    /// For each text, the `count` likeliest tokens of the vocabulary, and all that can be copied.
    fn likeliest(&self, count: usize) -> Vec<Candidates> {
        let (DecoderCache { seq2seq, slots, owners, .. }, mut all) = (self, Vec::new());
        let next = self.next.as_ref().expect("a step comes first");
        let copyable = |owner: usize| slots[owner].iter().map(|(_, slot)| slot.symbol);
        let is_token = |symbol: &u32| (*symbol as usize) < seq2seq.tokens;
        let tokens: Vec<_> =
            owners.iter().map(|&owner| copyable(owner).filter(is_token).collect::<Vec<_>>()).collect();
        for (text, shares) in top_k(next.logits.clone(), count, &tokens).into_iter().enumerate() {
            let (written, copied) = (next.routes[text][0].exp(), &next.routes[text][1..]);
            let least = shares.best.last().filter(|_| count < seq2seq.tokens).map_or(0.0, |last| last.1);
            let known = shares.best.into_iter().chain(tokens[text].iter().copied().zip(shares.asked));
            let mut symbols: BTreeMap<_, _> = known.map(|(token, share)| (token, share * written)).collect();
            for (symbol, route) in copyable(owners[text]).zip(copied) {
                *symbols.entry(symbol).or_default() += route.exp();
            }
            all.push(Candidates { symbols: symbols.into_iter().collect(), bound: least * written });
        }
        all
    }
}
