//! The CPU side of each operation, on plain slices.

mod attention;
mod cells;
mod decoder;
mod linear;
mod math;
mod packed;
mod pointwise;
mod product;
mod recurrence;
mod rows;
mod self_attention;

use std::ops::{Deref, DerefMut};

pub(crate) use attention::Attention;
use burn::{
    backend::{Flex, flex::FlexTensor},
    tensor::Device,
};
pub(crate) use decoder::Decoder;
pub(crate) use linear::Linear;
pub(crate) use pointwise::{adam, dropout, gather, gelu, gelu_backward, squared_norm, tanh, tanh_backward};
pub(crate) use recurrence::{recur_backward, recur_forward};
pub(crate) use rows::{LayerNorm, scale_rows, surprisal};
pub(crate) use self_attention::SelfAttention;

use crate::Matrix;

/// Whether `matrix` is in main memory.
pub(crate) fn holds(matrix: &Matrix) -> bool {
    matrix.device().without_autodiff() == Device::flex()
}

/// A matrix as a row-major slice. Writing copies it first only if it is shared.
struct Host {
    tensor: FlexTensor,
    rows: usize,
    width: usize,
}

impl Host {
    fn new(matrix: Matrix) -> Self {
        let [rows, width] = matrix.dims();
        let tensor = matrix.try_into_primitive::<Flex>().expect("an untracked CPU matrix");
        Self { tensor: tensor.to_contiguous(), rows, width }
    }

    fn zeros(rows: usize, width: usize) -> Self {
        Self::new(crate::matrix(vec![0.0; rows * width], [rows, width], &Device::flex()))
    }

    fn into_matrix(self) -> Matrix {
        Matrix::from_primitive::<Flex>(self.tensor)
    }
}

impl Deref for Host {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.tensor.storage()[..self.rows * self.width]
    }
}

impl DerefMut for Host {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.tensor.storage_mut()[..self.rows * self.width]
    }
}

/// Compiles the body once for each instruction set, and runs the best that the processor has.
#[macro_export]
macro_rules! vectorised {
    ($body:block) => {
        $crate::dispatch(
            #[inline(always)]
            || $body,
        )
    };
}
use crate::vectorised;

/// For [`vectorised!`]. Without this bound a closure is called through a shim, which is compiled only for the
/// oldest instruction set.
#[doc(hidden)]
#[inline(always)]
pub fn dispatch<T>(body: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(body)
}

/// Makes this thread treat subnormal numbers as zero. Vanishing gradients are full of them, and
/// many processors take a hundred times longer over each.
pub(crate) fn flush_subnormals() {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code)]
    // SAFETY: loads MXCSR's default value with flush-to-zero and denormals-are-zero set. Rounding
    // and exception masks stay as Rust expects, and nothing here relies on subnormal values.
    unsafe {
        std::arch::asm!("ldmxcsr [{}]", in(reg) &0x9FC0_u32, options(nostack, readonly));
    }
}
