//! Sums along a long dimension, to which burn would give a single GPU thread each.

use crate::Matrix;
#[cfg(feature = "gpu")]
use crate::{function::differentiable, gpu, path::Path};

#[cfg(feature = "gpu")]
fn on_gpu(input: Matrix, sum: fn(Matrix) -> Matrix) -> Matrix {
    let shape = input.dims();
    differentiable([input], |[input]| (sum(input), move |gradient: Matrix| [gradient.expand(shape)]))
}

/// `[1, columns]`.
pub fn column_sums(input: Matrix) -> Matrix {
    #[cfg(feature = "gpu")]
    if Path::of(&input) == Path::Gpu {
        return on_gpu(input, gpu::sums::column_sums);
    }
    input.sum_dim(0)
}

/// `[rows, 1]`.
pub fn row_sums(input: Matrix) -> Matrix {
    #[cfg(feature = "gpu")]
    if Path::of(&input) == Path::Gpu {
        return on_gpu(input, gpu::sums::row_sums);
    }
    input.sum_dim(1)
}
