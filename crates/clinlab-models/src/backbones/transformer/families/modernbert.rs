//! ModernBERT (Warner et al. 2024, arXiv:2412.13663): rotary positions, a norm before each layer, GeGLU, and attention
//! that is global in every third layer and within a sliding window in the others.

use serde::Deserialize;
use smart_default::SmartDefault;

use super::{FamilyConfig, layer_count};
use crate::backbones::{
    checkpoint::TensorNames,
    transformer::architecture::{
        ActivationFunction, Architecture, AttentionLayout, BlockLayout, ClassifierInput, ClassifierLayout,
        ClassifierTransform, EmbeddingsLayout, FeedForwardLayout, MaskedLmLayout, NormPlacement,
        TransformLayout,
    },
};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum LayerType {
    FullAttention,
    SlidingAttention,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rope {
    #[serde(alias = "type")]
    rope_type: Option<String>,
    rope_theta: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RopeByLayerType {
    full_attention: Option<Rope>,
    sliding_attention: Option<Rope>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Pooling {
    Cls,
    Mean,
}

/// transformers 5 writes `layer_types` and `rope_parameters`, and transformers 4 the keys after each.
#[derive(SmartDefault, Deserialize)]
#[serde(default)]
pub struct Config {
    #[default(50_368)]
    vocab_size: usize,
    #[default(768)]
    hidden_size: usize,
    #[default(22)]
    num_hidden_layers: usize,
    #[default(12)]
    num_attention_heads: usize,
    #[default(1152)]
    intermediate_size: usize,
    #[default(ActivationFunction::Gelu)]
    hidden_activation: ActivationFunction,
    #[default(8192)]
    max_position_embeddings: usize,
    #[default(0.02)]
    initializer_range: f64,
    #[default(1e-5)]
    norm_eps: f64,
    #[default(128)]
    local_attention: usize,
    layer_types: Option<Vec<LayerType>>,
    #[default(3)]
    global_attn_every_n_layers: usize,
    rope_parameters: Option<RopeByLayerType>,
    #[default(160_000.0)]
    global_rope_theta: f64,
    #[default(Some(10_000.0))]
    local_rope_theta: Option<f64>,
    rope_scaling: Option<Rope>,
    norm_bias: bool,
    attention_bias: bool,
    mlp_bias: bool,
    #[default(true)]
    decoder_bias: bool,
    embedding_dropout: f64,
    attention_dropout: f64,
    mlp_dropout: f64,
    #[default(Pooling::Cls)]
    classifier_pooling: Pooling,
    #[default(ActivationFunction::Gelu)]
    classifier_activation: ActivationFunction,
    classifier_bias: bool,
    classifier_dropout: f64,
    #[default(true)]
    tie_word_embeddings: bool,
}

impl Config {
    fn layer_type(&self, index: usize) -> Result<LayerType, String> {
        match &self.layer_types {
            Some(types) if types.len() == self.num_hidden_layers => Ok(types[index]),
            Some(_) => Err("`layer_types` does not have one type for each layer".into()),
            None if index.is_multiple_of(self.global_attn_every_n_layers) => Ok(LayerType::FullAttention),
            None => Ok(LayerType::SlidingAttention),
        }
    }

    fn rope_theta(&self, layer_type: LayerType) -> Result<f64, String> {
        let parameters = self.rope_parameters.as_ref();
        let (rope, theta) = match layer_type {
            LayerType::FullAttention => (parameters.and_then(|it| it.full_attention.as_ref()), None),
            LayerType::SlidingAttention => {
                (parameters.and_then(|it| it.sliding_attention.as_ref()), self.local_rope_theta)
            }
        };
        let mut types =
            rope.into_iter().chain(&self.rope_scaling).filter_map(|rope| rope.rope_type.as_deref());
        match types.find(|&name| name != "default") {
            Some(name) => {
                Err(format!("its rotary embeddings are scaled by `{name}`, which is not supported"))
            }
            None => Ok(rope.and_then(|rope| rope.rope_theta).or(theta).unwrap_or(self.global_rope_theta)),
        }
    }

    fn block(&self, index: usize) -> Result<BlockLayout, String> {
        let layer_type = self.layer_type(index)?;
        Ok(BlockLayout {
            norm_placement: NormPlacement::Pre,
            attention: AttentionLayout {
                // The embeddings' norm serves the first layer.
                norm: (index > 0).then_some("attn_norm"),
                qkv: "attn.Wqkv",
                global_qkv: None,
                output: "attn.Wo",
                has_bias: self.attention_bias,
                radius: (layer_type == LayerType::SlidingAttention).then_some(self.local_attention / 2),
                rope_theta: Some(self.rope_theta(layer_type)?),
                weight_dropout: self.attention_dropout,
                output_dropout: self.attention_dropout,
            },
            feed_forward: FeedForwardLayout {
                norm: "mlp_norm",
                up: "mlp.Wi",
                down: "mlp.Wo",
                has_bias: self.mlp_bias,
                activation: self.hidden_activation,
                is_gated: true,
                inner_dropout: self.mlp_dropout,
                output_dropout: 0.0,
            },
        })
    }
}

impl FamilyConfig for Config {
    fn set_dropout(&mut self, rate: f64) {
        (self.embedding_dropout, self.attention_dropout) = (rate, rate);
        (self.mlp_dropout, self.classifier_dropout) = (rate, rate);
    }

    fn architecture(self) -> Result<Architecture, String> {
        let layers = layer_count(self.num_hidden_layers, "num_hidden_layers")?;
        let transform = TransformLayout {
            dense: "head.dense",
            has_bias: self.classifier_bias,
            activation: self.classifier_activation,
            norm: Some("head.norm"),
        };
        Ok(Architecture {
            class: "ModernBert",
            names: TensorNames { prefix: "model", layers: "layers", qkv: ["query", "key", "value"] },
            vocab_size: self.vocab_size,
            width: self.hidden_size,
            heads: self.num_attention_heads,
            intermediate: self.intermediate_size,
            max_length: self.max_position_embeddings,
            norm_epsilon: self.norm_eps,
            norms_have_bias: self.norm_bias,
            initializer_range: self.initializer_range,
            embeddings: EmbeddingsLayout {
                words: "tok_embeddings",
                first_position: None,
                token_types: None,
                norm: Some("norm"),
                dropout: self.embedding_dropout,
            },
            blocks: (0..layers).map(|index| self.block(index)).collect::<Result<_, _>>()?,
            final_norm: Some("final_norm"),
            pooler: None,
            masked_lm: MaskedLmLayout {
                transform,
                decoder: "decoder",
                is_tied: self.tie_word_embeddings,
                bias: self.decoder_bias.then_some("decoder.bias"),
            },
            next_sentence: None,
            classifier: ClassifierLayout {
                input: match self.classifier_pooling {
                    Pooling::Cls => ClassifierInput::FirstToken,
                    Pooling::Mean => ClassifierInput::Mean,
                },
                input_dropout: 0.0,
                transform: ClassifierTransform::Pretrained(transform),
                output_dropout: self.classifier_dropout,
                output: "classifier",
            },
        })
    }
}
