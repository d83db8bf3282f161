//! BERT (Devlin et al. 2019, arXiv:1810.04805): learned positions, two token types, and a norm after each residual sum.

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
    hidden_size: usize,
    #[default(12)]
    num_hidden_layers: usize,
    #[default(12)]
    num_attention_heads: usize,
    #[default(3072)]
    intermediate_size: usize,
    #[default(ActivationFunction::Gelu)]
    hidden_act: ActivationFunction,
    #[default(0.1)]
    hidden_dropout_prob: f64,
    #[default(0.1)]
    attention_probs_dropout_prob: f64,
    classifier_dropout: Option<f64>,
    #[default(512)]
    max_position_embeddings: usize,
    #[default(2)]
    type_vocab_size: usize,
    #[default(0.02)]
    initializer_range: f64,
    #[default(1e-12)]
    layer_norm_eps: f64,
    position_embedding_type: Option<String>,
    is_decoder: bool,
    #[default(true)]
    tie_word_embeddings: bool,
}

impl FamilyConfig for Config {
    fn set_dropout(&mut self, rate: f64) {
        (self.hidden_dropout_prob, self.attention_probs_dropout_prob, self.classifier_dropout) =
            (rate, rate, None);
    }

    fn architecture(self) -> Result<Architecture, String> {
        if self.position_embedding_type.is_some_and(|kind| kind != "absolute") {
            return Err("`position_embedding_type` is not \"absolute\"".into());
        }
        if self.is_decoder {
            return Err("`is_decoder` is set".into());
        }
        let block = BlockLayout {
            norm_placement: NormPlacement::Post,
            attention: AttentionLayout {
                norm: Some("attention.output.LayerNorm"),
                qkv: "attention.self.query_key_value",
                global_qkv: None,
                output: "attention.output.dense",
                has_bias: true,
                radius: None,
                rope_theta: None,
                weight_dropout: self.attention_probs_dropout_prob,
                output_dropout: self.hidden_dropout_prob,
            },
            feed_forward: FeedForwardLayout {
                norm: "output.LayerNorm",
                up: "intermediate.dense",
                down: "output.dense",
                has_bias: true,
                activation: self.hidden_act,
                is_gated: false,
                inner_dropout: 0.0,
                output_dropout: self.hidden_dropout_prob,
            },
        };
        Ok(Architecture {
            class: "Bert",
            names: TensorNames { prefix: "bert", layers: "encoder.layer", qkv: ["query", "key", "value"] },
            vocab_size: self.vocab_size,
            width: self.hidden_size,
            heads: self.num_attention_heads,
            intermediate: self.intermediate_size,
            max_length: self.max_position_embeddings,
            norm_epsilon: self.layer_norm_eps,
            norms_have_bias: true,
            initializer_range: self.initializer_range,
            embeddings: EmbeddingsLayout {
                words: "word_embeddings",
                first_position: Some(0),
                token_types: Some(self.type_vocab_size),
                norm: Some("LayerNorm"),
                dropout: self.hidden_dropout_prob,
            },
            blocks: vec![block; layer_count(self.num_hidden_layers, "num_hidden_layers")?],
            final_norm: None,
            pooler: Some("pooler.dense"),
            masked_lm: MaskedLmLayout {
                transform: TransformLayout {
                    dense: "cls.predictions.transform.dense",
                    has_bias: true,
                    activation: self.hidden_act,
                    norm: Some("cls.predictions.transform.LayerNorm"),
                },
                decoder: "cls.predictions.decoder",
                is_tied: self.tie_word_embeddings,
                bias: Some("cls.predictions.bias"),
            },
            next_sentence: Some("cls.seq_relationship"),
            classifier: ClassifierLayout {
                input: ClassifierInput::FirstToken,
                input_dropout: 0.0,
                transform: ClassifierTransform::Pooler,
                output_dropout: self.classifier_dropout.unwrap_or(self.hidden_dropout_prob),
                output: "classifier",
            },
        })
    }
}
