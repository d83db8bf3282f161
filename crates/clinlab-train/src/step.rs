//! One training step: forward and backward, reduce, clip, update.

use std::ops::Add;

use clinlab_kernels::{Gradient, Matrix, reserved_mib, to_values};
use clinlab_nn::{ParameterKind, Pass, Weights};
use clinlab_runs::{Observer, Random, random};
use clinlab_spec::Result;

use crate::{
    Objective, Optimizer, OptimizerStep, StepExamples, TrainConfig,
    batches::limited_batches,
    clipping::{clip_factor, clip_separately},
    state::TrainState,
};

/// What one step measured.
pub struct StepOutput {
    pub loss: f64,
    pub gradient_norm: f64,
}

/// The gradient of each parameter that is trainable and took part.
type Gradients = Vec<Option<Gradient>>;

/// Takes steps on one objective.
pub struct Stepper<'a> {
    pub objective: &'a dyn Objective,
    pub optimizer: &'a dyn Optimizer,
    pub config: &'a TrainConfig,
    pub seed: u64,
    /// The number of examples that are computed at once.
    pub batch_size: usize,
    /// The number of tokens in each example.
    pub lengths: &'a [usize],
}

impl Stepper<'_> {
    /// Whether an example's loss depends on the others in its batch, so that a step cannot be divided.
    pub fn needs_whole_steps(&self, weights: &Weights) -> bool {
        self.objective.sees_padding()
            || weights.all().iter().any(|weight| weight.info.kind == ParameterKind::RunningStatistic)
    }

    /// Takes one step on `examples`. Nothing is read from a GPU until the step ends, so a step that turns out not to be
    /// finite has spoilt the weights. A stop between two batches leaves the weights as they were.
    pub fn step(
        &self,
        state: &mut TrainState,
        examples: &[usize],
        step: &OptimizerStep,
        observer: &dyn Observer,
    ) -> Result<StepOutput> {
        let batches = if self.needs_whole_steps(&state.weights) {
            vec![examples]
        } else {
            limited_batches(examples, self.batch_size, self.config.batch_tokens, |example| {
                self.lengths[example]
            })
        };
        let step_examples = StepExamples::new(examples);
        let mut gradients = vec![None; state.weights.all().len()];
        let mut losses = Vec::new();
        for (index, batch) in batches.into_iter().enumerate() {
            observer.check_interrupted()?;
            let dropout = random(self.seed, &format!("dropout {index}"), step.number);
            let (loss, batch_gradients) =
                self.forward_backward(&mut state.weights, batch, &step_examples, dropout);
            reduce_gradients(&mut gradients, batch_gradients);
            losses.push(loss);
            state.peak_device_mib = state.peak_device_mib.max(reserved_mib(state.weights.device()));
        }
        let norm = Gradient::norm(gradients.iter().flatten()).unwrap_or_else(|| losses[0].zeros_like());
        self.clip(&mut gradients, &norm, &state.weights);
        state.weights.apply_gradients(gradients, &mut state.optimizer_state, |parameters| {
            self.optimizer.step(parameters, step)
        });

        let values = to_values(&Matrix::cat([vec![norm], losses].concat(), 0));
        Ok(StepOutput {
            gradient_norm: values[0].into(),
            loss: values[1..].iter().copied().map(f64::from).sum(),
        })
    }

    /// The loss of one batch, and its gradients.
    fn forward_backward(
        &self,
        weights: &mut Weights,
        batch: &[usize],
        step_examples: &StepExamples,
        dropout: Random,
    ) -> (Matrix, Gradients) {
        let pass = Pass::training(weights, dropout)
            .with_precision(self.config.precision.into())
            .with_recomputation(self.config.recompute_activations);
        let loss = self.objective.loss(&pass, batch, step_examples);
        pass.update_statistics(weights);
        (loss.clone().without_autodiff(), pass.gradients(loss))
    }

    /// `norm` is that of all `gradients` together.
    fn clip(&self, gradients: &mut Gradients, norm: &Matrix, weights: &Weights) {
        let Some(max_norm) = self.config.clip_norm else { return };
        let factor = clip_factor(norm.clone(), max_norm);
        for (slot, weight) in gradients.iter_mut().zip(weights.all()) {
            let Some(gradient) = slot.take() else { continue };
            *slot = Some(if self.config.clip_separately {
                clip_separately(gradient, weight.info.fused_parts, max_norm)
            } else {
                gradient.times(factor.clone())
            });
        }
    }
}

/// Adds one batch's gradients to those of the step.
fn reduce_gradients(sums: &mut Gradients, batch: Gradients) {
    for (sum, gradient) in sums.iter_mut().zip(batch) {
        *sum = sum.take().into_iter().chain(gradient).reduce(Gradient::add);
    }
}
