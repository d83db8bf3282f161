//! Joins a hand-written backward pass to burn's autodiff graph.

use std::fmt;

use burn::{
    backend::{Backend, DispatchKindConversion, DispatchTensor, Flex},
    tensor::Tensor,
};
use burn_autodiff::{
    Autodiff,
    checkpoint::{base::Checkpointer, strategy::NoCheckpointing},
    grads::Gradients,
    ops::{Backward, Ops},
};

#[cfg(feature = "gpu")]
use crate::path::is_on_cpu;

/// Runs `forward` on untracked copies of `inputs`. It returns the output, and a closure from the
/// output's gradient to those of the inputs. That of an untracked input may be `None`.
pub(crate) fn differentiable<const N: usize, const D: usize, Pullback, G>(
    inputs: [Tensor<D>; N],
    forward: impl FnOnce([Tensor<D>; N]) -> (Tensor<D>, Pullback),
) -> Tensor<D>
where
    Pullback: FnOnce(Tensor<D>) -> [G; N] + Send + 'static,
    G: Into<Option<Tensor<D>>>,
{
    if !inputs.iter().any(Tensor::<D>::is_tracked) {
        return forward(inputs.map(Tensor::<D>::without_autodiff)).0;
    }
    let forward = |inputs| {
        let (output, pullback) = forward(inputs);
        (output, move |gradient| pullback(gradient).map(G::into))
    };
    #[cfg(feature = "gpu")]
    if !is_on_cpu(&inputs[0]) {
        return record::<burn_cubecl::Cube, N, D, _>(inputs, forward);
    }
    record::<Flex, N, D, _>(inputs, forward)
}

fn record<B: Backend, const N: usize, const D: usize, Pullback>(
    inputs: [Tensor<D>; N],
    forward: impl FnOnce([Tensor<D>; N]) -> (Tensor<D>, Pullback),
) -> Tensor<D>
where
    Pullback: FnOnce(Tensor<D>) -> [Option<Tensor<D>>; N] + Send + 'static,
    DispatchTensor: DispatchKindConversion<B> + DispatchKindConversion<Autodiff<B>>,
{
    let tracked = inputs.map(|input| input.autodiff().try_into_primitive::<Autodiff<B>>().expect(ONE_DEVICE));
    let nodes = tracked.each_ref().map(|input| input.node());
    let (output, pullback) =
        forward(tracked.map(|input| Tensor::<D>::from_primitive::<B>(input.into_primitive())));
    let output = <BackwardStep<D, Pullback> as Backward<B, N>>::prepare::<NoCheckpointing>(
        BackwardStep(pullback),
        nodes,
    )
    .compute_bound()
    .stateless(output.try_into_primitive::<B>().expect(ONE_DEVICE));
    Tensor::<D>::from_primitive::<Autodiff<B>>(output)
}

const ONE_DEVICE: &str = "the operands of an operation share a device";

struct BackwardStep<const D: usize, Pullback>(Pullback);

impl<const D: usize, Pullback> fmt::Debug for BackwardStep<D, Pullback> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("fused operation")
    }
}

impl<B: Backend, const N: usize, const D: usize, Pullback> Backward<B, N> for BackwardStep<D, Pullback>
where
    Pullback: FnOnce(Tensor<D>) -> [Option<Tensor<D>>; N] + Send + 'static,
    DispatchTensor: DispatchKindConversion<B>,
{
    type State = ();

    fn backward(self, ops: Ops<(), N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let upstream = Tensor::<D>::from_primitive::<B>(gradients.consume::<B>(&ops.node));
        for (parent, gradient) in ops.parents.into_iter().zip(self.0(upstream)) {
            if let Some(parent) = parent {
                let gradient = gradient.expect("a tracked input has a gradient");
                gradients.register::<B>(parent.id, gradient.try_into_primitive::<B>().expect(ONE_DEVICE));
            }
        }
    }
}
