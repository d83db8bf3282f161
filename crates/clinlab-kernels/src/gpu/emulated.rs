//! What a software Vulkan driver lacks beside CUDA: cuBLAS, and an allocator that pads rows.

use std::{env, sync::LazyLock};

use burn_cubecl::tensor::CubeTensor;
use clinlab_cuda::{DeviceMatrix, Gemm, GemmType};
use cubecl::prelude::*;
use cubecl::zspace::metadata::Metadata;

use super::{
    buffer::Buffer,
    grid::{block, own_value, per_value},
};

#[derive(CubeLaunch, CubeType)]
struct Operand {
    bits: Box<[u32]>,
    first: usize,
    row_stride: usize,
    column_stride: usize,
    batch_stride: usize,
    #[cube(comptime)]
    is_bf16: bool,
}

fn operand(matrix: DeviceMatrix, buffer: &Buffer, is_bf16: bool) -> OperandLaunch {
    let (row_stride, column_stride) =
        if matrix.is_transposed { (matrix.leading, 1) } else { (1, matrix.leading) };
    let first = matrix.address as usize / if is_bf16 { 2 } else { 4 };
    OperandLaunch::new(buffer.argument(), first, row_stride, column_stride, matrix.batch_stride, is_bf16)
}

#[cube]
fn place(operand: &Operand, batch: usize, row: usize, column: usize) -> usize {
    operand.first + batch * operand.batch_stride + row * operand.row_stride + column * operand.column_stride
}

#[cube]
fn value(operand: &Operand, at: usize) -> f32 {
    if comptime!(operand.is_bf16) {
        f32::reinterpret((operand.bits[at / 2] >> (16 * (at % 2) as u32)) << 16)
    } else {
        f32::reinterpret(operand.bits[at])
    }
}

#[cube(launch)]
fn gemm_kernel(
    a: &Operand,
    b: &Operand,
    c: &mut Operand,
    beta: f32,
    batches: usize,
    m: usize,
    n: usize,
    k: usize,
) {
    let (batch, row, column) = (own_value() / (m * n), own_value() % m, own_value() / m % n);
    if batch < batches {
        let mut sum = 0.0f32;
        for term in 0..k {
            sum += value(a, place(a, batch, row, term)) * value(b, place(b, batch, term, column));
        }
        let at = place(&*c, batch, row, column);
        if beta != 0.0f32 {
            sum += beta * value(&*c, at);
        }
        c.bits[at] = u32::reinterpret(sum);
    }
}

/// Does what cuBLAS is documented to do with the same arguments, but for rounding to TF32.
pub(super) fn multiply(Gemm { kind, batch, m, n, k, a, b, beta, c }: Gemm, buffers: [&Buffer; 3]) {
    let is_bf16 = matches!(kind, GemmType::Bf16);
    let (a, b, c) =
        (operand(a, buffers[0], is_bf16), operand(b, buffers[1], is_bf16), operand(c, buffers[2], false));
    gemm_kernel::launch(
        buffers[0].client(),
        per_value(batch * m * n),
        block(),
        a,
        b,
        c,
        beta,
        batch,
        m,
        n,
        k,
    );
}

/// Whether every matrix that is uploaded, or that a kernel gives, gets padded rows.
pub(super) fn pads_rows() -> bool {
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
pub(super) fn with_padded_rows(buffer: Buffer) -> CubeTensor {
    let shape = buffer.0.meta.shape().clone();
    let width = shape[shape.num_dims() - 1];
    let pitch = width.next_multiple_of(width.next_power_of_two().min(128));
    if pitch == width {
        return buffer.0;
    }
    let mut padded = buffer.beside([buffer.len() / width, pitch]);
    pad_rows_kernel::launch(
        buffer.client(),
        per_value(padded.len()),
        block(),
        buffer.argument(),
        padded.argument(),
        width,
        pitch,
    );
    let mut strides = Vec::from_iter(buffer.0.meta.strides().iter().map(|stride| stride / width * pitch));
    strides[shape.num_dims() - 1] = 1;
    *padded.0.meta = Metadata::new(shape, strides);
    padded.0
}
