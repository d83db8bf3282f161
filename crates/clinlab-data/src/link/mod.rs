//! Links keywords to a knowledge graph's entities, and finds the triples between those.

mod distance;

mod graph;
mod graph_file;
mod index;
mod linker;
mod report;
mod transport;

pub use distance::CharacterVectors;
pub(crate) use graph::Graph;
pub(crate) use linker::LinkRules;
pub use linker::{LinkCounts, Linker};
pub use report::{FuzzyLink, Links};
