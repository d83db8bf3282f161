//! What the CPU forms of the operations share: matrices as slices, vector instructions and products.

pub(crate) mod aligned;
pub(crate) mod cells;
pub(crate) mod math;
pub(crate) mod packed;
pub(crate) mod product;
pub(crate) mod tile;

use std::{
    ops::{Deref, DerefMut},
    sync::LazyLock,
};

use burn::{
    backend::{Flex, flex::FlexTensor},
    tensor::Device,
};

use crate::Matrix;

/// A matrix as a row-major slice. Writing copies it first only if it is shared.
pub(crate) struct Host {
    tensor: FlexTensor,
    pub rows: usize,
    pub width: usize,
}

impl Host {
    pub fn new(matrix: Matrix) -> Self {
        let [rows, width] = matrix.dims();
        let tensor = matrix.try_into_primitive::<Flex>().expect("an untracked CPU matrix");
        Self { tensor: tensor.to_contiguous(), rows, width }
    }

    pub fn zeros(rows: usize, width: usize) -> Self {
        let values = vec![0.0; rows * width];
        ask_for_huge_pages(&values);
        Self::new(crate::matrix(values, [rows, width], &Device::flex()))
    }

    pub fn into_matrix(self) -> Matrix {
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
pub(crate) fn instructions() -> pulp::Arch {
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

/// For [`vectorised!`]. Without this bound a closure is called through a shim, which is compiled only for the
/// oldest instruction set.
#[doc(hidden)]
#[inline(always)]
pub fn dispatch<T>(body: impl FnOnce() -> T) -> T {
    instructions().dispatch(body)
}

/// The number of values in one task of a pointwise operation. It is fixed, so that sums do not depend on the number of
/// threads.
pub(crate) const CHUNK: usize = 1 << 14;
