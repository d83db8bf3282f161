//! Layer norm, with a warp for each row. The backward pass standardises the input again.

use cubecl::prelude::*;

use crate::{
    Matrix,
    gpu::{
        buffer::Buffer,
        grid::{WARP, own_row, per_row, sum_over_lanes},
        sums::sum_columns,
    },
};

/// A warp's row, and what standardises it.
#[derive(CubeType)]
struct Row {
    first: usize,
    /// The width, or zero for a warp past the last row.
    end: usize,
    mean: f32,
    scale: f32,
}

#[cube]
fn measure(input: &[f32], width: usize, epsilon: f32) -> Row {
    let (first, lane) = (own_row() * width, UNIT_POS_X as usize);
    let end = select(own_row() < input.len() / width, width, 0usize);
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
    Row { first, end, mean, scale: 1.0f32 / (sum_over_lanes(squares) / width as f32 + epsilon).sqrt() }
}

#[cube(launch)]
fn layer_norm_kernel(input: &[f32], gain: &[f32], bias: &[f32], output: &mut [f32], epsilon: f32) {
    let row = measure(input, gain.len(), epsilon);
    for column in range_stepped(UNIT_POS_X as usize, row.end, WARP) {
        let at = row.first + column;
        output[at] = (input[at] - row.mean) * row.scale * gain[column] + bias[column];
    }
}

/// Also sets `standard` to the input at mean zero and variance one.
#[cube(launch)]
fn layer_norm_backward_kernel(
    upstream: &[f32],
    input: &[f32],
    gain: &[f32],
    standard: &mut [f32],
    d_input: &mut [f32],
    epsilon: f32,
) {
    let (lane, width) = (UNIT_POS_X as usize, gain.len());
    let row = measure(input, width, epsilon);
    let mut sum = 0.0f32;
    let mut projection = 0.0f32;
    for column in range_stepped(lane, row.end, WARP) {
        let at = row.first + column;
        let (slope, value) = (upstream[at] * gain[column], (input[at] - row.mean) * row.scale);
        standard[at] = value;
        sum += slope;
        projection += slope * value;
    }
    let mean = sum_over_lanes(sum) / width as f32;
    let along = sum_over_lanes(projection) / width as f32;
    for column in range_stepped(lane, row.end, WARP) {
        let at = row.first + column;
        d_input[at] = row.scale * (upstream[at] * gain[column] - mean - along * standard[at]);
    }
}

pub(super) fn forward([input, gain, bias]: [Matrix; 3], epsilon: f32) -> Matrix {
    let shape @ [rows, width] = input.dims();
    assert_eq!([gain.dims(), bias.dims()], [[1, width]; 2]);
    let [input, gain, bias] = [input, gain, bias].map(Buffer::new);
    let (output, (blocks, threads)) = (input.new_empty(shape), per_row(rows, WARP));
    let [values, gain, bias, result] = [&input, &gain, &bias, &output].map(Buffer::argument);
    layer_norm_kernel::launch(input.client(), blocks, threads, values, gain, bias, result, epsilon);
    output.into_matrix()
}

pub(super) fn backward([input, gain, gradient]: [Matrix; 3], epsilon: f32) -> [Matrix; 3] {
    let shape @ [rows, _] = input.dims();
    let [input, gain, upstream] = [input, gain, gradient].map(Buffer::new);
    let [standard, d_input] = [shape; 2].map(|shape| input.new_empty(shape));
    let (blocks, threads) = per_row(rows, WARP);
    layer_norm_backward_kernel::launch(
        input.client(),
        blocks,
        threads,
        upstream.argument(),
        input.argument(),
        gain.argument(),
        standard.argument(),
        d_input.argument(),
        epsilon,
    );
    [d_input, sum_columns(&upstream, Some(&standard)), sum_columns(&upstream, None)].map(Buffer::into_matrix)
}
