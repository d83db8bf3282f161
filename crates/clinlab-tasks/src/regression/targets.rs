//! The numbers to predict, and the scale on which a model learns them.

use clinlab_data::Example;
use clinlab_runs::Stored;
use clinlab_spec::Result;
use serde::{Deserialize, Serialize};

/// The target of `example`.
pub fn target(example: &Example) -> f64 {
    example.number.expect("the examples were read with the task's schema")
}

/// `target_scale.json`: the mean and the standard deviation of the training targets. A model learns standardized
/// targets, so that the same learning rate suits any unit.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TargetScale {
    pub mean: f64,
    pub standard_deviation: f64,
}

impl Stored for TargetScale {
    const FORMAT: u32 = 1;
}

impl TargetScale {
    pub const FILE: &str = "target_scale.json";

    /// The scale of the training split, which must not be empty.
    pub fn fit(train: &[Example]) -> Result<Self> {
        let targets = || train.iter().map(target);
        let mean = targets().sum::<f64>() / train.len() as f64;
        let variance = targets().map(|target| (target - mean).powi(2)).sum::<f64>() / train.len() as f64;
        if variance == 0.0 || targets().all(|other| other == target(&train[0])) {
            let cause = "every training note has the same number as this one";
            return Err(train[0]
                .place
                .error(cause, "give the task something to predict, or check the column"));
        }
        Ok(Self { mean, standard_deviation: variance.sqrt() })
    }

    /// The output that a model should give for `example`.
    pub fn standardize(self, example: &Example) -> f64 {
        (target(example) - self.mean) / self.standard_deviation
    }

    /// A model's output in the targets' own unit.
    pub fn restore(self, output: f64) -> f64 {
        self.mean + output * self.standard_deviation
    }
}
