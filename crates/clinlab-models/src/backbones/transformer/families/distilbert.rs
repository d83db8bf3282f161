//! DistilBERT (Sanh et al. 2019, arXiv:1910.01108): BERT's blocks under other names, with no token types and no pooler.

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

#[derive(SmartDefault, Deserialize)]
#[serde(default)]
pub struct Config {
    #[default(30_522)]
    vocab_size: usize,
    #[default(768)]
    dim: usize,
    #[default(6)]
    n_layers: usize,
    #[default(12)]
    n_heads: usize,
    #[default(3072)]
    hidden_dim: usize,
    #[default(ActivationFunction::Gelu)]
    activation: ActivationFunction,
    #[default(0.1)]
    dropout: f64,
    #[default(0.1)]
    attention_dropout: f64,
    #[default(0.2)]
    seq_classif_dropout: f64,
    #[default(512)]
    max_position_embeddings: usize,
    #[default(0.02)]
    initializer_range: f64,
    #[default(true)]
    tie_word_embeddings: bool,
}

impl FamilyConfig for Config {
    fn set_dropout(&mut self, rate: f64) {
        (self.dropout, self.attention_dropout, self.seq_classif_dropout) = (rate, rate, rate);
    }

    fn architecture(self) -> Result<Architecture, String> {
        let block = BlockLayout {
            norm_placement: NormPlacement::Post,
            attention: AttentionLayout {
                norm: Some("sa_layer_norm"),
                qkv: "attention.query_key_value",
                global_qkv: None,
                output: "attention.out_lin",
                has_bias: true,
                radius: None,
                rope_theta: None,
                weight_dropout: self.attention_dropout,
                output_dropout: 0.0,
            },
            feed_forward: FeedForwardLayout {
                norm: "output_layer_norm",
                up: "ffn.lin1",
                down: "ffn.lin2",
                has_bias: true,
                activation: self.activation,
                is_gated: false,
                inner_dropout: 0.0,
                output_dropout: self.dropout,
            },
        };
        Ok(Architecture {
            class: "DistilBert",
            names: TensorNames {
                prefix: "distilbert",
                layers: "transformer.layer",
                qkv: ["q_lin", "k_lin", "v_lin"],
            },
            vocab_size: self.vocab_size,
            width: self.dim,
            heads: self.n_heads,
            intermediate: self.hidden_dim,
            max_length: self.max_position_embeddings,
            norm_epsilon: 1e-12,
            norms_have_bias: true,
            initializer_range: self.initializer_range,
            embeddings: EmbeddingsLayout {
                words: "word_embeddings",
                first_position: Some(0),
                token_types: None,
                norm: Some("LayerNorm"),
                dropout: self.dropout,
            },
            blocks: vec![block; layer_count(self.n_layers, "n_layers")?],
            final_norm: None,
            pooler: None,
            masked_lm: MaskedLmLayout {
                transform: TransformLayout {
                    dense: "vocab_transform",
                    has_bias: true,
                    activation: self.activation,
                    norm: Some("vocab_layer_norm"),
                },
                decoder: "vocab_projector",
                is_tied: self.tie_word_embeddings,
                bias: Some("vocab_projector.bias"),
            },
            next_sentence: None,
            classifier: ClassifierLayout {
                input: ClassifierInput::FirstToken,
                input_dropout: 0.0,
                transform: ClassifierTransform::New(TransformLayout {
                    dense: "pre_classifier",
                    has_bias: true,
                    activation: ActivationFunction::Relu,
                    norm: None,
                }),
                output_dropout: self.seq_classif_dropout,
                output: "classifier",
            },
        })
    }
}
