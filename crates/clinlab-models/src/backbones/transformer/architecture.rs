//! What sets one transformer encoder apart from another: its sizes, the order of its layers, and their names.

use clinlab_nn::{Builder, Init, layers::LayerNorm};

pub use crate::backbones::activation::ActivationFunction;
use crate::backbones::checkpoint::TensorNames;

/// An encoder with the heads that transformers has for it. The names within the encoder lack the family's prefix.
pub struct Architecture {
    /// How the names of the family's classes in transformers begin.
    pub class: &'static str,
    pub names: TensorNames,
    pub vocab_size: usize,
    pub width: usize,
    pub heads: usize,
    /// The width inside the feed-forward network.
    pub intermediate: usize,
    /// The most tokens in a sequence.
    pub max_length: usize,
    pub norm_epsilon: f64,
    pub norms_have_bias: bool,
    /// The standard deviation of new weights.
    pub initializer_range: f64,
    pub embeddings: EmbeddingsLayout,
    pub blocks: Vec<BlockLayout>,
    /// The norm after the last block.
    pub final_norm: Option<&'static str>,
    pub pooler: Option<&'static str>,
    pub masked_lm: MaskedLmLayout,
    pub next_sentence: Option<&'static str>,
    pub classifier: ClassifierLayout,
}

pub struct EmbeddingsLayout {
    pub words: &'static str,
    /// The row of the first position, if positions are learned. The table has `max_length` rows from there.
    pub first_position: Option<usize>,
    /// The number of token types, if they have embeddings.
    pub token_types: Option<usize>,
    pub norm: Option<&'static str>,
    pub dropout: f64,
}

/// Where a block's two layer norms stand.
#[derive(Clone, Copy, PartialEq)]
pub enum NormPlacement {
    /// After each residual sum.
    Post,
    /// Before attention and before the feed-forward network.
    Pre,
}

/// Self-attention and a feed-forward network, each with a residual connection.
#[derive(Clone, Copy)]
pub struct BlockLayout {
    pub norm_placement: NormPlacement,
    pub attention: AttentionLayout,
    pub feed_forward: FeedForwardLayout,
}

#[derive(Clone, Copy)]
pub struct AttentionLayout {
    pub norm: Option<&'static str>,
    /// A name that holds [`QKV`](crate::backbones::checkpoint::QKV) is stored as three layers.
    pub qkv: &'static str,
    /// The projections of a token that attends to all others, where the rest attend within a window.
    pub global_qkv: Option<&'static str>,
    pub output: &'static str,
    pub has_bias: bool,
    /// The greatest distance between a query and its keys. Unset, every token attends to all.
    pub radius: Option<usize>,
    /// The base of the rotary position embeddings, if there are any.
    pub rope_theta: Option<f64>,
    pub weight_dropout: f64,
    pub output_dropout: f64,
}

#[derive(Clone, Copy)]
pub struct FeedForwardLayout {
    pub norm: &'static str,
    pub up: &'static str,
    pub down: &'static str,
    pub has_bias: bool,
    pub activation: ActivationFunction,
    /// Whether `up` also gives a gate for each of its outputs.
    pub is_gated: bool,
    pub inner_dropout: f64,
    pub output_dropout: f64,
}

/// A dense layer, an activation function and perhaps a norm, between the encoder and a head's output layer.
#[derive(Clone, Copy)]
pub struct TransformLayout {
    pub dense: &'static str,
    pub has_bias: bool,
    pub activation: ActivationFunction,
    pub norm: Option<&'static str>,
}

pub struct MaskedLmLayout {
    pub transform: TransformLayout,
    /// The output layer, whose weight is the word embeddings if they are tied.
    pub decoder: &'static str,
    pub is_tied: bool,
    pub bias: Option<&'static str>,
}

/// What a sequence classifier reads.
#[derive(Clone, Copy, PartialEq)]
pub enum ClassifierInput {
    FirstToken,
    Mean,
}

/// The layer between a sequence classifier's pooling and its output.
#[derive(Clone, Copy)]
pub enum ClassifierTransform {
    /// The encoder's own pooler.
    Pooler,
    /// A layer that starts at random.
    New(TransformLayout),
    /// The layer that the masked-LM head was pretrained with.
    Pretrained(TransformLayout),
}

/// The family's `ForSequenceClassification`.
pub struct ClassifierLayout {
    pub input: ClassifierInput,
    pub input_dropout: f64,
    pub transform: ClassifierTransform,
    pub output_dropout: f64,
    pub output: &'static str,
}

impl Architecture {
    pub fn init(&self) -> Init {
        Init::Normal(self.initializer_range)
    }

    pub fn norm(&self, builder: &mut Builder, name: &str) -> LayerNorm {
        let declare = if self.norms_have_bias { LayerNorm::new } else { LayerNorm::without_bias };
        declare(builder, name, self.width, self.norm_epsilon as f32)
    }

    /// Every dropout rate. A part that has no dropout in this family has a rate of zero.
    fn dropout_rates(&self) -> impl Iterator<Item = f64> {
        let of_blocks = self.blocks.iter().flat_map(|BlockLayout { attention, feed_forward, .. }| {
            [
                attention.weight_dropout,
                attention.output_dropout,
                feed_forward.inner_dropout,
                feed_forward.output_dropout,
            ]
        });
        of_blocks.chain([
            self.embeddings.dropout,
            self.classifier.input_dropout,
            self.classifier.output_dropout,
        ])
    }

    /// Why no such model can be built, if so.
    pub fn problem(&self) -> Option<&'static str> {
        let sizes =
            [self.vocab_size, self.width, self.intermediate, self.embeddings.token_types.unwrap_or(1)];
        let bases = || self.blocks.iter().filter_map(|block| block.attention.rope_theta);
        let radii = || self.blocks.iter().filter_map(|block| block.attention.radius);
        let rules = [
            (sizes.iter().all(|size| (1..1 << 24).contains(size)), "a size is 0, or over 16 million"),
            (
                self.width.is_multiple_of(self.heads),
                "the number of attention heads does not divide the hidden size",
            ),
            (self.max_length >= 3, "`max_position_embeddings` leaves no room for a token"),
            (self.max_length < 1 << 24, "`max_position_embeddings` is over 16 million"),
            (
                self.dropout_rates().all(|rate| (0.0..1.0).contains(&rate)),
                "a dropout probability is not from 0 to below 1",
            ),
            (bases().all(|base| base > 1.0), "a base of the rotary embeddings is not above 1"),
            (
                bases().next().is_none() || self.width.is_multiple_of(self.heads.saturating_mul(2)),
                "rotary embeddings need an even head dimension",
            ),
            (
                radii().all(|radius| (1..1 << 24).contains(&radius)),
                "an attention window is under 2, or over 32 million",
            ),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map(|(_, problem)| problem)
    }
}
