//! Whether a probability comes true as often as it says.

use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{BINARY, Metric, Predictions, Target, mean, metric};

/// Each score with its outcome as 1 or 0, if every score is a probability.
fn forecasts(predictions: &Predictions) -> Option<impl Iterator<Item = (f64, f64)>> {
    let are_probabilities = predictions.scores.iter().all(|score| (0.0..=1.0).contains(score));
    are_probabilities.then(|| predictions.pairs().map(|(score, positive)| (score, f64::from(positive))))
}

metric! {
    /// The Brier score: the mean squared difference between probability and outcome. Lower is better.
    Brier = "brier", BINARY, AllScores,
    |predictions| mean(forecasts(predictions)?.map(|(score, outcome)| (score - outcome).powi(2))),
    higher_is_better = false
}

const USUAL_BINS: usize = 10;

/// The expected calibration error: the gap between mean probability and share of positives in bins of equal
/// width, weighted by their sizes. Lower is better.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Ece {
    /// The number of bins. With any but 10, the metric is named like ece_15.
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

    fn measure(&self, predictions: &Predictions) -> Option<f64> {
        // A bin holds its upper edge, as in scikit-learn.
        let edges = Vec::from_iter((1..self.bins).map(|edge| edge as f64 * (1.0 / self.bins as f64)));
        let mut gaps = vec![0.0; self.bins];
        for (score, outcome) in forecasts(predictions)? {
            gaps[edges.partition_point(|&edge| edge < score)] += score - outcome;
        }
        let count = predictions.scores.len() as f64;
        (count > 0.0).then(|| gaps.iter().map(|gap| gap.abs()).sum::<f64>() / count)
    }
}
