//! Times the real training step.

use std::time::{Duration, Instant};

use clinlab_kernels::{KernelTime, profile};
use clinlab_nn::Weights;
use clinlab_runs::Silent;
use clinlab_spec::{Error, Result};

use crate::{Objective, OptimizerStep, Trainer, state::TrainState, step::Stepper};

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

impl Trainer {
    /// Times steps on all of the objective's examples at once.
    #[doc(hidden)]
    pub fn time(
        &self,
        objective: &dyn Objective,
        weights: Weights,
        measurement: Measurement,
    ) -> Result<Timing> {
        let mut state = TrainState::new(weights, self.optimizer.state_size());
        let examples: Vec<usize> = (0..objective.examples()).collect();
        let stepper = Stepper {
            objective,
            optimizer: &*self.optimizer,
            config: &self.config,
            seed: 0,
            batch_size: examples.len(),
        };
        let mut time_step = |number: u64| {
            let started = Instant::now();
            let output = stepper.step(
                &mut state,
                &examples,
                &OptimizerStep::new(number, &*self.optimizer, |_| 1e-3),
                &Silent,
            )?;
            if !output.loss.is_finite() || !output.gradient_norm.is_finite() {
                return Err(Error::failure(format!("the loss of step {number} is not finite")));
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
