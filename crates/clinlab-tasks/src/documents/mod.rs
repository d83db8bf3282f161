//! What the tasks whose input is a note share: the path from notes to token sequences, and the models that read those.

mod bag_of_words;
mod chunks;
mod featurizer;
mod gradient;
mod note_network;

pub use bag_of_words::WordFeatures;
pub use chunks::Chunks;
pub use featurizer::{Encoded, Featurizer, FeaturizerConfig};
pub use gradient::{Gradient, NetworkLearner, TrainedNetwork};
pub use note_network::{NoteNetwork, NoteNetworkConfig, NoteObjective, not_finite};
