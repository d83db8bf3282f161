//! Embeddings, encoders, heads and losses, the network that joins them, and linear models.
//!
//! A component is its options. Its `build` declares parameters and returns a layer, which holds
//! only their handles; the values live in [`Weights`].

mod architecture;
mod builder;
pub mod conformance;
mod embeddings;
mod encoders;
pub mod generation;
mod heads;
mod labels;
mod layers;
pub mod linear;
mod losses;
mod negatives;
mod network;
mod padding;
mod pass;
mod weights;

pub use architecture::{Architecture, Batch};
pub use builder::Builder;
use builder::Stock;
use clinlab_spec::{Catalog, register};
pub use embeddings::{Embedding, Materials, TableOptions};
pub use encoders::{
    Alphabet, Encoder, EncoderLayer, Exercise, Guesses, LanguageLayer, LanguageModel, Pretraining, Purpose,
    Reads, Request, States, Summary, VectorEncoder, no_attention,
};
pub use heads::{Head, HeadInput, HeadLayer, Logits, Parents, Subset};
pub use labels::Labels;
use layers::Activation;
pub use layers::{Dense, mean};
pub use losses::{ClassWeights, Loss, Truth, Weighting};
pub use negatives::Negatives;
pub use network::{Network, Shares, TABLE, table_in};
pub use padding::Padding;
pub use pass::Pass;
pub use weights::{Init, Parameter, Weight, Weights};

/// The file of a model's folder that holds its weights.
pub const WEIGHTS_FILE: &str = "weights.safetensors";

/// Registers the built-in embeddings, encoders, heads and losses.
pub fn register(catalog: &mut Catalog) {
    register!(catalog, dyn Embedding: embeddings::Random, embeddings::File, embeddings::Trained, embeddings::FastText, embeddings::Pretrained);
    register!(catalog, dyn Encoder: encoders::Identity, encoders::Cnn, encoders::ResidualCnn, encoders::DenseCnn);
    register!(catalog, dyn Encoder: encoders::Gru, encoders::BiGru, encoders::BiLstm, encoders::HierarchicalGru, encoders::CharacterLstm);
    register!(catalog, dyn Encoder: encoders::Bert, encoders::Roberta, encoders::Elmo, generation::NamedEncoders);
    register!(catalog, dyn generation::GraphEncoder: generation::GraphTransformer, generation::Linearised);
    register!(catalog, dyn generation::Decoder: generation::CopyGru);
    register!(catalog, dyn Head: heads::Pooled, heads::Caml, heads::Laat, heads::JointLaat, heads::Additive, heads::CrossAttention);
    register!(catalog, dyn Head: heads::DrCaml, heads::Leam, heads::CondensedMemory, heads::TitleMatch, heads::CodeGraph);
    register!(catalog, dyn Loss: losses::Bce, losses::CrossEntropy, losses::Focal, losses::Asymmetric, losses::Joint);
}
