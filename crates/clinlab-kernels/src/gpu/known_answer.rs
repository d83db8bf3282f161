//! A kernel and a product whose results are known exactly, run whenever a device is opened.

use burn::tensor::Device;
use cubecl::prelude::*;

use super::{
    buffer::Buffer,
    grid::{block, own_value, per_value},
};
use crate::{Precision, matrix, to_values};

const SIZE: usize = 32;
/// The rows that the product's left operand has, so that a transposed result would show.
const ROWS: usize = 16;

#[cube(launch)]
fn known_answer_kernel(values: &mut [f32]) {
    if own_value() < values.len() {
        values[own_value()] = 2.0f32 * values[own_value()] + 1.0f32;
    }
}

/// Names what came out wrong, if anything did.
pub(crate) fn check(device: &Device) -> Result<(), &'static str> {
    // The diagonal becomes 2,049, which TF32 cannot hold. Every sum is an integer that f32 can.
    let input = (0..SIZE * SIZE).map(|at| if at % (SIZE + 1) == 0 { 1024.0 } else { (at * 37 % 61) as f32 });
    let expected: Vec<_> = input.clone().map(|value| 2.0 * value + 1.0).collect();
    let values = Buffer::new(matrix(input.collect(), [SIZE, SIZE], device));
    known_answer_kernel::launch(values.client(), per_value(values.len()), block(), values.argument());
    let values = values.into_matrix();
    if to_values(&values) != expected {
        return Err("a kernel");
    }
    let dot = |left: &[f32], right: &[f32]| left.iter().zip(right).map(|(a, b)| a * b).sum::<f32>();
    let products =
        expected.chunks(SIZE).take(ROWS).flat_map(|left| expected.chunks(SIZE).map(|right| dot(left, right)));
    let found = Precision::F32.product(values.clone().narrow(0, 0, ROWS), values.transpose());
    if to_values(&found).into_iter().eq(products) { Ok(()) } else { Err("a matrix multiplication") }
}
