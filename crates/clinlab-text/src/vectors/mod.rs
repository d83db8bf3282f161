//! Word vectors: read from a file, or trained here. A word with no vector has a row of zeros.

mod file;
mod subwords;
mod word2vec;

pub use file::read_vectors;
pub use subwords::Subwords;
pub use word2vec::{Algorithm, Word2Vec};
