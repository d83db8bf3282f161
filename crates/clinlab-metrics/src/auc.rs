//! The areas under the ROC curve over many labels.
//!
//! Resampling them would need every score. A run keeps each example's influence on the area instead, from DeLong's
//! placement values, and a report resamples those.

use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Formula, MANY_LABELS, Metric, Predictions, Statistics, Target,
    formulas::{Curve, mean},
};

/// Statistics whose mean is `area`, from influences that sum to nearly zero.
fn pseudo_values(area: f64, influences: &[f64]) -> Statistics {
    let (count, centre) = (influences.len() as f64, mean(influences.iter().copied()).unwrap_or(0.0));
    let mut statistics = Statistics::new(
        Formula::PseudoValues,
        influences.iter().map(|own| [area + count * (own - centre), 1.0]),
    );
    statistics.exact_value = Some(area);
    statistics
}

/// The area under the ROC curve, over all (example, label) pairs. A tie counts as half.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct MicroAuc {}

impl Component for MicroAuc {
    const NAME: &'static str = "micro_auc";
}

impl Metric for MicroAuc {
    fn name(&self) -> String {
        Self::NAME.into()
    }

    fn targets(&self) -> &'static [Target] {
        MANY_LABELS
    }

    fn measure(&self, predictions: &Predictions) -> Option<f64> {
        predictions.curve().roc_area()
    }

    fn statistics(&self, predictions: &Predictions) -> Option<Statistics> {
        let curve = predictions.curve();
        let (area, [positives, negatives]) = (curve.roc_area()?, curve.sizes());
        let influence = |scores: &[f64], truth: &[usize]| {
            let unseen = truth.iter().filter(|&&label| label >= scores.len()).count() as f64;
            let mut truth = truth.iter().peekable();
            let of_pair = |(label, &score): (usize, &f64)| {
                let positive = truth.next_if_eq(&&label).is_some();
                (curve.placement((score, positive)) - area) / if positive { positives } else { negatives }
            };
            scores.iter().enumerate().map(of_pair).sum::<f64>() - unseen * area / positives
        };
        Some(pseudo_values(area, &predictions.map_rows(influence)))
    }
}

/// The mean of the labels' areas under the ROC curve. Only labels with both a positive and a negative example are
/// included. A label that the model does not know scores 0.5.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct MacroAuc {}

impl Component for MacroAuc {
    const NAME: &'static str = "macro_auc";
}

impl Metric for MacroAuc {
    fn name(&self) -> String {
        Self::NAME.into()
    }

    fn targets(&self) -> &'static [Target] {
        MANY_LABELS
    }

    fn measure(&self, predictions: &Predictions) -> Option<f64> {
        mean(predictions.label_curves().iter().filter_map(Curve::roc_area))
    }

    fn statistics(&self, predictions: &Predictions) -> Option<Statistics> {
        let curves = predictions.label_curves();
        let with_area =
            curves.iter().enumerate().filter_map(|(label, curve)| Some((label, curve, curve.roc_area()?)));
        let with_area: Vec<_> = with_area.collect();
        let influences = predictions.scores.map_blocks(|first, block| {
            let rows = block.chunks_exact(predictions.labels);
            let mut truth: Vec<_> =
                predictions.truth[first..][..rows.len()].iter().map(Vec::as_slice).collect();
            let mut influences = vec![0.0; rows.len()];
            for &(label, curve, area) in &with_area {
                // Dividing by the root of n(n - 1) makes the variance unbiased, which matters for a rare label.
                let [by_positive, by_negative] =
                    curve.sizes().map(|count| 1.0 / (count * (count - 1.0)).sqrt().max(1.0));
                for ((scores, truth), influence) in rows.clone().zip(&mut truth).zip(&mut influences) {
                    while truth.first().is_some_and(|&earlier| earlier < label) {
                        *truth = &truth[1..];
                    }
                    let pair = (scores.get(label).copied().unwrap_or(0.0), truth.first() == Some(&label));
                    *influence +=
                        (curve.placement(pair) - area) * if pair.1 { by_positive } else { by_negative };
                }
            }
            influences
        });
        let (mut influences, areas) =
            (influences.concat(), Vec::from_iter(with_area.iter().map(|&(.., area)| area)));
        let mut lone = Vec::new();
        for (example, truth) in predictions.truth.iter().enumerate() {
            let alone = truth.iter().filter(|&&label| curves[label].sizes()[0] == 1.0);
            lone.extend(alone.filter_map(|&label| Some((label, example, curves[label].roc_area()?))));
        }
        lone.sort_unstable_by_key(|&(label, ..)| label);
        // One positive shows no spread, so the spread among such labels stands in for each one's own.
        let centre = mean(lone.iter().map(|&(.., area)| area)).unwrap_or(0.0);
        for (_, example, area) in lone {
            influences[example] += area - centre;
        }
        influences.iter_mut().for_each(|influence| *influence /= areas.len() as f64);
        Some(pseudo_values(mean(areas.into_iter())?, &influences))
    }
}
