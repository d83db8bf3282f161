//! Layer norm, with a warp for each row.

use cubecl::prelude::*;

use crate::{
    Matrix,
    function::differentiable,
    gpu::{
        buffer::Buffer,
        grid::{WARP, own_row, per_row, sum_over_lanes},
        sums::sum_columns,
    },
};

/// `standard` is the input at mean zero and variance one, and `scales` is what each row was multiplied by.
#[cube(launch)]
fn layer_norm_kernel(
    input: &[f32],
    gain: &[f32],
    bias: &[f32],
    standard: &mut [f32],
    scales: &mut [f32],
    output: &mut [f32],
    epsilon: f32,
) {
    let (row, lane, width) = (own_row(), UNIT_POS_X as usize, gain.len());
    let (first, end) = (row * width, select(row < scales.len(), width, 0usize));
    let mut sum = 0.0f32;
    for column in range_stepped(lane, end, WARP) {
        sum += input[first + column];
    }
    let mean = sum_over_lanes(sum) / width as f32;
    let mut squares = 0.0f32;
    for column in range_stepped(lane, end, WARP) {
        let centred = input[first + column] - mean;
        squares += centred * centred;
    }
    let scale = 1.0f32 / (sum_over_lanes(squares) / width as f32 + epsilon).sqrt();
    for column in range_stepped(lane, end, WARP) {
        let value = (input[first + column] - mean) * scale;
        standard[first + column] = value;
        output[first + column] = value * gain[column] + bias[column];
    }
    if lane == 0 && end > 0 {
        scales[row] = scale;
    }
}

#[cube(launch)]
fn layer_norm_backward_kernel(
    upstream: &[f32],
    standard: &[f32],
    scales: &[f32],
    gain: &[f32],
    d_input: &mut [f32],
) {
    let (row, lane, width) = (own_row(), UNIT_POS_X as usize, gain.len());
    let (first, end) = (row * width, select(row < scales.len(), width, 0usize));
    let mut sum = 0.0f32;
    let mut projection = 0.0f32;
    for column in range_stepped(lane, end, WARP) {
        let slope = upstream[first + column] * gain[column];
        sum += slope;
        projection += slope * standard[first + column];
    }
    let mean = sum_over_lanes(sum) / width as f32;
    let along = sum_over_lanes(projection) / width as f32;
    for column in range_stepped(lane, end, WARP) {
        let slope = upstream[first + column] * gain[column];
        d_input[first + column] = scales[row] * (slope - mean - along * standard[first + column]);
    }
}

pub(crate) fn layer_norm(input: Matrix, gain: Matrix, bias: Matrix, epsilon: f32) -> Matrix {
    let shape @ [rows, width] = input.dims();
    assert_eq!([gain.dims(), bias.dims()], [[1, width]; 2]);
    differentiable([input, gain, bias], |operands| {
        let [input, gain, bias] = operands.map(Buffer::new);
        let [standard, scales, output] = [shape, [rows, 1], shape].map(|shape| input.new_empty(shape));
        let (blocks, threads) = per_row(rows, WARP);
        layer_norm_kernel::launch(
            input.client(),
            blocks.clone(),
            threads,
            input.argument(),
            gain.argument(),
            bias.argument(),
            standard.argument(),
            scales.argument(),
            output.argument(),
            epsilon,
        );
        (output.into_matrix(), move |gradient| {
            let (upstream, d_input) = (Buffer::new(gradient), standard.new_empty(shape));
            layer_norm_backward_kernel::launch(
                upstream.client(),
                blocks,
                threads,
                upstream.argument(),
                standard.argument(),
                scales.argument(),
                gain.argument(),
                d_input.argument(),
            );
            [d_input, sum_columns(&upstream, Some(&standard)), sum_columns(&upstream, None)]
                .map(Buffer::into_matrix)
        })
    })
}
