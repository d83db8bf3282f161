//! Layer normalization.

mod cpu;
#[cfg(feature = "gpu")]
mod gpu;

use crate::{Activation, Matrix, function::differentiable, path::Path};

/// Standardises each row, with `epsilon` inside the root, and applies `gain` and `bias`, both `[1, width]`.
pub fn layer_norm(input: impl Into<Activation>, gain: Matrix, bias: Matrix, epsilon: f32) -> Matrix {
    let input = input.into();
    let (forward, backward): (Pass<Matrix>, Pass<[Matrix; 3]>) = match Path::of(&input.value) {
        Path::Cpu => (cpu::forward, cpu::backward),
        #[cfg(feature = "gpu")]
        Path::Gpu => (gpu::forward, gpu::backward),
        Path::Plain => return layer_norm_unfused(input.value, gain, bias, epsilon),
    };
    let saved = input.save();
    differentiable([input.value, gain, bias], |operands| {
        let gain = operands[1].clone();
        (forward(operands, epsilon), move |gradient| backward([saved.load(), gain, gradient], epsilon))
    })
}

/// Takes the input, the gain, and the bias or the output's gradient.
type Pass<Output> = fn([Matrix; 3], f32) -> Output;

/// [`layer_norm`] from burn's own operations.
pub fn layer_norm_unfused(input: Matrix, gain: Matrix, bias: Matrix, epsilon: f32) -> Matrix {
    let centred = input.clone() - input.mean_dim(1);
    let deviation = (centred.clone().square().mean_dim(1) + epsilon).sqrt();
    centred / deviation * gain + bias
}
