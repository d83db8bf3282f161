//! Activation functions, which burn's CPU back end would compute one value at a time.

mod cpu;
#[cfg(feature = "gpu")]
mod gpu;

use std::f32::consts::FRAC_1_SQRT_2;

use crate::{Matrix, function::differentiable, path::Path};

/// The hyperbolic tangent.
pub fn tanh(input: Matrix) -> Matrix {
    match Path::of(&input) {
        Path::Cpu => differentiable([input], |[input]| {
            let output = cpu::tanh(input);
            (output.clone(), move |gradient| [cpu::tanh_backward(output, gradient)])
        }),
        #[cfg(feature = "gpu")]
        Path::Gpu => gpu::tanh(input),
        Path::Plain => input.tanh(),
    }
}

/// `x · Φ(x)`, with the exact normal distribution.
pub fn gelu(input: Matrix) -> Matrix {
    match Path::of(&input) {
        Path::Cpu => differentiable([input], |[input]| {
            (cpu::gelu(input.clone()), move |gradient| [cpu::gelu_backward(input, gradient)])
        }),
        #[cfg(feature = "gpu")]
        Path::Gpu => gpu::gelu(input),
        // On a GPU, burn differentiates its exact GELU as if it were the approximation by tanh.
        Path::Plain => input.clone() * ((input * FRAC_1_SQRT_2).erf() + 1.0) * 0.5,
    }
}
