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
mod token_logits;
mod update;

use std::{
    ops::{Deref, DerefMut},
    sync::LazyLock,
};

pub(crate) use attention::Attention;
use burn::{
    backend::{Flex, flex::FlexTensor},
    tensor::{Device, Tensor},
};
pub(crate) use decoder::Decoder;
pub(crate) use linear::Linear;
pub(crate) use pointwise::{dropout, gather, gelu, gelu_backward, scale, squared_norm, tanh, tanh_backward};
pub(crate) use product::{add_to, write_over};
pub(crate) use recurrence::{recur_backward, recur_forward};
pub(crate) use rows::{LayerNorm, cross_entropy, scale_rows};
pub(crate) use self_attention::SelfAttention;
pub(crate) use token_logits::{weigh, weigh_backward};
pub(crate) use update::{adam, sgd};

use crate::{Matrix, path::Path};

/// Whether `matrix` is in main memory.
pub(crate) fn holds<const D: usize>(matrix: &Tensor<D>) -> bool {
    Path::of(matrix) == Path::Cpu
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
        let values = vec![0.0; rows * width];
        ask_for_huge_pages(&values);
        Self::new(crate::matrix(values, [rows, width], &Device::flex()))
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

/// Fresh memory costs a fault for each page, and with small pages that takes longer than filling it.
fn ask_for_huge_pages(values: &[f32]) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = values.as_ptr().align_offset(HUGE_PAGE).min(values.len());
    let whole = size_of_val(&values[skipped..]) / HUGE_PAGE * HUGE_PAGE;
    if whole > 0 {
        #[cfg(target_os = "linux")]
        #[expect(unsafe_code)]
        // SAFETY: the range lies within `values`, and this advice changes none of its contents.
        unsafe {
            libc::madvise(values[skipped..].as_ptr().cast_mut().cast(), whole, libc::MADV_HUGEPAGE);
        }
    }
}

/// The best instruction set that the processor has, or plain code if `CLINLAB_PORTABLE` is set.
fn instructions() -> pulp::Arch {
    static CHOSEN: LazyLock<pulp::Arch> = LazyLock::new(|| match std::env::var_os("CLINLAB_PORTABLE") {
        Some(_) => pulp::Arch::Scalar,
        None => pulp::Arch::new(),
    });
    *CHOSEN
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
    instructions().dispatch(body)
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
