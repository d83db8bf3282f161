//! Times the real training step on random examples.

use std::time::{Duration, Instant};

use burn::tensor::Device;
use clinlab_models::Weights;
use clinlab_runs::{Observer, Silent};
use clinlab_spec::{Error, Result, Spec};

use crate::{GradientLoop, Objective, Validation, gradient::Descent};

/// The size of one batch.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// The number of notes.
    pub batch: usize,
    /// The length of each.
    pub tokens: usize,
    /// The number of labels, unless it is a generator's.
    pub labels: usize,
    /// The number of tokens that it has vectors for.
    pub vocabulary: usize,
}

/// What a workload took.
#[non_exhaustive]
pub struct Timing {
    /// The time of each step.
    pub steps: Vec<Duration>,
    /// The number of values that each changed.
    pub parameters: usize,
    /// The most memory that a GPU held.
    pub peak_device_mib: Option<u64>,
}

impl Workload {
    /// Times `steps` training steps of the multilabel model or the generator in `spec`, after one to
    /// warm up.
    pub fn time(self, spec: Spec, steps: u64, device: &Device) -> Result<Timing> {
        let time = if spec.sets("decoder") { Self::time_generator } else { Self::time_classifier };
        time(self, spec, steps, device)
    }
}

pub(crate) fn no_validation(_: &Weights, _: &dyn Observer) -> Result<Validation> {
    Err(Error::failure("random examples have no validation split"))
}

impl GradientLoop {
    /// Each step is on all of the objective's examples.
    pub(crate) fn time(&self, objective: &dyn Objective, weights: Weights, steps: u64) -> Result<Timing> {
        let mut descent = Descent::new(self, weights, 0);
        let examples: Vec<usize> = (0..objective.lengths().len()).collect();
        let mut times = Vec::new();
        for step in 1..=steps + 1 {
            let started = Instant::now();
            if !descent.step(objective, &examples, examples.len(), step, 1e-3, &Silent)?.is_finite() {
                return Err(Error::failure(format!("the loss of step {step} is not finite")));
            }
            times.push(started.elapsed());
        }
        Ok(Timing {
            steps: times.split_off(1),
            parameters: descent.weights.trainable_count(),
            peak_device_mib: descent.peak_device_mib,
        })
    }
}
