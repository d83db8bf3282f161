//! A dense layer's product and bias as one operation.

use crate::{Matrix, cpu, function::differentiable};

/// `input · weightᵀ + bias`, with `bias` as `[1, outputs]`.
pub fn linear(input: Matrix, weight: Matrix, bias: Matrix) -> Matrix {
    if !cpu::holds(&input) {
        return input.matmul(weight.transpose()) + bias;
    }
    let wanted = [input.is_tracked(), weight.is_tracked()];
    differentiable([input, weight, bias], |[input, weight, bias]| {
        let layer = cpu::Linear::new(input, weight);
        (layer.forward(bias), move |gradient| layer.backward(gradient, wanted))
    })
}
