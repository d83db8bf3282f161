//! Word vectors: read from a file, or trained here. A word with no vector has a row of zeros.

mod file;
mod minibatch;
mod model;
mod sequential;
mod settings;
mod subwords;
mod table;
mod word2vec;

pub use file::read_vectors;
pub use settings::{Algorithm, Updates, Word2Vec};
pub use subwords::Subwords;
