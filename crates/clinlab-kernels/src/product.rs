//! Matrix products, in either precision.

use burn::tensor::FloatDType;

use crate::{Matrix, cpu};

/// The type in which matrices are multiplied. They are held as `f32` in any case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// As they are held.
    #[default]
    F32,
    /// With the operands and the result rounded to eight bits, which is faster on a GPU and slower on the CPU.
    Bf16,
}

impl Precision {
    /// `left · right`
    pub fn product(self, left: Matrix, right: Matrix) -> Matrix {
        match self {
            Self::F32 => left.matmul(right),
            Self::Bf16 => {
                left.cast(FloatDType::BF16).matmul(right.cast(FloatDType::BF16)).cast(FloatDType::F32)
            }
        }
    }

    /// Whether the CPU's own kernels serve for `matrix`.
    pub(crate) fn is_native(self, matrix: &Matrix) -> bool {
        self == Self::F32 && cpu::holds(matrix)
    }

    /// `sum + left · right` for untracked matrices, in place on the CPU.
    pub(crate) fn add_product(self, sum: Option<Matrix>, left: Matrix, right: Matrix) -> Matrix {
        match sum {
            Some(sum) if self.is_native(&left) => cpu::add_to(sum, left, right),
            Some(sum) => sum + self.product(left, right),
            None => self.product_over(None, left, right),
        }
    }

    /// `left · right` for untracked matrices. The CPU writes it over `spare`, if that has its shape.
    pub(crate) fn product_over(self, spare: Option<Matrix>, left: Matrix, right: Matrix) -> Matrix {
        if self.is_native(&left) { cpu::write_over(spare, left, right) } else { self.product(left, right) }
    }
}
