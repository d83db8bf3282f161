//! Dropout on a GPU.

use cubecl::prelude::*;

use super::DropoutMask;
use crate::{
    Matrix,
    gpu::{
        buffer::Buffer,
        grid::block,
        pointwise::{VALUES, grid, load, position, store},
    },
};

/// A [`DropoutMask`] as a kernel takes it.
#[derive(CubeLaunch, CubeType)]
pub(crate) struct Dropout {
    low: u32,
    high: u32,
    drop_below: u32,
    scale: f32,
}

impl DropoutMask {
    pub(crate) fn argument(self) -> DropoutLaunch {
        DropoutLaunch::new(self.key[0], self.key[1], self.drop_below, self.scale)
    }
}

/// MurmurHash3's finaliser, as on the CPU.
#[cube]
fn mix_bits(x: u32) -> u32 {
    let x = (x ^ (x >> 16)) * 0x85EB_CA6Bu32;
    let x = (x ^ (x >> 13)) * 0xC2B2_AE35u32;
    x ^ (x >> 16)
}

/// What dropout multiplies the value at `position` by.
#[cube]
pub(crate) fn dropout_factor(mask: &Dropout, position: usize) -> f32 {
    let draw = mix_bits(mix_bits(position as u32 ^ mask.low) ^ mask.high);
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
    let output = input.new_empty::<2>(input.dims());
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
