//! Operations on each value by itself.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use cubecl::prelude::*;

use super::{
    buffer::Buffer,
    grid::{THREADS, block, blocks, own_value, per_value},
};
use crate::{Matrix, elementwise::DropoutMask, function::differentiable};

/// The values of one thread. It loads them all before it uses any, or the memory would be left waiting.
const VALUES: usize = 4;
/// The normal density at zero.
const PEAK_DENSITY: f32 = FRAC_1_SQRT_2 * FRAC_2_SQRT_PI / 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Function {
    Identity,
    Gelu,
    GeluSlope,
    Tanh,
    /// From the output of tanh.
    TanhSlope,
}

#[cube]
fn evaluate(x: f32, #[comptime] function: Function) -> f32 {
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
fn position(index: usize) -> usize {
    (CUBE_POS * VALUES + index) * THREADS + UNIT_POS_X as usize
}

#[cube]
fn load(input: &[f32]) -> Array<f32> {
    let mut values = Array::<f32>::new(VALUES);
    #[unroll]
    for index in 0..VALUES {
        values[index] = input[position(index).min(input.len() - 1)];
    }
    values
}

#[cube]
fn store(output: &mut [f32], index: usize, value: f32) {
    if position(index) < output.len() {
        output[position(index)] = value;
    }
}

fn grid(buffer: &Buffer) -> CubeCount {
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

fn map(input: &Buffer, function: Function) -> Buffer {
    let output = input.beside::<2>(input.dims());
    map_kernel::launch(input.client(), grid(input), block(), input.argument(), output.argument(), function);
    output
}

fn map_backward(input: &Buffer, upstream: Matrix, slope: Function) -> Matrix {
    let (upstream, output) = (Buffer::new(upstream), input.beside::<2>(input.dims()));
    let [values, gradients, result] = [input, &upstream, &output].map(Buffer::argument);
    map_backward_kernel::launch(input.client(), grid(input), block(), values, gradients, result, slope);
    output.into_matrix()
}

pub(super) fn copy(input: &Buffer) -> Buffer {
    map(input, Function::Identity)
}

pub(crate) fn gelu(input: Matrix) -> Matrix {
    differentiable([input], |[input]| {
        let input = Buffer::new(input);
        let output = map(&input, Function::Gelu).into_matrix();
        (output, move |gradient| [map_backward(&input, gradient, Function::GeluSlope)])
    })
}

pub(crate) fn tanh(input: Matrix) -> Matrix {
    differentiable([input], |[input]| {
        let output = map(&Buffer::new(input), Function::Tanh);
        (output.clone().into_matrix(), move |gradient| [map_backward(&output, gradient, Function::TanhSlope)])
    })
}

#[cube(launch)]
fn zeros_kernel(output: &mut [f32]) {
    if own_value() < output.len() {
        output[own_value()] = 0.0f32;
    }
}

pub(super) fn fill_with_zeros(buffer: Buffer) -> Buffer {
    zeros_kernel::launch(buffer.client(), per_value(buffer.len()), block(), buffer.argument());
    buffer
}

/// A [`DropoutMask`] as a kernel takes it.
#[derive(CubeLaunch, CubeType)]
pub(super) struct Dropout {
    low: u32,
    high: u32,
    drop_below: u32,
    scale: f32,
}

impl DropoutMask {
    pub(super) fn argument(self) -> DropoutLaunch {
        DropoutLaunch::new(self.key[0], self.key[1], self.drop_below, self.scale)
    }
}

/// MurmurHash3's finaliser, as on the CPU.
#[cube]
fn scramble(x: u32) -> u32 {
    let x = (x ^ (x >> 16)) * 0x85EB_CA6Bu32;
    let x = (x ^ (x >> 13)) * 0xC2B2_AE35u32;
    x ^ (x >> 16)
}

/// What dropout multiplies the value at `position` by.
#[cube]
pub(super) fn dropout_factor(mask: &Dropout, position: usize) -> f32 {
    let draw = scramble(scramble(position as u32 ^ mask.low) ^ mask.high);
    select(draw < mask.drop_below, 0.0f32, mask.scale)
}

#[cube(launch)]
fn dropout_kernel(input: &[f32], output: &mut [f32], mask: &Dropout) {
    let values = load(input);
    #[unroll]
    for index in 0..VALUES {
        store(output, index, values[index] * dropout_factor(mask, position(index)));
    }
}

pub(crate) fn dropout(input: Matrix, mask: DropoutMask) -> Matrix {
    let input = Buffer::new(input);
    let output = input.beside::<2>(input.dims());
    dropout_kernel::launch(
        input.client(),
        grid(&input),
        block(),
        input.argument(),
        output.argument(),
        mask.argument(),
    );
    output.into_matrix()
}
