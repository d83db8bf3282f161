//! From notes to the token sequences that a model reads, for any task whose input is a note.

mod chunks;
mod featurizer;

pub use chunks::Chunks;
pub use featurizer::{Encoded, Featurizer};
