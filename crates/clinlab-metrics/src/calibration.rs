//! Whether a probability comes true as often as it says.

use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{BINARY, Formula, Metric, Predictions, Statistics, Target, curve::outcomes, metric};

metric! {
    /// The Brier score: the mean squared difference between the predicted probability and the outcome. Lower is better.
    Brier = "brier", BINARY, AllScores,
    statistics = |predictions| predictions.are_probabilities().then(|| {
        Statistics::mean(predictions.pairs().map(|(score, positive)| Some((score - f64::from(positive)).powi(2))))
    }),
    higher_is_better = false
}

metric! {
    /// The slope of a logistic regression of the outcome on the predicted logit. It is ideally 1, and is lower if the
    /// predicted probabilities are too extreme.
    CalibrationSlope = "calibration_slope", BINARY, AllScores,
    statistics = |predictions| outcomes(predictions, Formula::CalibrationSlope).filter(|_| predictions.are_probabilities())
}

metric! {
    /// Calibration in the large. It is the intercept of a logistic regression of the outcome on the predicted logit,
    /// with the slope fixed at 1. It is ideally 0, and is lower if the predicted probabilities are too high.
    CalibrationIntercept = "calibration_intercept", BINARY, AllScores,
    statistics = |predictions| outcomes(predictions, Formula::CalibrationIntercept).filter(|_| predictions.are_probabilities())
}

/// The best value of the metric with this name, if that is neither the highest nor the lowest.
pub fn ideal_value(metric: &str) -> Option<f64> {
    match metric {
        CalibrationSlope::NAME => Some(1.0),
        CalibrationIntercept::NAME => Some(0.0),
        _ => None,
    }
}

const USUAL_BINS: usize = 10;

/// The expected calibration error. Predictions are put in bins of equal width. The gap in each bin between the mean
/// predicted probability and the fraction of positives is averaged, weighted by the bins' sizes. Lower is better.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Ece {
    /// The number of bins. With a number other than 10, the metric's name includes it, as in ece_15.
    #[serde(default = "usual_bins")]
    #[schemars(range(min = 1, max = 10_000))]
    bins: usize,
}

fn usual_bins() -> usize {
    USUAL_BINS
}

impl Component for Ece {
    const NAME: &'static str = "ece";
}

impl Metric for Ece {
    fn name(&self) -> String {
        if self.bins == USUAL_BINS { Self::NAME.into() } else { format!("{}_{}", Self::NAME, self.bins) }
    }

    fn targets(&self) -> &'static [Target] {
        BINARY
    }

    fn higher_is_better(&self) -> bool {
        false
    }

    fn statistics(&self, predictions: &Predictions) -> Option<Statistics> {
        outcomes(predictions, Formula::Ece(self.bins)).filter(|_| predictions.are_probabilities())
    }
}
