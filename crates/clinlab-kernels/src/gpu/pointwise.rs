//! Kernels with one thread for each output value.

use cubecl::prelude::*;

use super::Buffer;
use crate::{RowMap, elementwise::DropoutMask};

const THREADS: u32 = 256;

fn blocks(values: usize) -> CubeCount {
    CubeCount::Static((values as u32).div_ceil(THREADS), 1, 1)
}

#[cube(launch)]
fn gather_kernel(
    input: &[f32],
    offsets: &[u32],
    sources: &[u32],
    output: &mut [f32],
    width: u32,
    total: u32,
) {
    let (position, width) = (ABSOLUTE_POS, width as usize);
    if position < total as usize {
        let row = position / width;
        let mut sum = 0.0f32;
        for entry in offsets[row]..offsets[row + 1] {
            sum += input[sources[entry as usize] as usize * width + position % width];
        }
        output[position] = sum;
    }
}

pub(crate) fn gather(input: crate::Matrix, map: &RowMap) -> crate::Matrix {
    let (rows, width) = (map.output_rows(), input.dims()[1]);
    let input = Buffer::new(input);
    let output = input.beside([rows, width]);
    gather_kernel::launch(
        input.client(),
        blocks(rows * width),
        CubeDim::new_1d(THREADS),
        input.argument(),
        input.indices(&map.offsets),
        input.indices(&map.sources),
        output.argument(),
        width as u32,
        (rows * width) as u32,
    );
    output.into_matrix()
}

/// MurmurHash3's finaliser, as on the CPU.
#[cube]
fn scramble(x: u32) -> u32 {
    let x = (x ^ (x >> 16)) * 0x85EB_CA6Bu32;
    let x = (x ^ (x >> 13)) * 0xC2B2_AE35u32;
    x ^ (x >> 16)
}

#[cube(launch)]
fn dropout_kernel(
    input: &[f32],
    output: &mut [f32],
    low: u32,
    high: u32,
    drop_below: u32,
    scale: f32,
    total: u32,
) {
    let position = ABSOLUTE_POS;
    if position < total as usize {
        let draw = scramble(scramble(position as u32 ^ low) ^ high);
        output[position] = input[position] * select(draw < drop_below, 0.0f32, scale);
    }
}

pub(crate) fn dropout(input: crate::Matrix, mask: DropoutMask) -> crate::Matrix {
    let [rows, width] = input.dims();
    let input = Buffer::new(input);
    let output = input.beside([rows, width]);
    dropout_kernel::launch(
        input.client(),
        blocks(rows * width),
        CubeDim::new_1d(THREADS),
        input.argument(),
        output.argument(),
        mask.key[0],
        mask.key[1],
        mask.drop_below,
        mask.scale,
        (rows * width) as u32,
    );
    output.into_matrix()
}
