//! tanh, GELU and GeGLU on a GPU.

use cubecl::prelude::*;

use crate::{
    Matrix,
    function::differentiable,
    gpu::{
        buffer::Buffer,
        grid::{block, own_value, per_value},
        pointwise::{Function, evaluate, map, map_backward},
    },
};

pub(super) fn gelu(input: Matrix) -> Matrix {
    map(&Buffer::new(input), Function::Gelu).into_matrix()
}

pub(super) fn gelu_backward(input: Matrix, gradient: Matrix) -> Matrix {
    map_backward(&Buffer::new(input), gradient, Function::GeluSlope)
}

pub(super) fn tanh(input: Matrix) -> Matrix {
    differentiable([input], |[input]| {
        let output = map(&Buffer::new(input), Function::Tanh);
        (output.clone().into_matrix(), move |gradient| [map_backward(&output, gradient, Function::TanhSlope)])
    })
}

#[cube(launch)]
fn geglu_kernel(input: &[f32], output: &mut [f32], width: usize) {
    if own_value() < output.len() {
        let at = own_value() + own_value() / width * width;
        output[own_value()] = evaluate(input[at], Function::Gelu) * input[at + width];
    }
}

#[cube(launch)]
fn geglu_backward_kernel(input: &[f32], upstream: &[f32], d_input: &mut [f32], width: usize) {
    if own_value() < upstream.len() {
        let (at, slope) = (own_value() + own_value() / width * width, upstream[own_value()]);
        d_input[at] = slope * input[at + width] * evaluate(input[at], Function::GeluSlope);
        d_input[at + width] = slope * evaluate(input[at], Function::Gelu);
    }
}

pub(super) fn geglu(input: Matrix) -> Matrix {
    let ([rows, both], input) = (input.dims(), Buffer::new(input));
    let output = input.new_empty([rows, both / 2]);
    let [values, result] = [&input, &output].map(Buffer::argument);
    geglu_kernel::launch(input.client(), per_value(output.len()), block(), values, result, both / 2);
    output.into_matrix()
}

pub(super) fn geglu_backward(input: Matrix, gradient: Matrix) -> Matrix {
    let (shape, [input, upstream]) = (input.dims(), [input, gradient].map(Buffer::new));
    let (d_input, grid) = (input.new_empty(shape), per_value(upstream.len()));
    let [values, slopes, result] = [&input, &upstream, &d_input].map(Buffer::argument);
    geglu_backward_kernel::launch(input.client(), grid, block(), values, slopes, result, shape[1] / 2);
    d_input.into_matrix()
}
