//! Joins a hand-written backward pass to burn's autodiff graph.

use std::fmt;

use burn::backend::{Backend, DispatchKindConversion, DispatchTensor, Flex};
use burn_autodiff::{
    Autodiff,
    checkpoint::{base::Checkpointer, strategy::NoCheckpointing},
    grads::Gradients,
    ops::{Backward, Ops},
};

use crate::Matrix;

/// Runs `forward` on untracked copies of `inputs`. It returns the output, and a closure from the
/// output's gradient to those of the inputs.
pub(crate) fn differentiable<const N: usize, Pullback>(
    inputs: [Matrix; N],
    forward: impl FnOnce([Matrix; N]) -> (Matrix, Pullback),
) -> Matrix
where
    Pullback: FnOnce(Matrix) -> [Matrix; N] + Send + 'static,
{
    if !inputs.iter().any(Matrix::is_tracked) {
        return forward(inputs.map(Matrix::without_autodiff)).0;
    }
    #[cfg(feature = "gpu")]
    if !crate::cpu::holds(&inputs[0]) {
        return record::<burn_cubecl::Cube, N, _>(inputs, forward);
    }
    record::<Flex, N, _>(inputs, forward)
}

fn record<B: Backend, const N: usize, Pullback>(
    inputs: [Matrix; N],
    forward: impl FnOnce([Matrix; N]) -> (Matrix, Pullback),
) -> Matrix
where
    Pullback: FnOnce(Matrix) -> [Matrix; N] + Send + 'static,
    DispatchTensor: DispatchKindConversion<B> + DispatchKindConversion<Autodiff<B>>,
{
    let tracked = inputs.map(|input| input.autodiff().try_into_primitive::<Autodiff<B>>().expect(ONE_DEVICE));
    let nodes = tracked.each_ref().map(|input| input.node());
    let (output, pullback) =
        forward(tracked.map(|input| Matrix::from_primitive::<B>(input.into_primitive())));
    let output = <Step<Pullback> as Backward<B, N>>::prepare::<NoCheckpointing>(Step(pullback), nodes)
        .compute_bound()
        .stateless(output.try_into_primitive::<B>().expect(ONE_DEVICE));
    Matrix::from_primitive::<Autodiff<B>>(output)
}

const ONE_DEVICE: &str = "the operands of an operation share a device";

struct Step<Pullback>(Pullback);

impl<Pullback> fmt::Debug for Step<Pullback> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("fused operation")
    }
}

impl<B: Backend, const N: usize, Pullback> Backward<B, N> for Step<Pullback>
where
    Pullback: FnOnce(Matrix) -> [Matrix; N] + Send + 'static,
    DispatchTensor: DispatchKindConversion<B>,
{
    type State = ();

    fn backward(self, ops: Ops<(), N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let upstream = Matrix::from_primitive::<B>(gradients.consume::<B>(&ops.node));
        for (parent, gradient) in ops.parents.into_iter().zip(self.0(upstream)) {
            if let Some(parent) = parent {
                gradients.register::<B>(parent.id, gradient.try_into_primitive::<B>().expect(ONE_DEVICE));
            }
        }
    }
}
