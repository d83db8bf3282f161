//! Layer normalization.

mod cpu;
#[cfg(feature = "gpu")]
mod gpu;

use crate::{Matrix, function::differentiable, path::Path};

/// Standardises each row, with `epsilon` inside the root, and applies `gain` and `bias`, both `[1, width]`.
pub fn layer_norm(input: Matrix, gain: Matrix, bias: Matrix, epsilon: f32) -> Matrix {
    match Path::of(&input) {
        Path::Cpu => differentiable([input, gain, bias], |[input, gain, bias]| {
            let norm = cpu::LayerNorm::new(input, gain, epsilon);
            (norm.forward(bias), move |gradient| norm.backward(gradient))
        }),
        #[cfg(feature = "gpu")]
        Path::Gpu => gpu::layer_norm(input, gain, bias, epsilon),
        Path::Plain => layer_norm_unfused(input, gain, bias, epsilon),
    }
}

/// [`layer_norm`] from burn's own operations.
pub fn layer_norm_unfused(input: Matrix, gain: Matrix, bias: Matrix, epsilon: f32) -> Matrix {
    let centred = input.clone() - input.mean_dim(1);
    let deviation = (centred.clone().square().mean_dim(1) + epsilon).sqrt();
    centred / deviation * gain + bias
}
