//! BART (Lewis et al. 2020, arXiv:1910.13461).

use serde::Deserialize;
use smart_default::SmartDefault;

use super::architecture::{
    Architecture, AttentionNames, BlockLayout, FeedForwardLayout, NormKind, PositionLayout, StackLayout,
};
use crate::backbones::{activation::ActivationFunction, config_json::layer_count};

/// What a file leaves out is as in transformers.
#[derive(SmartDefault, Deserialize)]
#[serde(default)]
pub struct Config {
    #[default(50265)]
    vocab_size: usize,
    #[default(1024)]
    d_model: usize,
    #[default(1024)]
    max_position_embeddings: usize,
    #[default(12)]
    encoder_layers: usize,
    #[default(4096)]
    encoder_ffn_dim: usize,
    #[default(16)]
    encoder_attention_heads: usize,
    #[default(12)]
    decoder_layers: usize,
    #[default(4096)]
    decoder_ffn_dim: usize,
    #[default(16)]
    decoder_attention_heads: usize,
    #[default(ActivationFunction::Gelu)]
    activation_function: ActivationFunction,
    #[default(0.1)]
    dropout: f64,
    attention_dropout: f64,
    activation_dropout: f64,
    scale_embedding: bool,
    #[default(2)]
    decoder_start_token_id: u32,
    #[default(1)]
    pad_token_id: u32,
    #[default(2)]
    eos_token_id: u32,
}

const PROJECTIONS: [&str; 4] = ["q_proj", "k_proj", "v_proj", "out_proj"];
const SELF_ATTENTION: AttentionNames =
    AttentionNames { scope: "self_attn", projections: PROJECTIONS, norm: "self_attn_layer_norm" };
const CROSS_ATTENTION: AttentionNames =
    AttentionNames { scope: "encoder_attn", projections: PROJECTIONS, norm: "encoder_attn_layer_norm" };

impl Config {
    fn block(&self, heads: usize, inner_width: usize) -> Result<BlockLayout, String> {
        if heads == 0 || !self.d_model.is_multiple_of(heads) {
            return Err("the number of attention heads does not divide the hidden size".into());
        }
        Ok(BlockLayout {
            norm: NormKind::LayerAfter,
            epsilon: 1e-5,
            has_bias: true,
            heads,
            head_width: self.d_model / heads,
            attention_scale: ((self.d_model / heads) as f32).sqrt().recip(),
            self_attention: SELF_ATTENTION,
            cross_attention: None,
            feed_forward: FeedForwardLayout {
                scope: "",
                up: "fc1",
                gate: None,
                down: "fc2",
                norm: "final_layer_norm",
                width: inner_width,
                activation: self.activation_function,
                inner_dropout: self.activation_dropout,
            },
            dropout: self.dropout,
            attention_dropout: self.attention_dropout,
        })
    }

    pub fn architecture(self) -> Result<Architecture, String> {
        let encoder = StackLayout {
            name: "model.encoder",
            blocks: "model.encoder.layers",
            depth: layer_count(self.encoder_layers, "encoder_layers")?,
            positions: PositionLayout::Learned {
                name: "embed_positions.weight",
                count: self.max_position_embeddings,
                offset: 2,
            },
            input_norm: Some("layernorm_embedding"),
            final_norm: None,
            block: self.block(self.encoder_attention_heads, self.encoder_ffn_dim)?,
        };
        let decoder = StackLayout {
            name: "model.decoder",
            blocks: "model.decoder.layers",
            depth: layer_count(self.decoder_layers, "decoder_layers")?,
            block: BlockLayout {
                cross_attention: Some(CROSS_ATTENTION),
                ..self.block(self.decoder_attention_heads, self.decoder_ffn_dim)?
            },
            ..encoder
        };
        Ok(Architecture {
            class: "BartForConditionalGeneration",
            prefix: "model",
            vocab_size: self.vocab_size,
            width: self.d_model,
            embeddings: "model.shared.weight",
            embedding_scale: if self.scale_embedding { (self.d_model as f32).sqrt() } else { 1.0 },
            encoder,
            decoder,
            output_scale: 1.0,
            logit_bias: Some("final_logits_bias"),
            usual_length: self.max_position_embeddings,
            decoder_start: self.decoder_start_token_id,
            padding: self.pad_token_id,
            end: self.eos_token_id,
        })
    }
}
