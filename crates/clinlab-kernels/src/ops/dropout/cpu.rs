//! Dropout on the CPU.

use rayon::prelude::*;

use super::DropoutMask;
use crate::{
    Matrix,
    cpu::{CHUNK, Host},
    vectorised,
};

/// MurmurHash3's finaliser.
#[inline(always)]
fn mix(x: u32) -> u32 {
    let x = (x ^ (x >> 16)).wrapping_mul(0x85EB_CA6B);
    let x = (x ^ (x >> 13)).wrapping_mul(0xC2B2_AE35);
    x ^ (x >> 16)
}

/// What dropout multiplies the value at `position` by.
#[inline(always)]
pub(crate) fn factor(DropoutMask { key: [low, high], drop_below, scale }: DropoutMask, position: u32) -> f32 {
    if mix(mix(position ^ low) ^ high) < drop_below { 0.0 } else { scale }
}

/// Applies the mask to `values`, the first of which is at position `first`.
pub(crate) fn drop_values(values: &mut [f32], first: usize, mask: DropoutMask) {
    vectorised!({
        // Copies, since a captured value might change with each write, and the loop would stay scalar.
        let (mask, first) = (mask, first as u32);
        for (offset, value) in values.iter_mut().enumerate() {
            *value *= factor(mask, first.wrapping_add(offset as u32));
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
