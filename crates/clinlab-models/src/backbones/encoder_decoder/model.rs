//! An encoder, a decoder and the head that scores the next token.

use clinlab_kernels::{Matrix, Spans, cross_entropy};
use clinlab_nn::{Builder, Init, Parameter, ParameterGroup, Pass};
use clinlab_spec::{Error, Result};
use serde_json::{Map, Value};

use super::{architecture::Architecture, block::Context, stack::Stack};
use crate::{
    LoraConfig,
    backbones::{checkpoint::Checkpoint, linear::Linear},
};

const HEAD: &str = "lm_head.weight";

/// An input with the texts that might be written from it, all with their special tokens.
#[derive(Default, serde::Deserialize)]
pub struct TextPair {
    /// The encoder's tokens.
    pub input: Vec<u32>,
    /// The tokens of each text. The input is encoded once for them all.
    pub targets: Vec<Vec<u32>>,
}

/// A pretrained encoder-decoder.
pub struct EncoderDecoder {
    /// The keys of `config.json`.
    pub(super) keys: Map<String, Value>,
    pub(super) architecture: Architecture,
    embeddings: Parameter,
    pub(super) encoder: Stack,
    pub(super) decoder: Stack,
    head: Linear,
}

impl EncoderDecoder {
    pub(super) fn new(
        keys: Map<String, Value>,
        architecture: Architecture,
        mut checkpoint: Checkpoint,
        lora: Option<&LoraConfig>,
        builder: &mut Builder,
    ) -> Result<Self> {
        let Architecture { vocab_size, width, embeddings: shared, .. } = architecture;
        checkpoint.check_depth(architecture.decoder.blocks, architecture.decoder.depth)?;
        for stack in [&architecture.encoder, &architecture.decoder] {
            if !checkpoint.tie(shared, &format!("{}.embed_tokens.weight", stack.name)) {
                return Err(Error::input(format!(
                    "the model's `{}` has token embeddings of its own",
                    stack.name
                ))
                .help("name a model whose encoder and decoder share their token embeddings"));
            }
        }
        let is_tied = checkpoint.tie(shared, HEAD);
        let bias = architecture.logit_bias.filter(|name| checkpoint.has_tensor(name));
        let table = |name: &str, builder: &mut Builder| {
            builder.weight(name, [vocab_size, width], Init::Constant(0.0))
        };
        let declare = |builder: &mut Builder| {
            let (embeddings, encoder) = builder.group(ParameterGroup::Encoder, |builder| {
                (table(shared, builder), Stack::new(&architecture.encoder, width, lora, builder))
            });
            let (decoder, head) = builder.group(ParameterGroup::Decoder, |builder| {
                let weight = if is_tied { embeddings } else { table(HEAD, builder) };
                let bias = builder.frozen_if(true, |it| {
                    bias.map(|name| it.weight(name, [1, vocab_size], Init::Constant(0.0)))
                });
                (Stack::new(&architecture.decoder, width, lora, builder), Linear::of(weight, bias))
            });
            (embeddings, encoder, decoder, head)
        };
        let (embeddings, encoder, decoder, head) =
            builder.with_source(Some(checkpoint), |builder| builder.frozen_if(lora.is_some(), declare));
        Ok(Self { keys, architecture, embeddings, encoder, decoder, head })
    }

    /// The number of token vectors.
    pub fn vocab_size(&self) -> usize {
        self.architecture.vocab_size
    }

    /// The decoder's first input, and the token that ends a text.
    pub fn start_and_end(&self) -> [u32; 2] {
        [self.architecture.decoder_start, self.architecture.end]
    }

    /// The most tokens that the model was pretrained to read or write.
    pub fn usual_length(&self) -> usize {
        self.architecture.usual_length
    }

    /// The most tokens that the model can read or write.
    pub fn max_length(&self) -> usize {
        self.architecture.encoder.max_length()
    }

    pub(super) fn embed(&self, pass: &Pass, tokens: impl Iterator<Item = u32>) -> Matrix {
        let vectors = pass.look_up(self.embeddings, tokens.map(|token| [token as usize]));
        scaled(vectors, self.architecture.embedding_scale)
    }

    pub(super) fn encode(&self, context: Context, inputs: &[&[u32]]) -> (Matrix, Spans) {
        let spans = Spans::new(inputs.iter().map(|tokens| tokens.len()));
        let vectors = self.embed(context.pass, inputs.iter().copied().flatten().copied());
        (self.encoder.forward(context, vectors, &spans, None), spans)
    }

    /// From the decoder's output to a score for each token of the vocabulary.
    pub(super) fn score(&self, pass: &Pass, states: Matrix) -> Matrix {
        self.head.forward(pass, scaled(states, self.architecture.output_scale))
    }

    /// The values that a backward pass over `pairs` would keep, roughly.
    fn activations(&self, pairs: &[&TextPair]) -> usize {
        let Architecture { width, encoder, .. } = self.architecture;
        let tokens: usize =
            pairs.iter().flat_map(|pair| pair.targets.iter().chain([&pair.input])).map(Vec::len).sum();
        tokens * encoder.depth * (10 * width + 2 * encoder.block.feed_forward.width)
    }

    /// The logits of each token of each target, given those before it.
    pub fn logits(&self, pass: &Pass, pairs: &[&TextPair]) -> Matrix {
        let context = Context { pass, recomputes: pass.should_recompute(self.activations(pairs)) };
        let (encoded, input_spans) =
            self.encode(context, &Vec::from_iter(pairs.iter().map(|pair| &pair.input[..])));
        let targets = || pairs.iter().flat_map(|pair| &pair.targets);
        let shifted = targets().flat_map(|target| {
            [&self.architecture.decoder_start].into_iter().chain(&target[..target.len() - 1])
        });
        let by_input = Spans::new(pairs.iter().map(|pair| pair.targets.iter().map(Vec::len).sum()));
        let states = self.decoder.forward(
            context,
            self.embed(pass, shifted.copied()),
            &Spans::new(targets().map(Vec::len)),
            Some((&encoded, [&by_input, &input_spans])),
        );
        self.score(pass, states)
    }

    /// The negative log-likelihood of each token of each target, as a column.
    pub fn cross_entropy(&self, pass: &Pass, pairs: &[&TextPair]) -> Matrix {
        let truth: Vec<u32> = pairs.iter().flat_map(|pair| pair.targets.iter().flatten().copied()).collect();
        cross_entropy(self.logits(pass, pairs), &truth)
    }
}

fn scaled(values: Matrix, factor: f32) -> Matrix {
    if factor == 1.0 { values } else { values * factor }
}
