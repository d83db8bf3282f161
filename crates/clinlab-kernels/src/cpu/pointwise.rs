//! Operations that make one pass over their values.

use rayon::prelude::*;

use super::{Host, math, vectorised};
use crate::{Matrix, RowMap, elementwise::DropoutMask, to_values};

/// Values in one task. Fixed, so that sums do not depend on the number of threads.
const CHUNK: usize = 1 << 14;

pub(crate) fn tanh(input: Matrix) -> Matrix {
    let mut values = Host::new(input);
    values.par_chunks_mut(CHUNK).for_each(|chunk| {
        vectorised!({
            for value in chunk {
                *value = math::tanh(*value);
            }
        });
    });
    values.into_matrix()
}

pub(crate) fn tanh_backward(output: Matrix, gradient: Matrix) -> Matrix {
    let (output, mut gradient) = (Host::new(output), Host::new(gradient));
    (gradient.par_chunks_mut(CHUNK), output.par_chunks(CHUNK)).into_par_iter().for_each(
        |(gradient, output)| {
            for (gradient, output) in gradient.iter_mut().zip(output) {
                *gradient *= 1.0 - output * output;
            }
        },
    );
    gradient.into_matrix()
}

pub(crate) fn gelu(input: Matrix) -> Matrix {
    let mut values = Host::new(input);
    values.par_chunks_mut(CHUNK).for_each(|chunk| {
        vectorised!({
            for value in chunk {
                *value *= math::normal(*value).0;
            }
        });
    });
    values.into_matrix()
}

pub(crate) fn gelu_backward(input: Matrix, gradient: Matrix) -> Matrix {
    let (input, mut gradient) = (Host::new(input), Host::new(gradient));
    gradient.par_chunks_mut(CHUNK).zip(input.par_chunks(CHUNK)).for_each(|(gradient, input)| {
        vectorised!({
            for (gradient, &input) in gradient.iter_mut().zip(input) {
                let (below, density) = math::normal(input);
                *gradient *= below + input * density;
            }
        });
    });
    gradient.into_matrix()
}

/// MurmurHash3's finaliser.
#[inline(always)]
fn mix(x: u32) -> u32 {
    let x = (x ^ (x >> 16)).wrapping_mul(0x85EB_CA6B);
    let x = (x ^ (x >> 13)).wrapping_mul(0xC2B2_AE35);
    x ^ (x >> 16)
}

/// Applies the mask to `values`, the first of which is at position `first`.
pub(super) fn drop_values(values: &mut [f32], first: usize, mask: DropoutMask) {
    vectorised!({
        // Copies, since a captured value might change with each write, and the loop would stay scalar.
        let (DropoutMask { key: [low, high], drop_below, scale }, first) = (mask, first as u32);
        for (offset, value) in values.iter_mut().enumerate() {
            let draw = mix(mix(first.wrapping_add(offset as u32) ^ low) ^ high);
            *value *= if draw < drop_below { 0.0 } else { scale };
        }
    });
}

pub(crate) fn dropout(input: Matrix, mask: DropoutMask) -> Matrix {
    let mut values = Host::new(input);
    values
        .par_chunks_mut(CHUNK)
        .enumerate()
        .for_each(|(index, chunk)| drop_values(chunk, index * CHUNK, mask));
    values.into_matrix()
}

pub(crate) fn gather(input: Matrix, map: &RowMap) -> Matrix {
    let input = Host::new(input);
    let (values, width) = (&*input, input.width);
    let mut output = Host::zeros(map.output_rows(), width);
    output.par_chunks_mut(width).enumerate().with_min_len(CHUNK.div_ceil(width)).for_each(|(row, sums)| {
        for &source in map.sources_of(row) {
            for (sum, value) in sums.iter_mut().zip(&values[source as usize * width..]) {
                *sum += value;
            }
        }
    });
    output.into_matrix()
}

pub(crate) fn squared_norm(matrix: Matrix) -> Matrix {
    let (values, mut total) = (Host::new(matrix), Host::zeros(1, 1));
    let parts: Vec<f32> =
        values.par_chunks(CHUNK).map(|chunk| vectorised!({ math::dot(chunk, chunk) })).collect();
    total[0] = parts.into_iter().map(f64::from).sum::<f64>() as f32;
    total.into_matrix()
}

pub(crate) fn scale(matrix: Matrix, factor: &Matrix) -> Matrix {
    let (mut values, factor) = (Host::new(matrix), to_values(factor)[0]);
    if factor != 1.0 {
        values.par_chunks_mut(CHUNK).for_each(|chunk| chunk.iter_mut().for_each(|value| *value *= factor));
    }
    values.into_matrix()
}
