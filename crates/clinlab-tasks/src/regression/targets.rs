//! The numbers to predict, and the scale on which a model learns them.

use clinlab_data::Example;
use clinlab_models::Outputs;
use clinlab_runs::Stored;
use clinlab_spec::Result;
use serde::{Deserialize, Serialize};

/// Winsorizing clips this share of the targets at each end.
const CLIPPED_SHARE: f64 = 0.05;

/// The target of `example`.
pub fn target(example: &Example) -> f64 {
    example.number.expect("the examples were read with the task's schema")
}

/// Which mean and standard deviation the targets are standardized by.
#[derive(Clone, Copy, PartialEq)]
pub enum Scaling {
    /// Those of the training targets.
    Plain,
    /// Those of the winsorized training targets. One outlier could otherwise shrink all the others to nearly nothing.
    Winsorized,
}

/// `target_scale.json`. A model learns standardized targets, so that the same learning rate suits any unit.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TargetScale {
    /// The mean of the training targets, which the baseline predicts.
    pub mean: f64,
    /// The target for which a model's output is 0.
    pub center: f64,
    /// The change in the target for which a model's output changes by 1.
    pub spread: f64,
}

impl Stored for TargetScale {
    const FORMAT: u32 = 1;
}

/// The mean and the standard deviation, unless the `values` are all equal.
fn moments(values: &[f64]) -> Option<(f64, f64)> {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
    (variance > 0.0 && values.iter().any(|&value| value != values[0])).then(|| (mean, variance.sqrt()))
}

fn winsorize(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_by(f64::total_cmp);
    let clipped = (values.len() as f64 * CLIPPED_SHARE) as usize;
    let (low, high) = (values[clipped], values[values.len() - 1 - clipped]);
    values.iter().map(|value| value.clamp(low, high)).collect()
}

impl TargetScale {
    pub const FILE: &str = "target_scale.json";

    /// The scale of the training split, which must not be empty.
    pub fn fit(train: &[Example], scaling: Scaling) -> Result<Self> {
        let targets: Vec<f64> = train.iter().map(target).collect();
        let Some(plain) = moments(&targets) else {
            let cause = "every training note has the same target value as this one";
            return Err(train[0].place.error(
                cause,
                "give training notes with different targets, or check that the right column is read",
            ));
        };
        let (center, spread) = match scaling {
            Scaling::Plain => plain,
            Scaling::Winsorized => moments(&winsorize(targets)).unwrap_or(plain),
        };
        Ok(Self { mean: plain.0, center, spread })
    }

    /// The output that a model should give for `example`.
    pub fn standardize(self, example: &Example) -> f64 {
        (target(example) - self.center) / self.spread
    }

    /// The same scale, for an exported output layer.
    pub fn outputs(self) -> Outputs<'static> {
        Outputs::Number { center: self.center, spread: self.spread }
    }

    /// A model's output in the targets' own unit.
    pub fn restore(self, output: f64) -> f64 {
        self.center + output * self.spread
    }
}
