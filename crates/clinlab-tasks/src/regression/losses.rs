//! The components that `[loss]` can choose in regression. Each is taken on standardized targets.

use clinlab_kernels::Matrix;
use clinlab_spec::{Component, Kind};
use schemars::JsonSchema;
use serde::Deserialize;

use super::targets::{Scaling, TargetScale};

/// What training lowers.
pub trait RegressionLoss: Send + Sync {
    /// The loss of each of `errors`, which are a model's outputs minus their standardized targets.
    fn of_errors(&self, errors: Matrix, scale: TargetScale) -> Matrix;

    /// The metric that chooses the epoch if `train.select_by` is unset.
    fn default_metric(&self) -> &'static str {
        "mae"
    }

    /// How the targets are standardized.
    fn scaling(&self) -> Scaling {
        Scaling::Winsorized
    }
}

impl Kind for dyn RegressionLoss {
    const NAME: &'static str = "loss";
}

/// The mean squared error, for regression. With this loss, a model learns to predict the mean.
#[derive(Deserialize, JsonSchema)]
pub struct SquaredError {}

impl Component for SquaredError {
    const NAME: &'static str = "mse";
}

impl RegressionLoss for SquaredError {
    fn of_errors(&self, errors: Matrix, _: TargetScale) -> Matrix {
        errors.square()
    }

    fn default_metric(&self) -> &'static str {
        "rmse"
    }

    fn scaling(&self) -> Scaling {
        Scaling::Plain
    }
}

/// The mean absolute error, for regression. With this loss, a model learns to predict the median, and outliers count
/// for less than with `mse`.
#[derive(Deserialize, JsonSchema)]
pub struct AbsoluteError {}

impl Component for AbsoluteError {
    const NAME: &'static str = "mae";
}

impl RegressionLoss for AbsoluteError {
    fn of_errors(&self, errors: Matrix, _: TargetScale) -> Matrix {
        errors.abs()
    }
}

/// The Huber loss, for regression. It is half the squared error up to `delta`, and linear in the error beyond that.
#[derive(Deserialize, JsonSchema)]
pub struct Huber {
    /// The error at which the loss becomes linear, in the target's unit. Defaults to the standard deviation of the
    /// winsorized training targets.
    #[schemars(extend("exclusiveMinimum" = 0))]
    delta: Option<f64>,
}

impl Component for Huber {
    const NAME: &'static str = "huber";
    const SOURCE: &'static str = "Huber 1964, doi:10.1214/aoms/1177703732";
}

impl RegressionLoss for Huber {
    fn of_errors(&self, errors: Matrix, scale: TargetScale) -> Matrix {
        let delta = self.delta.map_or(1.0, |delta| delta / scale.spread).min(f32::MAX.into());
        let size = errors.abs();
        let within = size.clone().clamp_max(delta);
        within.clone().square() * 0.5 + (size - within) * delta
    }
}
