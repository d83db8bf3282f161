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

/// The keys in a row of sliding-window scores: three chunks around the query's, and then the sequence's start.
#[derive(Clone, Copy, Default)]
pub(crate) struct Band {
    pub radius: usize,
    /// No less than the radius.
    pub chunk: usize,
    pub first_is_global: bool,
}

impl Band {
    /// Only the first is attended to. The others keep the rows aligned.
    pub const GLOBAL_COLUMNS: usize = 8;

    pub fn columns(self) -> usize {
        3 * self.chunk + if self.first_is_global { Self::GLOBAL_COLUMNS } else { 0 }
    }
}

/// What turns scores of `[sequences * heads, queries, keys]`, padding included, into attention weights.
#[derive(Clone)]
pub(crate) struct MaskedSoftmax {
    /// The number of each sequence's keys that are not padding.
    pub lengths: Buffer,
    pub heads: usize,
    /// The number of queries and of keys in the scores that `penalties` and `dropout` describe. Later queries are padding.
    pub longest: usize,
    /// The position of each head's first row of scores.
    pub first_query: usize,
    /// Unset, a row has a score for each key.
    pub band: Option<Band>,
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
    first_query: usize,
    radius: usize,
    chunk: usize,
    scale: f32,
    dropout: Dropout,
    #[cube(comptime)]
    is_local: bool,
    #[cube(comptime)]
    first_is_global: bool,
    #[cube(comptime)]
    has_penalties: bool,
    #[cube(comptime)]
    has_dropout: bool,
}

/// One query's scores.
#[derive(CubeType)]
struct Row {
    first: usize,
    query: usize,
    /// The number of tokens in the query's sequence.
    tokens: usize,
    /// The columns that the softmax is over.
    length: usize,
    /// Those with the padding, or none for a thread past the last row.
    width: usize,
    first_penalty: usize,
    first_dropout: usize,
}

#[cube]
fn locate(mask: &Mask) -> Row {
    let row = own_row();
    let (head, query) = (row / mask.queries, mask.first_query + row % mask.queries);
    let sequence = head / mask.heads;
    let is_real = sequence < mask.lengths.len();
    let tokens = mask.lengths[sequence.min(mask.lengths.len() - 1)] as usize;
    let length = if comptime!(mask.is_local) { select(query < tokens, mask.keys, 0usize) } else { tokens };
    Row {
        first: row * mask.keys,
        query,
        tokens,
        length: select(is_real && query < mask.longest, length, 0usize),
        width: select(is_real, mask.keys, 0usize),
        first_penalty: (sequence * mask.longest + query) * mask.longest,
        first_dropout: (head * mask.longest + query) * mask.longest,
    }
}

/// The position of the key in a `column` of a band. It is `row.tokens` or more if the query does not attend to it.
#[cube]
fn key_in_band(mask: &Mask, row: &Row, column: usize) -> usize {
    // Both count from one chunk before the sequence, so neither is negative.
    let (key, query) = (row.query / mask.chunk * mask.chunk + column, row.query + mask.chunk);
    let is_near = key + mask.radius >= query && key <= query + mask.radius;
    let near = key.max(mask.chunk) - mask.chunk;
    if comptime!(mask.first_is_global) {
        select(column == 3 * mask.chunk, 0usize, select(is_near && key > mask.chunk, near, row.tokens))
    } else {
        select(is_near && key >= mask.chunk, near, row.tokens)
    }
}

#[cube]
fn logit(scores: &[f32], mask: &Mask, row: &Row, key: usize) -> f32 {
    let mut logit = scores[row.first + key] * mask.scale;
    if comptime!(mask.has_penalties) {
        logit += mask.penalties[row.first_penalty + key];
    }
    if comptime!(mask.is_local) {
        logit = select(key_in_band(mask, row, key) < row.tokens, logit, lowest());
    }
    logit
}

#[cube]
fn kept(mask: &Mask, row: &Row, key: usize) -> f32 {
    let mut factor = 1.0f32;
    if comptime!(mask.has_dropout) {
        let position = if comptime!(mask.is_local) { key_in_band(mask, row, key) } else { key };
        factor = dropout_factor(&mask.dropout, row.first_dropout + position);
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
        Self {
            lengths,
            heads: 1,
            longest: u32::MAX as usize,
            first_query: 0,
            band: None,
            penalties: None,
            scale: 1.0,
            dropout: None,
        }
    }

    fn layout(&self, scores: &Buffer) -> (CubeCount, CubeDim, MaskLaunch) {
        let [heads, queries, keys] = scores.dims();
        let (blocks, threads) = per_row(heads * queries, WARP);
        let band = self.band.unwrap_or_default();
        let mask = MaskLaunch::new(
            self.lengths.argument(),
            self.penalties.as_ref().unwrap_or(&self.lengths).argument(),
            self.heads,
            queries,
            keys,
            self.longest,
            self.first_query,
            band.radius,
            band.chunk,
            self.scale,
            self.dropout.unwrap_or(DropoutMask::new(0.0, 0)).argument(),
            self.band.is_some(),
            band.first_is_global,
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
