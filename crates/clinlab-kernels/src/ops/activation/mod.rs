//! Activation functions, which burn's CPU back end would compute one value at a time.

mod cpu;
#[cfg(feature = "gpu")]
mod gpu;

use std::f32::consts::FRAC_1_SQRT_2;

use crate::{Activation, Matrix, function::differentiable, path::Path, saved::load};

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
pub fn gelu(input: impl Into<Activation>) -> Matrix {
    let input = input.into();
    match Path::of(&input.value) {
        Path::Cpu => from_saved_input(input, cpu::gelu, cpu::gelu_backward),
        #[cfg(feature = "gpu")]
        Path::Gpu => from_saved_input(input, gpu::gelu, gpu::gelu_backward),
        // On a GPU, burn differentiates its exact GELU as if it were the approximation by tanh.
        Path::Plain => input.value.clone() * ((input.value * FRAC_1_SQRT_2).erf() + 1.0) * 0.5,
    }
}

/// The GELU of each row's first half, times its second half (Shazeer 2020).
pub fn geglu(input: impl Into<Activation>) -> Matrix {
    let input = input.into();
    match Path::of(&input.value) {
        Path::Cpu => from_saved_input(input, cpu::geglu, cpu::geglu_backward),
        #[cfg(feature = "gpu")]
        Path::Gpu => from_saved_input(input, gpu::geglu, gpu::geglu_backward),
        Path::Plain => {
            let width = input.value.dims()[1] / 2;
            gelu(input.value.clone().narrow(1, 0, width)) * input.value.narrow(1, width, width)
        }
    }
}

/// `backward` takes the input and the output's gradient.
fn from_saved_input(
    input: Activation,
    forward: fn(Matrix) -> Matrix,
    backward: fn(Matrix, Matrix) -> Matrix,
) -> Matrix {
    let saved = input.save_if(input.value.is_tracked());
    differentiable([input.value], |[input]| {
        (forward(input), move |gradient| [backward(load(saved), gradient)])
    })
}
