//! Embeddings, encoders, heads and losses, the network that joins them, and linear models.
//!
//! A component is its options. Its `build` declares parameters and returns a layer, which holds
//! only their handles; the values live in [`Weights`].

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
mod network_config;
mod padding;
mod pass;
mod weights;

pub use builder::Builder;
use builder::WeightSource;
use clinlab_spec::{Catalog, register};
pub use embeddings::{Embedding, EmbeddingContext, TableOptions};
pub use encoders::{
    Backbone, BackboneConfig, BackboneInput, Encoder, EncoderInput, EncoderLayer, LmLogits, LmSample,
    Pretraining, Purpose, States, Summary, VectorEncoder, VocabularyInfo, no_attention,
};
pub use heads::{Head, HeadInput, HeadLayer, Logits, Parents, Subset};
pub use labels::Labels;
use layers::Activation;
pub use layers::{Dense, mean};
pub use losses::{ClassWeights, Loss, Truth, Weighting};
pub use negatives::Negatives;
pub use network::{Network, TABLE, TokenWeights, table_in};
pub use network_config::{Batch, NetworkConfig};
pub use padding::Padding;
pub use pass::Pass;
pub use weights::{Init, Parameter, Weight, Weights};

/// The file of a model's folder that holds its weights.
pub const WEIGHTS_FILE: &str = "weights.safetensors";

/// Registers the built-in embeddings, encoders, heads and losses.
pub fn register(catalog: &mut Catalog) {
    register!(catalog, dyn Embedding: embeddings::Random, embeddings::File, embeddings::Trained, embeddings::FastText, embeddings::Pretrained);
    register!(catalog, dyn Encoder: encoders::IdentityConfig, encoders::CnnConfig, encoders::ResidualCnnConfig, encoders::DenseCnnConfig);
    register!(catalog, dyn Encoder: encoders::GruConfig, encoders::BiGruConfig, encoders::BiLstmConfig, encoders::HierarchicalGruConfig, encoders::CharacterLstmConfig);
    register!(catalog, dyn Encoder: encoders::BertConfig, encoders::RobertaConfig, encoders::ElmoConfig, generation::NamedEncoders);
    register!(catalog, dyn generation::GraphEncoder: generation::GraphTransformerConfig, generation::LinearisedConfig);
    register!(catalog, dyn generation::Decoder: generation::CopyGruConfig);
    register!(catalog, dyn Head: heads::PooledConfig, heads::CamlConfig, heads::LaatConfig, heads::JointLaatConfig, heads::AdditiveConfig, heads::CrossAttentionConfig);
    register!(catalog, dyn Head: heads::DrCamlConfig, heads::LeamConfig, heads::CondensedMemoryConfig, heads::TitleMatchConfig, heads::CodeGraphConfig);
    register!(catalog, dyn Loss: losses::Bce, losses::CrossEntropy, losses::Focal, losses::Asymmetric, losses::Joint);
}
