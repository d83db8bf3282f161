//! A dense layer's product and bias as one operation.

mod cpu;
#[cfg(feature = "gpu")]
mod gpu;

#[cfg(feature = "gpu")]
use crate::path::Path;
use crate::{Matrix, Precision, function::differentiable};

/// `input · weightᵀ + bias`, with `bias` as `[1, outputs]`.
pub fn linear(input: Matrix, weight: Matrix, bias: Matrix, precision: Precision) -> Matrix {
    #[cfg(feature = "gpu")]
    if Path::of(&input) == Path::Gpu {
        return gpu::linear(input, weight, bias, precision);
    }
    if !precision.is_native(&input) {
        return precision.product(input, weight.transpose()) + bias;
    }
    let wanted = [input.is_tracked(), weight.is_tracked()];
    differentiable([input, weight, bias], |[input, weight, bias]| {
        let layer = cpu::Linear::new(input, weight);
        (layer.forward(bias), move |gradient| layer.backward(gradient, wanted))
    })
}

/// Adds `bias`, which is `[1, columns]`, to each row. Its gradient is a sum of columns.
pub fn add_bias(input: Matrix, bias: Matrix) -> Matrix {
    #[cfg(feature = "gpu")]
    if Path::of(&input) == Path::Gpu {
        return gpu::add_bias(input, bias);
    }
    input + bias
}
