//! Pads rows on a software Vulkan driver as CUDA's allocator does, so that the checks without a GPU meet such tensors.

use std::{env, sync::LazyLock};

use burn_cubecl::tensor::CubeTensor;
use cubecl::{prelude::*, zspace::metadata::Metadata};

use super::Buffer;
use crate::gpu::grid::{block, own_value, per_value};

/// Whether every matrix that is uploaded, or that a kernel gives, gets padded rows.
pub(crate) fn pads_rows() -> bool {
    static PADS: LazyLock<bool> = LazyLock::new(|| env::var_os("CLINLAB_PAD_ROWS").is_some());
    *PADS
}

#[cube(launch)]
fn pad_rows_kernel(input: &[f32], output: &mut [f32], width: usize, pitch: usize) {
    let (row, column) = (own_value() / pitch, own_value() % pitch);
    if own_value() < output.len() {
        // Large enough to spoil any result that reads it.
        output[own_value()] = select(column < width, input[row * width + column.min(width - 1)], 1e30f32);
    }
}

/// A copy with each row padded as CUDA's allocator pads it: to a power of two of bytes, or a multiple of 512.
pub(crate) fn with_padded_rows(buffer: Buffer) -> CubeTensor {
    let shape = buffer.0.meta.shape().clone();
    let width = shape[shape.num_dims() - 1];
    let pitch = width.next_multiple_of(width.next_power_of_two().min(128));
    if pitch == width {
        return buffer.0;
    }
    let mut padded = buffer.new_empty([buffer.len() / width, pitch]);
    pad_rows_kernel::launch(
        buffer.client(),
        per_value(padded.len()),
        block(),
        buffer.argument(),
        padded.argument(),
        width,
        pitch,
    );
    let mut strides: Vec<_> = buffer.0.meta.strides().iter().map(|stride| stride / width * pitch).collect();
    strides[shape.num_dims() - 1] = 1;
    *padded.0.meta = Metadata::new(shape, strides);
    padded.0
}
