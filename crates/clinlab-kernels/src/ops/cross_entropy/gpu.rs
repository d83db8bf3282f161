//! Cross-entropy on a GPU, with a block of threads for each row.

use cubecl::prelude::*;

use crate::{
    Matrix,
    function::differentiable,
    gpu::{
        buffer::Buffer,
        grid::{
            THREADS, block, lowest, max_over_lanes, own_row, own_value, per_row, per_value, sum_over_lanes,
        },
    },
};

/// For a block that shares the `length` logits from `first`: the largest, and the sum of their exponentials after it is
/// subtracted.
#[cube]
pub(crate) fn peak_and_total(logits: &[f32], first: usize, length: usize) -> (f32, f32) {
    let mut own_peak = lowest();
    for at in range_stepped(first + UNIT_POS_X as usize, first + length, THREADS) {
        own_peak = own_peak.max(logits[at]);
    }
    let peak = max_over_lanes(own_peak);
    let mut total = 0.0f32;
    for at in range_stepped(first + UNIT_POS_X as usize, first + length, THREADS) {
        total += (logits[at] - peak).exp();
    }
    (peak, sum_over_lanes(total))
}

/// `normalisers` holds each row's peak and total.
#[cube(launch)]
fn cross_entropy_kernel(
    logits: &[f32],
    targets: &[u32],
    normalisers: &mut [f32],
    losses: &mut [f32],
    width: usize,
) {
    let row = own_row();
    let (peak, total) = peak_and_total(logits, row * width, select(row < losses.len(), width, 0usize));
    if UNIT_POS_X == 0 && row < losses.len() {
        normalisers[2 * row] = peak;
        normalisers[2 * row + 1] = total;
        losses[row] = total.ln() - (logits[row * width + targets[row] as usize] - peak);
    }
}

#[cube(launch)]
fn cross_entropy_backward_kernel(
    logits: &[f32],
    targets: &[u32],
    normalisers: &[f32],
    upstream: &[f32],
    d_logits: &mut [f32],
    width: usize,
) {
    let at = own_value();
    if at < logits.len() {
        let row = at / width;
        let probability = (logits[at] - normalisers[2 * row]).exp() / normalisers[2 * row + 1];
        d_logits[at] =
            upstream[row] * (probability - select(at % width == targets[row] as usize, 1.0f32, 0.0f32));
    }
}

pub(crate) fn cross_entropy(logits: Matrix, targets: &[u32]) -> Matrix {
    let shape @ [rows, width] = logits.dims();
    assert!(targets.len() == rows && targets.iter().all(|&target| (target as usize) < width));
    differentiable([logits], |[logits]| {
        let logits = Buffer::new(logits);
        let (targets, normalisers, losses) =
            (logits.table(targets.to_vec()), logits.new_empty([rows, 2]), logits.new_empty([rows, 1]));
        let (blocks, threads) = per_row(rows, THREADS);
        cross_entropy_kernel::launch(
            logits.client(),
            blocks,
            threads,
            logits.argument(),
            targets.argument(),
            normalisers.argument(),
            losses.argument(),
            width,
        );
        (losses.into_matrix(), move |gradient| {
            let d_logits = logits.new_empty(shape);
            cross_entropy_backward_kernel::launch(
                logits.client(),
                per_value(logits.len()),
                block(),
                logits.argument(),
                targets.argument(),
                normalisers.argument(),
                Buffer::new(gradient).argument(),
                d_logits.argument(),
                width,
            );
            [d_logits.into_matrix()]
        })
    })
}
