//! The embeddings and the blocks of a transformer.

use burn::tensor::activation::relu;
use clinlab_kernels::{Matrix, SelfAttention, Spans, gelu, tanh};
use clinlab_nn::{Builder, Dense, Init, Parameter, Pass, layers::LayerNorm};

use super::{
    QKV,
    config::{Activation, Config},
};
use crate::Sequence;

impl Activation {
    pub fn apply(self, input: Matrix) -> Matrix {
        match self {
            Self::Gelu => gelu(input),
            Self::GeluNew => {
                let inner = input.clone() * (input.clone().square() * 0.044715 + 1.0);
                input * (tanh(inner * std::f32::consts::FRAC_2_PI.sqrt()) + 1.0) * 0.5
            }
            Self::Relu => relu(input),
        }
    }
}

impl Config {
    fn init(&self) -> Init {
        Init::Normal(self.initializer_range)
    }

    pub fn dense(&self, builder: &mut Builder, name: &str, inputs: usize, outputs: usize) -> Dense {
        builder.within(name, |builder| Dense {
            weight: builder.weight("weight", [outputs, inputs], self.init()),
            bias: builder.bias("bias", outputs, Init::Constant(0.0)),
        })
    }

    pub fn norm(&self, builder: &mut Builder, name: &str) -> LayerNorm {
        LayerNorm::new(builder, name, self.hidden_size, self.layer_norm_eps as f32)
    }
}

pub struct Embeddings {
    pub words: Parameter,
    positions: Parameter,
    segments: Parameter,
    norm: LayerNorm,
    first_position: usize,
}

impl Embeddings {
    pub fn new(config: &Config, builder: &mut Builder) -> Self {
        let mut table = |name: &str, rows: usize| {
            builder.weight(&format!("{name}_embeddings.weight"), [rows, config.hidden_size], config.init())
        };
        Self {
            words: table("word", config.vocab_size),
            positions: table("position", config.max_position_embeddings),
            segments: table("token_type", config.type_vocab_size),
            norm: config.norm(builder, "LayerNorm"),
            first_position: config.first_position(),
        }
    }

    pub fn forward(&self, pass: &Pass, sequences: &[Sequence]) -> Matrix {
        let look_up = |table: Parameter, row: &dyn Fn(Sequence, usize) -> usize| {
            let last = pass.weight(table).dims()[0] - 1;
            let rows = sequences
                .iter()
                .flat_map(|&one| (0..one.tokens.len()).map(move |at| [row(one, at).min(last)]));
            pass.look_up(table, rows)
        };
        let sum = look_up(self.words, &|sequence, at| sequence.tokens[at] as usize)
            + look_up(self.segments, &|sequence, at| {
                usize::from(at + sequence.second_segment >= sequence.tokens.len())
            })
            + look_up(self.positions, &|_, at| self.first_position + at);
        self.norm.forward(pass, sum)
    }
}

/// The shares that are dropped in training.
#[derive(Clone, Copy)]
pub struct DropoutRates {
    pub hidden: f64,
    pub attention: f64,
}

/// Self-attention and a feed-forward network, each followed by a residual sum and a layer norm.
pub struct BertLayer {
    /// The attention's query, key and value projections, fused into one layer.
    qkv: Dense,
    out_proj: Dense,
    attention_norm: LayerNorm,
    fc1: Dense,
    fc2: Dense,
    output_norm: LayerNorm,
    heads: usize,
    activation: Activation,
    dropout: DropoutRates,
}

impl BertLayer {
    pub fn new(config: &Config, dropout: DropoutRates, builder: &mut Builder) -> Self {
        let (width, inner) = (config.hidden_size, config.intermediate_size);
        Self {
            qkv: builder.fused(3, |builder| {
                config.dense(builder, &format!("attention.self.{QKV}"), width, 3 * width)
            }),
            out_proj: config.dense(builder, "attention.output.dense", width, width),
            attention_norm: config.norm(builder, "attention.output.LayerNorm"),
            fc1: config.dense(builder, "intermediate.dense", width, inner),
            fc2: config.dense(builder, "output.dense", inner, width),
            output_norm: config.norm(builder, "output.LayerNorm"),
            heads: config.num_attention_heads,
            activation: config.hidden_act,
            dropout,
        }
    }

    fn attention(&self, pass: &Pass, spans: &Spans) -> SelfAttention {
        SelfAttention {
            heads: self.heads,
            spans: spans.clone(),
            dropout: pass.dropout_config(self.dropout.attention),
            neighbours: None,
            precision: pass.precision(),
        }
    }

    pub fn forward(&self, pass: &Pass, input: Matrix, spans: &Spans) -> Matrix {
        let dropped = |layer: &Dense, input| pass.dropout(layer.forward(pass, input), self.dropout.hidden);
        let attended = self.attention(pass, spans).apply(self.qkv.forward(pass, input.clone()));
        let attention_output = self.attention_norm.forward(pass, dropped(&self.out_proj, attended) + input);
        let intermediate = self.activation.apply(self.fc1.forward(pass, attention_output.clone()));
        self.output_norm.forward(pass, dropped(&self.fc2, intermediate) + attention_output)
    }

    /// The attention weights, as [`SelfAttention::weights`] gives them.
    pub fn weights(&self, pass: &Pass, input: Matrix, spans: &Spans) -> Matrix {
        self.attention(pass, spans).weights(self.qkv.forward(pass, input))
    }
}
