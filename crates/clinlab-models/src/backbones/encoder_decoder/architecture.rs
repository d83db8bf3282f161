//! What sets one encoder-decoder apart from another: its sizes, the order of its layers, and their names.

use crate::backbones::{activation::ActivationFunction, checkpoint::TensorNames};

/// A model for conditional generation. The names are those in its checkpoints.
pub struct Architecture {
    /// The model's class in transformers.
    pub class: &'static str,
    /// What opens every name but the head's, if anything does.
    pub prefix: &'static str,
    pub vocab_size: usize,
    pub width: usize,
    /// The token vectors, which both stacks read.
    pub embeddings: &'static str,
    /// What multiplies a token's vector.
    pub embedding_scale: f32,
    pub encoder: StackLayout,
    pub decoder: StackLayout,
    /// What multiplies the decoder's output before the head.
    pub output_scale: f32,
    /// A bias of the logits that is never trained, and that a checkpoint may lack.
    pub logit_bias: Option<&'static str>,
    /// The most tokens that the model was pretrained to read.
    pub usual_length: usize,
    /// The decoder's first input.
    pub decoder_start: u32,
    pub padding: u32,
    pub end: u32,
}

/// The encoder or the decoder.
#[derive(Clone, Copy)]
pub struct StackLayout {
    pub name: &'static str,
    /// The name of a block, without its number.
    pub blocks: &'static str,
    pub depth: usize,
    pub positions: PositionLayout,
    /// The norm after the embeddings.
    pub input_norm: Option<&'static str>,
    /// The norm after the last block, which dropout follows.
    pub final_norm: Option<&'static str>,
    pub block: BlockLayout,
}

/// How a stack knows the order of its tokens.
#[derive(Clone, Copy)]
pub enum PositionLayout {
    /// A vector for each of `count` positions, after `offset` unused ones.
    Learned { name: &'static str, count: usize, offset: usize },
    /// A bias of each head's scores for each bucket of distances, which all blocks share (Raffel et al. 2020).
    Relative { name: &'static str, buckets: usize, max_distance: usize },
}

#[derive(Clone, Copy, PartialEq)]
pub enum NormKind {
    /// An RMS norm of each sublayer's input.
    RmsBefore,
    /// A layer norm of each sublayer's output plus its input.
    LayerAfter,
}

#[derive(Clone, Copy)]
pub struct BlockLayout {
    pub norm: NormKind,
    pub epsilon: f32,
    /// Whether the linear layers have biases.
    pub has_bias: bool,
    pub heads: usize,
    pub head_width: usize,
    /// What multiplies the product of a query and a key.
    pub attention_scale: f32,
    pub self_attention: AttentionNames,
    /// Present in the decoder, whose self-attention is causal.
    pub cross_attention: Option<AttentionNames>,
    pub feed_forward: FeedForwardLayout,
    /// The dropout of the embeddings and of each sublayer's output.
    pub dropout: f64,
    pub attention_dropout: f64,
}

#[derive(Clone, Copy)]
pub struct AttentionNames {
    pub scope: &'static str,
    /// Those of the queries, the keys, the values and the output, within the scope.
    pub projections: [&'static str; 4],
    pub norm: &'static str,
}

/// `down(activation(up(x)))`, or `down(activation(up(x)) * gate(x))`.
#[derive(Clone, Copy)]
pub struct FeedForwardLayout {
    /// What opens the names of the three layers.
    pub scope: &'static str,
    pub up: &'static str,
    pub gate: Option<&'static str>,
    pub down: &'static str,
    pub norm: &'static str,
    pub width: usize,
    pub activation: ActivationFunction,
    pub inner_dropout: f64,
}

impl StackLayout {
    pub fn is_decoder(&self) -> bool {
        self.block.cross_attention.is_some()
    }

    /// The most tokens that the stack can take.
    pub fn max_length(&self) -> usize {
        match self.positions {
            PositionLayout::Learned { count, .. } => count,
            PositionLayout::Relative { .. } => usize::MAX,
        }
    }

    fn problem(&self) -> Option<&'static str> {
        let BlockLayout { heads, head_width, feed_forward, dropout, attention_dropout, .. } = self.block;
        let is_size = |size: usize| (1..1 << 24).contains(&size);
        let has_positions = match self.positions {
            PositionLayout::Learned { count, .. } => count >= 4 && is_size(count),
            PositionLayout::Relative { buckets, max_distance, .. } => {
                buckets >= 4 && is_size(buckets) && max_distance > buckets / 2
            }
        };
        let rates = [dropout, attention_dropout, feed_forward.inner_dropout];
        let rules = [
            (
                [heads, head_width, heads.saturating_mul(head_width), feed_forward.width]
                    .into_iter()
                    .all(is_size),
                "a size is 0, or over 16 million",
            ),
            (has_positions, "it has too few or too many positions"),
            (
                rates.iter().all(|rate| (0.0..1.0).contains(rate)),
                "a dropout probability is not from 0 to below 1",
            ),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map(|(_, problem)| problem)
    }
}

impl Architecture {
    pub fn names(&self) -> TensorNames {
        TensorNames { prefix: self.prefix, layers: self.encoder.blocks, qkv: [""; 3] }
    }

    /// Sets every dropout rate.
    pub fn set_dropout(&mut self, rate: f64) {
        for block in [&mut self.encoder.block, &mut self.decoder.block] {
            (block.dropout, block.attention_dropout, block.feed_forward.inner_dropout) = (rate, rate, rate);
        }
    }

    /// Why no such model can be built, if so.
    pub fn problem(&self) -> Option<&'static str> {
        if ![self.vocab_size, self.width].iter().all(|size| (1..1 << 24).contains(size)) {
            return Some("a size is 0, or over 16 million");
        }
        if [self.decoder_start, self.end].iter().any(|&token| token as usize >= self.vocab_size) {
            return Some("the id of the decoder's start or end token is outside the vocabulary");
        }
        self.encoder.problem().or(self.decoder.problem())
    }
}
