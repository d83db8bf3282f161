//! The components that `[encoder]` can choose.

mod bert;
mod character_lstm;
mod cnn;
mod dense_cnn;
mod elmo;
mod hierarchical_gru;
mod identity;
mod language;
mod recurrent;
mod residual_cnn;
mod states;

use std::ops::Range;

pub(crate) use bert::{Bert, Roberta};
pub(crate) use character_lstm::CharacterLstm;
use clinlab_data::outline::Outline;
use clinlab_spec::Kind;
pub(crate) use cnn::Cnn;
pub(crate) use dense_cnn::DenseCnn;
pub(crate) use elmo::Elmo;
pub(crate) use hierarchical_gru::HierarchicalGru;
pub(crate) use identity::Identity;
pub(crate) use language::ENCODER;
pub use language::{
    Alphabet, Exercise, Guesses, LanguageLayer, LanguageModel, Pretraining, Purpose, Request, Summary,
    no_attention,
};
pub(crate) use recurrent::{BiGru, BiLstm, Gru};
pub(crate) use residual_cnn::ResidualCnn;

pub use states::States;

use crate::{Builder, Pass, generation::NamedEncoders};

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

    /// See [`VectorEncoder::outline`].
    pub fn outline(&self) -> Option<Outline> {
        if let Reads::Vectors(encoder) = self.reads() { encoder.outline() } else { None }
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

    /// The width of its output, if it has [final states](States::finals).
    #[doc(hidden)]
    fn final_states(&self) -> Option<usize> {
        None
    }

    /// How a note must be marked, if it reads one level by level.
    #[doc(hidden)]
    fn outline(&self) -> Option<Outline> {
        None
    }
}

impl<T: VectorEncoder> Encoder for T {
    fn reads(&self) -> Reads<'_> {
        Reads::Vectors(self)
    }
}

/// A built encoder.
pub trait EncoderLayer: Send + Sync {
    /// The width of its output.
    fn width(&self) -> usize;

    /// Encodes each document by itself.
    fn forward(&self, pass: &Pass, input: States) -> States;

    /// The tokens of `document` that each of its states stands for.
    fn positions(&self, document: &[u32]) -> Vec<Range<usize>> {
        (0..document.len()).map(|token| token..token + 1).collect()
    }
}
