//! Attention's softmax, with its mask and dropout.

use cubecl::prelude::*;

use crate::{
    gpu::{
        buffer::Buffer,
        grid::{WARP, lowest, max_over_lanes, own_row, per_row, sum_over_lanes},
    },
    ops::dropout::{
        DropoutMask,
        gpu::{Dropout, dropout_factor},
    },
};

/// What turns scores of `[sequences * heads, queries, keys]`, padding included, into attention weights.
#[derive(Clone)]
pub(crate) struct MaskedSoftmax {
    /// The number of each sequence's keys that are not padding.
    pub lengths: Buffer,
    pub heads: usize,
    /// The number of queries and of keys in the scores that `penalties` and `dropout` describe. Later queries are padding.
    pub longest: usize,
    /// `[sequences * longest, longest]`, added to the scores.
    pub penalties: Option<Buffer>,
    pub scale: f32,
    pub dropout: Option<DropoutMask>,
}

#[derive(CubeLaunch, CubeType)]
struct Mask {
    lengths: Box<[u32]>,
    penalties: Box<[f32]>,
    heads: usize,
    queries: usize,
    keys: usize,
    longest: usize,
    scale: f32,
    dropout: Dropout,
    #[cube(comptime)]
    has_penalties: bool,
    #[cube(comptime)]
    has_dropout: bool,
}

/// One query's scores.
#[derive(CubeType)]
struct Row {
    first: usize,
    /// The keys that the row attends to.
    length: usize,
    /// Those with the padding, or none for a thread past the last row.
    width: usize,
    first_penalty: usize,
    first_dropout: usize,
}

#[cube]
fn locate(mask: &Mask) -> Row {
    let row = own_row();
    let (head, query) = (row / mask.queries, row % mask.queries);
    let sequence = head / mask.heads;
    let is_real = sequence < mask.lengths.len();
    let length = mask.lengths[sequence.min(mask.lengths.len() - 1)] as usize;
    Row {
        first: row * mask.keys,
        length: select(is_real && query < mask.longest, length, 0usize),
        width: select(is_real, mask.keys, 0usize),
        first_penalty: (sequence * mask.longest + query) * mask.longest,
        first_dropout: (head * mask.longest + query) * mask.longest,
    }
}

#[cube]
fn logit(scores: &[f32], mask: &Mask, row: &Row, key: usize) -> f32 {
    let scaled = scores[row.first + key] * mask.scale;
    if comptime!(mask.has_penalties) { scaled + mask.penalties[row.first_penalty + key] } else { scaled }
}

#[cube]
fn kept(mask: &Mask, row: &Row, key: usize) -> f32 {
    let mut factor = 1.0f32;
    if comptime!(mask.has_dropout) {
        factor = dropout_factor(&mask.dropout, row.first_dropout + key);
    }
    factor
}

/// Replaces the row's scores by their exponentials, and gives what turns those into weights.
#[cube]
fn exponentiate(scores: &mut [f32], mask: &Mask, row: &Row) -> f32 {
    let mut own_peak = lowest();
    for key in range_stepped(UNIT_POS_X as usize, row.length, WARP) {
        own_peak = own_peak.max(logit(&*scores, mask, row, key));
    }
    let peak = max_over_lanes(own_peak);
    let mut total = 0.0f32;
    for key in range_stepped(UNIT_POS_X as usize, row.length, WARP) {
        let exponential = (logit(&*scores, mask, row, key) - peak).exp();
        scores[row.first + key] = exponential;
        total += exponential;
    }
    1.0f32 / sum_over_lanes(total)
}

#[cube(launch)]
fn masked_softmax_kernel(scores: &mut [f32], mask: &Mask) {
    let row = locate(mask);
    let normaliser = exponentiate(scores, mask, &row);
    for key in range_stepped(UNIT_POS_X as usize, row.width, WARP) {
        let weight = scores[row.first + key] * normaliser * kept(mask, &row, key);
        scores[row.first + key] = select(key < row.length, weight, 0.0f32);
    }
}

#[cube(launch)]
fn masked_softmax_backward_kernel(scores: &mut [f32], slopes: &mut [f32], mask: &Mask) {
    let row = locate(mask);
    let normaliser = exponentiate(scores, mask, &row);
    let mut own = 0.0f32;
    for key in range_stepped(UNIT_POS_X as usize, row.length, WARP) {
        own += scores[row.first + key] * slopes[row.first + key] * kept(mask, &row, key);
    }
    let mean = sum_over_lanes(own) * normaliser;
    for key in range_stepped(UNIT_POS_X as usize, row.width, WARP) {
        let (at, factor) = (row.first + key, kept(mask, &row, key));
        let weight = scores[at] * normaliser;
        slopes[at] = select(key < row.length, mask.scale * weight * (slopes[at] * factor - mean), 0.0f32);
        scores[at] = select(key < row.length, weight * factor, 0.0f32);
    }
}

impl MaskedSoftmax {
    /// Over the first `lengths` keys of each sequence, with nothing scaled or dropped.
    pub fn over(lengths: Buffer) -> Self {
        Self { lengths, heads: 1, longest: u32::MAX as usize, penalties: None, scale: 1.0, dropout: None }
    }

    fn layout(&self, scores: &Buffer) -> (CubeCount, CubeDim, MaskLaunch) {
        let [heads, queries, keys] = scores.dims();
        let (blocks, threads) = per_row(heads * queries, WARP);
        let mask = MaskLaunch::new(
            self.lengths.argument(),
            self.penalties.as_ref().unwrap_or(&self.lengths).argument(),
            self.heads,
            queries,
            keys,
            self.longest,
            self.scale,
            self.dropout.unwrap_or(DropoutMask::new(0.0, 0)).argument(),
            self.penalties.is_some(),
            self.dropout.is_some(),
        );
        (blocks, threads, mask)
    }

    /// Turns `scores` into weights.
    pub fn forward(&self, scores: &Buffer) {
        let (blocks, threads, mask) = self.layout(scores);
        masked_softmax_kernel::launch(scores.client(), blocks, threads, scores.argument(), mask);
    }

    /// Turns `scores` into weights, and the weights' gradient `slopes` into that of the scores.
    pub fn backward(&self, scores: &Buffer, slopes: &Buffer) {
        let (blocks, threads, mask) = self.layout(scores);
        masked_softmax_backward_kernel::launch(
            scores.client(),
            blocks,
            threads,
            scores.argument(),
            slopes.argument(),
            mask,
        );
    }
}
