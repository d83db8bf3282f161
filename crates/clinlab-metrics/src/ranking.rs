//! Metrics of each example's ranking of the labels. Only `map@K` depends on the order of tied labels.

use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{MANY_LABELS, Metric, Need, Predictions, Statistics, Target, metric};

/// The scores of the true labels that have one.
fn scores_of<'a>(scores: &'a [f64], truth: &'a [usize]) -> impl Iterator<Item = &'a f64> {
    truth.iter().filter_map(|&label| scores.get(label)).filter(|&&score| score != f64::NEG_INFINITY)
}

/// The number of true labels among the `k` best, as expected when ties are broken at random.
fn hits(scores: &[f64], truth: &[usize], k: usize) -> f64 {
    if k == 0 {
        return 0.0;
    }
    // Only the ties at the last place need be counted: all above it are hits, and none below it is.
    let last = if k < scores.len() { kth_best(scores, k) } else { f64::NEG_INFINITY };
    scores_of(scores, truth).filter(|&&own| own >= last).fold(0.0, |hits, own| {
        if *own > last {
            return hits + 1.0;
        }
        let above = scores.iter().filter(|&score| score > own).count();
        let tied = scores.iter().filter(|&score| score == own).count();
        hits + k.saturating_sub(above).min(tied) as f64 / tied as f64
    })
}

/// The score in place `k`, counted from 1.
fn kth_best(scores: &[f64], k: usize) -> f64 {
    let (mut best, mut last) = (Vec::with_capacity(2 * k), f64::NEG_INFINITY);
    let keep_best = |best: &mut Vec<f64>| {
        let last = *best.select_nth_unstable_by(k - 1, |a, b| b.total_cmp(a)).1;
        best.truncate(k);
        last
    };
    for &score in scores {
        if score > last {
            best.push(score);
            if best.len() == 2 * k {
                last = keep_best(&mut best);
            }
        }
    }
    if best.len() < k { last } else { keep_best(&mut best) }
}

/// The mean of `value` over the examples that have a true label.
fn mean_where_labelled(
    predictions: &Predictions,
    value: impl Fn(&[f64], &[usize]) -> f64 + Sync,
) -> Option<Statistics> {
    Some(Statistics::mean(
        predictions
            .map_rows(|scores, truth| (!truth.is_empty()).then(|| value(scores, truth) / truth.len() as f64)),
    ))
}

/// Precision at K: the fraction of each example's top K labels that are true. Write it as `p@5`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct PrecisionAt {
    /// The number of top-ranked labels to consider.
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
            predictions.map_rows(|scores, truth| Some(hits(scores, truth, self.k) / self.k as f64)),
        ))
    }
}

/// Recall at K: the fraction of each example's true labels that are among its top K. Write it as `r@5`. Examples with
/// no true label are left out.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct RecallAt {
    /// The number of top-ranked labels to consider.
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
    /// R-precision: precision at K, where K is the example's number of true labels. Examples with no true label are
    /// left out.
    RPrecision = "r_precision", MANY_LABELS, ScoreForEachTruth,
    statistics = |predictions| mean_where_labelled(predictions, |scores, truth| hits(scores, truth, truth.len()))
}

/// Mean average precision of each example's ranking of the labels. Tied labels all take the worst of their ranks, and
/// examples with no true label are left out.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct MeanAveragePrecision {}

impl Component for MeanAveragePrecision {
    const NAME: &'static str = "map";
}

impl Metric for MeanAveragePrecision {
    fn name(&self) -> String {
        Self::NAME.into()
    }

    fn targets(&self) -> &'static [Target] {
        MANY_LABELS
    }

    fn counts_true_negatives(&self) -> bool {
        false
    }

    fn statistics(&self, predictions: &Predictions) -> Option<Statistics> {
        mean_where_labelled(predictions, |scores, truth| {
            scores_of(scores, truth).fold(0.0, |sum, own| {
                let rank = scores.iter().filter(|&score| score >= own).count();
                sum + scores_of(scores, truth).filter(|&score| score >= own).count() as f64 / rank as f64
            })
        })
    }
}

/// Mean average precision over each example's top K labels, as shared tasks compute it. Write it as `map@1000`. The
/// precisions at the true labels in the top K are summed, and divided by the example's total number of true labels.
/// Tied labels are ordered by name, and examples with no true label are left out.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct MeanAveragePrecisionAt {
    /// The number of top-ranked labels to consider.
    #[schemars(range(min = 1))]
    k: usize,
}

impl Component for MeanAveragePrecisionAt {
    const NAME: &'static str = "map@K";
}

impl Metric for MeanAveragePrecisionAt {
    fn name(&self) -> String {
        format!("map@{}", self.k)
    }

    fn targets(&self) -> &'static [Target] {
        MANY_LABELS
    }

    fn need(&self) -> Need {
        Need::Ranking
    }

    fn statistics(&self, predictions: &Predictions) -> Option<Statistics> {
        mean_where_labelled(predictions, |scores, truth| {
            let rank = |&label: &usize| {
                let own = scores.get(label).filter(|&&score| score != f64::NEG_INFINITY)?;
                let before = scores
                    .iter()
                    .enumerate()
                    .filter(|&(other, score)| score > own || (score == own && other < label));
                Some(before.count() + 1).filter(|&rank| rank <= self.k)
            };
            let mut ranks: Vec<usize> = truth.iter().filter_map(rank).collect();
            ranks.sort_unstable();
            (1..).zip(ranks).fold(0.0, |sum, (hits, rank): (u32, _)| sum + f64::from(hits) / rank as f64)
        })
    }
}
