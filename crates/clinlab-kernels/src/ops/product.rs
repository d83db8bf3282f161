//! Matrix products, in each precision.

use burn::tensor::{FloatDType, Tensor};

use crate::{Matrix, Precision, cpu, path::is_on_cpu};
#[cfg(feature = "gpu")]
use crate::{gpu, path::Path};

impl Precision {
    /// `left · right`, for matrices or for two batches of equally many.
    pub fn product<const D: usize>(self, left: Tensor<D>, right: Tensor<D>) -> Tensor<D> {
        #[cfg(feature = "gpu")]
        if Path::of(&left) == Path::Gpu {
            return gpu::product::product(left, right, self);
        }
        // On a GPU burn's bf16 needs the toolkit's headers, so the plain path stays in f32.
        if self == Self::Bf16 && is_on_cpu(&left) {
            left.cast(FloatDType::BF16).matmul(right.cast(FloatDType::BF16)).cast(FloatDType::F32)
        } else {
            left.matmul(right)
        }
    }

    /// For the products that are too small or too sensitive for bf16, which take TF32 in its place.
    #[must_use]
    pub fn without_bf16(self) -> Self {
        if self == Self::Bf16 { Self::Tf32 } else { self }
    }

    /// Whether the CPU's own kernels serve for `matrix`.
    pub(crate) fn is_native(self, matrix: &Matrix) -> bool {
        self != Self::Bf16 && is_on_cpu(matrix)
    }

    /// `sum + left · right` for untracked matrices, in place.
    pub(crate) fn add_product(self, sum: Option<Matrix>, left: Matrix, right: Matrix) -> Matrix {
        match sum {
            Some(sum) if self.is_native(&left) => cpu::product::add_to(sum, left, right),
            #[cfg(feature = "gpu")]
            Some(sum) if Path::of(&sum) == Path::Gpu => gpu::product::add_product(sum, left, right, self),
            Some(sum) => sum + self.product(left, right),
            None => self.product_over(None, left, right),
        }
    }

    /// `left · right` for untracked matrices. The CPU writes it over `spare`, if that has its shape.
    pub(crate) fn product_over(self, spare: Option<Matrix>, left: Matrix, right: Matrix) -> Matrix {
        if self.is_native(&left) {
            cpu::product::write_over(spare, left, right)
        } else {
            self.product(left, right)
        }
    }
}
