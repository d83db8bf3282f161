//! Metrics of each example's ranking of the labels. No result depends on the order of tied labels.

use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{MANY_LABELS, Metric, Need, Predictions, Statistics, Target, metric};

/// The number of true labels among the `k` best, as expected when ties are broken at random.
fn hits(scores: &[f64], truth: &[usize], k: usize) -> f64 {
    let known = truth.iter().filter_map(|&label| scores.get(label));
    known.fold(0.0, |hits, own| {
        let above = scores.iter().filter(|&score| score > own).count();
        let tied = scores.iter().filter(|&score| score == own).count();
        hits + k.saturating_sub(above).min(tied) as f64 / tied as f64
    })
}

/// The mean of `value` over the examples that have a true label.
fn mean_where_labelled(
    predictions: &Predictions,
    value: impl Fn(&[f64], &[usize]) -> f64,
) -> Option<Statistics> {
    let rows = predictions.rows();
    Some(Statistics::mean(
        rows.map(|(scores, truth)| (!truth.is_empty()).then(|| value(scores, truth) / truth.len() as f64)),
    ))
}

/// The share of each example's K best labels that are true. Write it as `p@5`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct PrecisionAt {
    /// How many labels to look at.
    #[schemars(range(min = 1))]
    k: usize,
}

impl Component for PrecisionAt {
    const NAME: &'static str = "p@K";
}

impl Metric for PrecisionAt {
    fn name(&self) -> String {
        format!("p@{}", self.k)
    }

    fn targets(&self) -> &'static [Target] {
        MANY_LABELS
    }

    fn need(&self) -> Need {
        Need::TopScores(self.k)
    }

    fn statistics(&self, predictions: &Predictions) -> Option<Statistics> {
        Some(Statistics::mean(
            predictions.rows().map(|(scores, truth)| Some(hits(scores, truth, self.k) / self.k as f64)),
        ))
    }
}

/// The share of each example's true labels that are among its K best. Write it as `r@5`. Examples
/// with no true label are left out.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct RecallAt {
    /// How many labels to look at.
    #[schemars(range(min = 1))]
    k: usize,
}

impl Component for RecallAt {
    const NAME: &'static str = "r@K";
}

impl Metric for RecallAt {
    fn name(&self) -> String {
        format!("r@{}", self.k)
    }

    fn targets(&self) -> &'static [Target] {
        MANY_LABELS
    }

    fn need(&self) -> Need {
        Need::TopScores(self.k)
    }

    fn statistics(&self, predictions: &Predictions) -> Option<Statistics> {
        mean_where_labelled(predictions, |scores, truth| hits(scores, truth, self.k))
    }
}

metric! {
    /// Precision at as many labels as the example truly has. Examples with none are left out.
    RPrecision = "r_precision", MANY_LABELS, ScoreForEachTruth,
    statistics = |predictions| mean_where_labelled(predictions, |scores, truth| hits(scores, truth, truth.len()))
}

metric! {
    /// Mean average precision of each example's ranking. Tied labels all take the lowest of their
    /// ranks, and examples with no true label are left out.
    MeanAveragePrecision = "map", MANY_LABELS, AllScores,
    statistics = |predictions| mean_where_labelled(predictions, |scores, truth| {
        let known = || truth.iter().filter_map(|&label| scores.get(label));
        known().fold(0.0, |sum, own| {
            let rank = scores.iter().filter(|&score| score >= own).count();
            sum + known().filter(|&score| score >= own).count() as f64 / rank as f64
        })
    })
}
