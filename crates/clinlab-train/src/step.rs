//! One training step: forward and backward, reduce, clip, update.

use clinlab_kernels::{Gradient, Matrix, matrix, reserved_mib, to_values};
use clinlab_nn::{ParameterKind, Pass, Weights};
use clinlab_ranks::ProcessGroup;
use clinlab_runs::{Observer, Random, random};
use clinlab_spec::Result;
use rand::Rng;

use crate::{
    Objective, Optimizer, OptimizerStep, StepExamples, TrainConfig,
    batches::limited_batches,
    clipping::{clip_factor, clip_separately},
    reduce::{GradientSum, Gradients},
    state::TrainState,
};

/// What one step measured.
pub struct StepOutput {
    pub loss: f64,
    pub gradient_norm: f64,
}

/// Takes steps on one objective.
pub struct Stepper<'a> {
    pub objective: &'a dyn Objective,
    pub optimizer: &'a dyn Optimizer,
    pub config: &'a TrainConfig,
    pub seed: u64,
    /// The number of examples that are computed at once.
    pub batch_size: usize,
}

impl Stepper<'_> {
    /// Whether an example's loss depends on the others in its batch, so that a step cannot be divided.
    pub fn needs_whole_steps(&self, weights: &Weights) -> bool {
        self.objective.sees_padding()
            || weights.all().iter().any(|weight| weight.info.kind == ParameterKind::RunningStatistic)
    }

    /// Takes one step on `examples`. Nothing is read from a GPU until the step ends, so a step that turns out not to be
    /// finite has spoilt the weights. A stop between two batches leaves the weights as they were.
    ///
    /// Ranks take the batches in turn, and each then makes the same update.
    pub fn step(
        &self,
        state: &mut TrainState,
        examples: &[usize],
        step: &OptimizerStep,
        observer: &dyn Observer,
    ) -> Result<StepOutput> {
        let (batches, group) = if self.needs_whole_steps(&state.weights) {
            (vec![examples], None)
        } else {
            let length = |example| self.objective.length(example);
            (
                limited_batches(examples, self.batch_size, self.config.batch_tokens, length),
                ProcessGroup::current(),
            )
        };
        let (rank, ranks) = group.map_or((0, 1), |group| (group.rank(), group.size()));
        let dropout = |batch: usize| random(self.seed, &format!("dropout {batch}"), step.number);
        let (mut sum, mut losses) = (GradientSum::new(&state.weights, group), Vec::new());
        for index in (0..batches.len()).step_by(ranks).map(|first| first + rank) {
            observer.check_interrupted()?;
            let step_examples = StepExamples::new(examples, dropout(0).random(), index == 0);
            let own = batches.get(index);
            let (loss, gradients) = own
                .map(|batch| self.forward_backward(&mut state.weights, batch, &step_examples, dropout(index)))
                .unzip();
            sum.add_batches(gradients, &state.weights)?;
            losses.extend(loss);
            state.peak_device_mib = state.peak_device_mib.max(reserved_mib(state.weights.device()));
        }
        if let Some(group) = group {
            let by_rank = group.all_gather(&Vec::from_iter(losses.iter().flat_map(to_values)))?;
            let all = (0..batches.len()).map(|index| by_rank[index % ranks][index / ranks]).collect();
            losses = vec![matrix(all, [batches.len(), 1], state.weights.device())];
        }
        let mut gradients = sum.finish(&state.weights)?;

        let norm = Gradient::norm(gradients.iter().flatten())
            .unwrap_or_else(|| matrix(vec![0.0], [1, 1], state.weights.device()));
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
