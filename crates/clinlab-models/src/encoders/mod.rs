//! The components that `[encoder]` can choose.

mod bert;
mod cnn;
mod elmo;
mod language;
mod recurrent;

pub(crate) use bert::{Bert, Roberta};
use clinlab_kernels::{Matrix, RowMap, Spans, gather, matrix};
use clinlab_spec::Kind;
pub(crate) use cnn::Cnn;
pub(crate) use elmo::Elmo;
pub(crate) use language::ENCODER;
pub use language::{
    Alphabet, Exercise, Guesses, LanguageLayer, LanguageModel, Pretraining, Purpose, Request, Summary,
    no_attention,
};
pub(crate) use recurrent::{BiGru, BiLstm};

use crate::{Builder, Pass, generation::NamedEncoders};

/// A vector for each position of each document in a batch, with no padding.
#[derive(Clone)]
#[non_exhaustive]
pub struct States {
    /// `[positions, width]`.
    pub values: Matrix,
    /// The rows of each document.
    pub spans: Spans,
    /// `[documents, width]`, if the head asked for a [`Summary`].
    pub summary: Option<Matrix>,
}

impl States {
    /// Pairs rows with the documents that they belong to.
    pub fn new(values: Matrix, spans: Spans) -> Self {
        Self { values, spans, summary: None }
    }

    /// The largest value of each feature in each document.
    pub fn maxima(self, pass: &Pass) -> Matrix {
        let (width, documents, longest) = (self.values.dims()[1], self.spans.count(), self.spans.longest());
        let penalty = self.spans.padding_penalty(pass.device()).reshape([documents, longest, 1]);
        let padded = gather(self.values, self.spans.padding()).reshape([documents, longest, width]);
        (padded + penalty).max_dim(1).reshape([documents, width])
    }

    /// The mean of each document's rows.
    pub fn means(self, pass: &Pass) -> Matrix {
        let lengths = self.spans.iter().map(|span| span.len() as f32).collect();
        gather(self.values, RowMap::summing(self.spans.rows(), self.spans.iter()))
            / matrix(lengths, [self.spans.count(), 1], pass.device())
    }

    /// Of a bidirectional encoder's output, each direction's last state.
    pub fn finals(&self) -> Matrix {
        let (Self { values, spans, .. }, width) = (self, self.values.dims()[1]);
        // Seen as two rows a position, the forward half comes first.
        let ends = spans.iter().flat_map(|span| [2 * (span.end - 1), 2 * span.start + 1]);
        let halves = values.clone().reshape([2 * spans.rows(), width / 2]);
        gather(halves, RowMap::picking(2 * spans.rows(), ends)).reshape([spans.count(), width])
    }

    /// Without the first and last row of each document, which must have at least three.
    fn inner(self) -> Self {
        let rows = self.spans.iter().flat_map(|span| span.start + 1..span.end - 1);
        let values = gather(self.values, RowMap::picking(self.spans.rows(), rows));
        Self::new(values, Spans::new(self.spans.iter().map(|span| span.len() - 2)))
    }
}

/// What gives each token its context. Every [`VectorEncoder`] is one.
pub trait Encoder: Send + Sync {
    /// What it takes in.
    fn reads(&self) -> Reads<'_>;
}

impl Kind for dyn Encoder {
    const NAME: &'static str = "encoder";
}

/// The input of an encoder.
#[derive(Clone, Copy)]
pub enum Reads<'a> {
    /// The vectors that `[embedding]` gives.
    Vectors(&'a dyn VectorEncoder),
    /// Token ids, for which it has vectors of its own.
    Tokens(&'a dyn LanguageModel),
    /// Several inputs, each with an encoder of its own.
    Several(&'a NamedEncoders),
}

impl dyn Encoder + '_ {
    /// Itself, if it reads token ids.
    pub fn language_model(&self) -> Option<&dyn LanguageModel> {
        match self.reads() {
            Reads::Tokens(model) => Some(model),
            Reads::Vectors(_) | Reads::Several(_) => None,
        }
    }

    /// See [`VectorEncoder::final_states`].
    pub fn final_states(&self) -> Option<usize> {
        if let Reads::Vectors(encoder) = self.reads() { encoder.final_states() } else { None }
    }
}

/// Turns token vectors into vectors that know their context.
pub trait VectorEncoder: Send + Sync {
    /// Declares its parameters, for input vectors of this width.
    fn build(&self, width: usize, builder: &mut Builder) -> Box<dyn EncoderLayer>;

    /// The width of its output, if the first half reads forwards and the second half backwards, so that
    /// each has a final state.
    fn final_states(&self) -> Option<usize> {
        None
    }
}

impl<T: VectorEncoder> Encoder for T {
    fn reads(&self) -> Reads<'_> {
        Reads::Vectors(self)
    }
}

/// A built [`VectorEncoder`].
pub trait EncoderLayer: Send + Sync {
    /// The width of its output.
    fn width(&self) -> usize;

    /// Encodes each document by itself.
    fn forward(&self, pass: &Pass, input: States) -> States;
}
