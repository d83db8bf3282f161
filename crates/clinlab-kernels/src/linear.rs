//! A dense layer's product and bias as one operation.

use crate::{Matrix, Precision, cpu, function::differentiable};

/// `input · weightᵀ + bias`, with `bias` as `[1, outputs]`.
pub fn linear(input: Matrix, weight: Matrix, bias: Matrix, precision: Precision) -> Matrix {
    #[cfg(feature = "gpu")]
    if crate::path::Path::of(&input) == crate::path::Path::Gpu {
        return crate::gpu::linear(input, weight, bias, precision);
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
