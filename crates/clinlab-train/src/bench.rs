//! Times the real training step on random examples.

use std::time::{Duration, Instant};

use burn::tensor::Device;
use clinlab_kernels::{KernelTime, profile};
use clinlab_models::Weights;
use clinlab_runs::{Observer, Silent};
use clinlab_spec::{Error, Result, Spec};

use crate::{Objective, Trainer, Validation, gradient::TrainState};

/// The size of one batch.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// The number of notes.
    pub batch: usize,
    /// The length of the longest.
    pub tokens: usize,
    /// Whether the others are shorter.
    pub is_ragged: bool,
    /// The number of labels, unless it is a generator's.
    pub labels: usize,
    /// The number of tokens that it has vectors for.
    pub vocabulary: usize,
}

/// What to measure, after one step to warm up.
#[derive(Clone, Copy)]
pub struct Measurement {
    /// The number of steps to time.
    pub steps: u64,
    /// Whether one more step is taken, to time each GPU kernel.
    pub profiles: bool,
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
    /// The GPU kernels of one step, if they were profiled.
    pub kernels: Vec<KernelTime>,
}

impl Workload {
    /// The length of each note. Ragged ones fall evenly from the longest towards half of that.
    pub fn lengths(self) -> Vec<usize> {
        let shortening =
            |note: usize| if self.is_ragged { note * (self.tokens - 1) / (2 * self.batch) } else { 0 };
        (0..self.batch).map(|note| self.tokens - shortening(note)).collect()
    }

    /// Times training steps of the multilabel model or the generator in `spec`.
    pub fn time(self, spec: Spec, measurement: Measurement, device: &Device) -> Result<Timing> {
        let time = if spec.sets("decoder") { Self::time_generator } else { Self::time_classifier };
        time(self, spec, measurement, device)
    }
}

pub(crate) fn no_validation(_: &Weights, _: &dyn Observer) -> Result<Validation> {
    Err(Error::failure("random examples have no validation split"))
}

impl Trainer {
    /// Each step is on all of the objective's examples.
    pub(crate) fn time(
        &self,
        objective: &dyn Objective,
        weights: Weights,
        measurement: Measurement,
    ) -> Result<Timing> {
        let mut state = TrainState::new(self, weights, 0);
        let examples: Vec<usize> = (0..objective.lengths().len()).collect();
        let mut time_step = |step: u64| {
            let started = Instant::now();
            if !state.step(objective, &examples, examples.len(), step, 1e-3, &Silent)?.is_finite() {
                return Err(Error::failure(format!("the loss of step {step} is not finite")));
            }
            Ok(started.elapsed())
        };
        time_step(1)?;
        let steps = (2..measurement.steps + 2).map(&mut time_step).collect::<Result<_>>()?;
        let mut kernels = Vec::new();
        if measurement.profiles {
            let outcome;
            (outcome, kernels) = profile(|| time_step(measurement.steps + 2));
            outcome?;
        }
        Ok(Timing {
            steps,
            parameters: state.weights.trainable_count(),
            peak_device_mib: state.peak_device_mib,
            kernels,
        })
    }
}
