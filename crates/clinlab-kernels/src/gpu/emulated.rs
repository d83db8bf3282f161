//! cuBLAS's product as a kernel, for a software Vulkan driver.

use clinlab_cuda::{DeviceMatrix, Gemm, GemmType};
use cubecl::prelude::*;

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
pub(crate) fn multiply(Gemm { kind, batch, m, n, k, a, b, beta, c }: Gemm, buffers: [&Buffer; 3]) {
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
