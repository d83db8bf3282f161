//! Operations on each value by itself.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use cubecl::prelude::*;

use super::{
    buffer::Buffer,
    grid::{THREADS, block, blocks, own_value, per_value},
};
use crate::Matrix;

/// The values of one thread. It loads them all before it uses any, or the memory would be left waiting.
pub(crate) const VALUES: usize = 4;
/// The normal density at zero.
const PEAK_DENSITY: f32 = FRAC_1_SQRT_2 * FRAC_2_SQRT_PI / 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Identity,
    Gelu,
    GeluSlope,
    Tanh,
    /// From the output of tanh.
    TanhSlope,
}

#[cube]
pub(crate) fn evaluate(x: f32, #[comptime] function: Function) -> f32 {
    match function {
        Function::Identity => x,
        Function::Gelu => x * normal_below(x),
        Function::GeluSlope => normal_below(x) + x * PEAK_DENSITY * (-0.5f32 * x * x).exp(),
        Function::Tanh => x.tanh(),
        Function::TanhSlope => 1.0f32 - x * x,
    }
}

#[cube]
fn normal_below(x: f32) -> f32 {
    0.5f32 * (1.0f32 + Erf::erf(x * FRAC_1_SQRT_2))
}

#[cube]
pub(crate) fn position(index: usize) -> usize {
    (CUBE_POS * VALUES + index) * THREADS + UNIT_POS_X as usize
}

#[cube]
pub(crate) fn load(input: &[f32]) -> Array<f32> {
    let mut values = Array::<f32>::new(VALUES);
    #[unroll]
    for index in 0..VALUES {
        values[index] = input[position(index).min(input.len() - 1)];
    }
    values
}

#[cube]
pub(crate) fn store(output: &mut [f32], index: usize, value: f32) {
    if position(index) < output.len() {
        output[position(index)] = value;
    }
}

pub(crate) fn grid(buffer: &Buffer) -> CubeCount {
    blocks(buffer.len().div_ceil(VALUES * THREADS))
}

#[cube(launch)]
fn map_kernel(input: &[f32], output: &mut [f32], #[comptime] function: Function) {
    let values = load(input);
    #[unroll]
    for index in 0..VALUES {
        store(output, index, evaluate(values[index], function));
    }
}

#[cube(launch)]
fn map_backward_kernel(input: &[f32], upstream: &[f32], output: &mut [f32], #[comptime] slope: Function) {
    let (values, gradients) = (load(input), load(upstream));
    #[unroll]
    for index in 0..VALUES {
        store(output, index, gradients[index] * evaluate(values[index], slope));
    }
}

pub(crate) fn map(input: &Buffer, function: Function) -> Buffer {
    let output = input.new_empty::<2>(input.dims());
    map_kernel::launch(input.client(), grid(input), block(), input.argument(), output.argument(), function);
    output
}

pub(crate) fn map_backward(input: &Buffer, upstream: Matrix, slope: Function) -> Matrix {
    let (upstream, output) = (Buffer::new(upstream), input.new_empty::<2>(input.dims()));
    let [values, gradients, result] = [input, &upstream, &output].map(Buffer::argument);
    map_backward_kernel::launch(input.client(), grid(input), block(), values, gradients, result, slope);
    output.into_matrix()
}

pub(crate) fn copy(input: &Buffer) -> Buffer {
    map(input, Function::Identity)
}

#[cube(launch)]
fn zeros_kernel(output: &mut [f32]) {
    if own_value() < output.len() {
        output[own_value()] = 0.0f32;
    }
}

pub(crate) fn fill_with_zeros(buffer: Buffer) -> Buffer {
    zeros_kernel::launch(buffer.client(), per_value(buffer.len()), block(), buffer.argument());
    buffer
}

impl Buffer {
    /// One that a kernel may overwrite: a copy, if anything else holds `matrix`.
    pub fn owned(matrix: Matrix) -> Self {
        let buffer = Self::new(matrix);
        if buffer.0.can_mut() { buffer } else { copy(&buffer) }
    }

    pub fn zeros_beside<const D: usize>(&self, shape: [usize; D]) -> Self {
        fill_with_zeros(self.new_empty(shape))
    }
}
