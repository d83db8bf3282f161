//! A dense layer's product and bias as one operation.

mod cpu;
#[cfg(feature = "gpu")]
mod gpu;

use crate::{Activation, Matrix, Precision, SavedActivation, function::differentiable, path::Path};

/// `input · weightᵀ + bias`, with any `bias` as `[1, outputs]`.
pub fn linear(
    input: impl Into<Activation>,
    weight: Matrix,
    bias: impl Into<Option<Matrix>>,
    precision: Precision,
) -> Matrix {
    let (input, bias) = (input.into(), bias.into());
    let (forward, backward): (Forward, Backward) = match Path::of(&weight) {
        #[cfg(feature = "gpu")]
        Path::Gpu => (gpu::forward, gpu::backward),
        Path::Cpu if precision != Precision::Bf16 => (cpu::forward, cpu::backward),
        _ => {
            let product = precision.product(input.value, weight.transpose());
            return bias.into_iter().fold(product, |product, bias| product + bias);
        }
    };
    let needs = Needs {
        weight: input.value.is_tracked().then(|| weight.clone().without_autodiff()),
        input: input.save_if(weight.is_tracked()),
        bias: bias.as_ref().is_some_and(Matrix::is_tracked),
    };
    match bias {
        Some(bias) => differentiable([input.value, weight, bias], |[input, weight, bias]| {
            (forward(input, weight, Some(bias), precision), move |gradient| {
                backward(needs, gradient, precision)
            })
        }),
        None => differentiable([input.value, weight], |[input, weight]| {
            (forward(input, weight, None, precision), move |gradient| {
                let [d_input, d_weight, _] = backward(needs, gradient, precision);
                [d_input, d_weight]
            })
        }),
    }
}

/// What the wanted gradients are computed from. A frozen layer does not keep its input.
struct Needs {
    /// For the input's gradient.
    weight: Option<Matrix>,
    /// For the weight's gradient.
    input: Option<SavedActivation>,
    /// Whether the bias's gradient is wanted.
    bias: bool,
}

type Forward = fn(Matrix, Matrix, Option<Matrix>, Precision) -> Matrix;
/// Gives the gradients of the input, the weight and the bias.
type Backward = fn(Needs, Matrix, Precision) -> [Option<Matrix>; 3];

/// Adds `bias`, which is `[1, columns]`, to each row. Its gradient is a sum of columns.
pub fn add_bias(input: Matrix, bias: Matrix) -> Matrix {
    #[cfg(feature = "gpu")]
    if Path::of(&input) == Path::Gpu {
        return gpu::add_bias(input, bias);
    }
    input + bias
}
