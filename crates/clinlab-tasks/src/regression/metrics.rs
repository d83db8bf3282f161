//! The metrics of predicted numbers, as scikit-learn and SciPy compute them.

use clinlab_data::Example;
use clinlab_metrics::{Formula, Statistics};
use clinlab_runs::{MonitoredMetric, Scores};
use clinlab_spec::{Catalog, Component, Kind, register};
use schemars::JsonSchema;
use serde::Deserialize;

use super::targets::target;

/// The metrics that are reported if `eval.metrics` is unset.
pub const DEFAULT_METRICS: [&str; 5] = ["mae", "rmse", "r2", "pearson", "spearman"];

/// The components that `eval.metrics` and `train.select_by` can choose in regression.
pub trait RegressionMetric: Send + Sync {
    /// The metric's name and direction.
    fn monitored(&self) -> MonitoredMetric;

    /// What each example adds to the metric, given its prediction and its target.
    fn statistics(&self, predictions: &[f64], examples: &[Example]) -> Statistics;
}

impl Kind for dyn RegressionMetric {
    const NAME: &'static str = "metric";
}

/// Declares a metric by the formula that sums up its examples, and the two numbers that each example gives that.
macro_rules! regression_metric {
    ($(#[$doc:meta])* $type:ident = $name:literal, $direction:ident, $formula:ident, $row:expr) => {
        $(#[$doc])*
        #[derive(Deserialize, JsonSchema)]
        pub struct $type {}

        impl Component for $type {
            const NAME: &'static str = $name;
        }

        impl RegressionMetric for $type {
            fn monitored(&self) -> MonitoredMetric {
                MonitoredMetric::$direction($name)
            }

            fn statistics(&self, predictions: &[f64], examples: &[Example]) -> Statistics {
                let row: fn(f64, f64) -> [f64; 2] = $row;
                let rows = predictions.iter().zip(examples).map(|(&value, example)| row(value, target(example)));
                Statistics::new(Formula::$formula, rows)
            }
        }
    };
}

regression_metric! {
    /// The mean absolute error of a regression, in the target's unit. Lower is better.
    Mae = "mae", lower_is_better, Mean, |value, target| [(value - target).abs(), 1.0]
}

regression_metric! {
    /// The root of the mean squared error of a regression, in the target's unit. Lower is better.
    Rmse = "rmse", lower_is_better, RootMean, |value, target| [(value - target).powi(2), 1.0]
}

regression_metric! {
    /// The coefficient of determination of a regression. It is 1 for exact predictions, 0 for always predicting the
    /// evaluated set's mean, and negative for anything worse. It is undefined if the targets are constant.
    R2 = "r2", higher_is_better, RSquared, |value, target| [value, target]
}

regression_metric! {
    /// Pearson's correlation between a regression's predictions and targets. It is undefined if either is constant.
    Pearson = "pearson", higher_is_better, Pearson, |value, target| [value, target]
}

regression_metric! {
    /// Spearman's correlation between a regression's predictions and targets. Tied values share their mean rank.
    Spearman = "spearman", higher_is_better, Spearman, |value, target| [value, target]
}

pub fn register(catalog: &mut Catalog) {
    register!(catalog, dyn RegressionMetric: Mae, Rmse, R2, Pearson, Spearman);
}

/// The value of each of `metrics`, by its name.
pub fn measure<'a>(
    metrics: impl IntoIterator<Item = &'a Box<dyn RegressionMetric>>,
    predictions: &[f64],
    examples: &[Example],
) -> Scores {
    let mut scores = Scores::new();
    for metric in metrics {
        scores.insert(metric.monitored().metric, metric.statistics(predictions, examples).value().into());
    }
    scores
}
