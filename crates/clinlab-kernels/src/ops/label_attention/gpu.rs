//! The softmax of label attention and the weighted mean of the token logits: a block of threads for each label and document.

use cubecl::prelude::*;

use crate::{
    Spans,
    gpu::{
        buffer::Buffer,
        grid::{THREADS, block, max_over_lanes, sum_over_lanes},
    },
};

/// The places of this block's label and document in a matrix of labels by tokens.
#[cube]
fn own_places(offsets: &[u32]) -> (usize, usize) {
    let (row, document) =
        (CUBE_POS_X as usize * offsets[CUBE_COUNT_Y as usize] as usize, CUBE_POS_Y as usize);
    (row + offsets[document] as usize, row + offsets[document + 1] as usize)
}

#[cube(launch)]
fn softmax_pool_kernel(scores: &mut [f32], token_logits: &[f32], offsets: &[u32], means: &mut [f32]) {
    let (start, end) = own_places(offsets);
    let first = start + UNIT_POS_X as usize;
    let mut peak = scores[start];
    for at in range_stepped(first, end, THREADS) {
        peak = peak.max(scores[at]);
    }
    let peak = max_over_lanes(peak);
    let mut total = 0.0f32;
    let mut weighted = 0.0f32;
    for at in range_stepped(first, end, THREADS) {
        let weight = (scores[at] - peak).exp();
        scores[at] = weight;
        total += weight;
        weighted += weight * token_logits[at];
    }
    let total = sum_over_lanes(total);
    let weighted = sum_over_lanes(weighted);
    for at in range_stepped(first, end, THREADS) {
        scores[at] /= total;
    }
    if UNIT_POS_X == 0 {
        means[(CUBE_POS_X * CUBE_COUNT_Y + CUBE_POS_Y) as usize] = weighted / total;
    }
}

#[cube(launch)]
fn softmax_pool_backward_kernel(
    weights: &mut [f32],
    token_logits: &mut [f32],
    means: &[f32],
    slopes: &[f32],
    offsets: &[u32],
) {
    let (start, end) = own_places(offsets);
    let own = (CUBE_POS_X * CUBE_COUNT_Y + CUBE_POS_Y) as usize;
    for at in range_stepped(start + UNIT_POS_X as usize, end, THREADS) {
        let d_token_logit = slopes[own] * weights[at];
        weights[at] = d_token_logit * (token_logits[at] - means[own]);
        token_logits[at] = d_token_logit;
    }
}

fn grid(labels: usize, spans: &Spans) -> CubeCount {
    CubeCount::Static(labels as u32, spans.count() as u32, 1)
}

/// Turns the scores, which nothing else may hold, into weights, and gives them with the means.
pub(crate) fn weigh(scores: crate::Matrix, token_logits: crate::Matrix, spans: &Spans) -> [crate::Matrix; 2] {
    let labels = scores.dims()[0];
    let [scores, token_logits] = [scores, token_logits].map(Buffer::new);
    let means = scores.new_empty([labels, spans.count()]);
    softmax_pool_kernel::launch(
        scores.client(),
        grid(labels, spans),
        block(),
        scores.argument(),
        token_logits.argument(),
        scores.offsets(spans).argument(),
        means.argument(),
    );
    [scores, means].map(Buffer::into_matrix)
}

/// Turns the weights into the scores' gradients, and the token logits into their own.
pub(crate) fn weigh_backward(operands: [crate::Matrix; 4], spans: &Spans) -> [crate::Matrix; 2] {
    let labels = operands[0].dims()[0];
    let [weights, token_logits, means, slopes] = operands.map(Buffer::new);
    softmax_pool_backward_kernel::launch(
        weights.client(),
        grid(labels, spans),
        block(),
        weights.argument(),
        token_logits.argument(),
        means.argument(),
        slopes.argument(),
        weights.offsets(spans).argument(),
    );
    [weights, token_logits].map(Buffer::into_matrix)
}
