//! Models that write text from keywords and a graph.
//!
//! They write *symbols*. Those below the size of the vocabulary are its tokens. The rest belong to one [`Prompt`]:
//! each is a token that the vocabulary lacks or a name of several tokens, and can only be copied.

mod config;
mod copy_gru;
mod levi;
mod linearised;
mod memory;
mod prompt;
mod seq2seq;
mod step;

use clinlab_kernels::Matrix;
use clinlab_nn::{Builder, Pass};
use clinlab_spec::{Kind, Problem};
pub use config::{NamedEncoders, Seq2SeqConfig};
pub(crate) use copy_gru::CopyGruConfig;
pub(crate) use levi::GraphTransformerConfig;
pub(crate) use linearised::LinearisedConfig;
pub use memory::{Memory, Slot, TokenVectors};
pub use prompt::{BOUNDARY, Name, Prompt};
pub use seq2seq::{Copied, DecoderCache, Seq2Seq};
pub use step::{Candidates, StepDecoder};

use crate::States;

/// The components that `[encoder.graph]` can choose.
pub trait GraphEncoder: Send + Sync {
    /// Declares the encoder's parameters, for token vectors of width `input` and a memory of the even `width`.
    fn build(&self, input: usize, width: usize, builder: &mut Builder) -> Box<dyn GraphLayer>;

    /// Why the encoder cannot give a memory of this width, if it cannot.
    fn validate(&self, _width: usize) -> Option<Problem> {
        None
    }

    /// Whether the encoder reads [`Prompt::mentions`], which come from the answer.
    fn reads_reference(&self) -> bool {
        false
    }
}

impl Kind for dyn GraphEncoder {
    const NAME: &'static str = "graph-encoder";
}

/// A built [`GraphEncoder`].
pub trait GraphLayer: Send + Sync {
    /// Encodes each prompt's graph, which may be empty.
    fn forward(&self, pass: &Pass, vectors: TokenVectors, prompts: &[&Prompt]) -> Memory;
}

/// The sizes that a decoder is built for.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct DecoderInput {
    /// The size of the vocabulary.
    pub tokens: usize,
    /// The width of a token's vector.
    pub embedding: usize,
    /// The number of memories.
    pub memories: usize,
    /// The width of each.
    pub width: usize,
}

/// The components that `[decoder]` can choose.
pub trait Decoder: Send + Sync {
    /// Declares the decoder's parameters.
    fn build(&self, input: DecoderInput, builder: &mut Builder) -> Box<dyn DecoderLayer>;
}

impl Kind for dyn Decoder {
    const NAME: &'static str = "decoder";
}

/// A built [`Decoder`].
pub trait DecoderLayer: Send + Sync {
    /// Prepares to write from a batch's memories, and gives each example's first state.
    fn begin<'a>(&'a self, pass: &'a Pass, memories: &[Memory]) -> (Box<dyn Decoding + 'a>, Matrix);
}

/// A decoder at work on one batch.
pub trait Decoding {
    /// Goes on from a row of `states` for each sequence of `inputs`, which writes for the example in `owners`.
    fn advance(&self, inputs: States, owners: &[usize], states: Matrix) -> DecoderOutput;
}

/// What a decoder expects after each input. A symbol's probability is the sum over the ways to write it.
#[non_exhaustive]
pub struct DecoderOutput {
    /// The states to go on from.
    pub states: Matrix,
    /// The logits of the vocabulary's tokens.
    pub logits: Matrix,
    /// The log-probability of taking a token from there, and then of copying each of the example's slots, in the
    /// order of the memories. Any further columns are padding.
    pub routes: Matrix,
}
