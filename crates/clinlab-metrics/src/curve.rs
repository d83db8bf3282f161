//! Metrics of how scores separate positives from negatives.

use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{ANY, BINARY, Formula, Metric, Predictions, Statistics, Target, metric};

/// Each score of a binary task, with its outcome.
pub fn outcomes(predictions: &Predictions, formula: Formula) -> Option<Statistics> {
    Some(Statistics::new(formula, predictions.pairs().map(|(score, positive)| [score, positive.into()])))
}

metric! {
    /// The area under the ROC curve. A tie counts as half.
    Auroc = "auroc", BINARY, AllScores, statistics = |predictions| outcomes(predictions, Formula::Auroc)
}

metric! {
    /// Average precision: the area under the precision-recall curve, without interpolation.
    Auprc = "auprc", BINARY, AllScores, statistics = |predictions| outcomes(predictions, Formula::Auprc)
}

metric! {
    /// The area under the precision-recall curve by the trapezoid rule, as ClinicalBERT reports it.
    AuprcTrapezoid = "auprc_trapezoid", BINARY, AllScores,
    statistics = |predictions| outcomes(predictions, Formula::AuprcTrapezoid)
}

metric! {
    /// The highest recall at a precision of at least 80%, or 0 if no threshold reaches that.
    Rp80 = "rp80", BINARY, AllScores, statistics = |predictions| outcomes(predictions, Formula::Rp80)
}

/// The mean negative log-likelihood of the true labels. In a multilabel task, the mean is over labels as well as
/// examples. Each likelihood counts as at least 2^-52, so a true label that the model does not know adds 36.04 to the
/// sum. Lower is better.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct LogLoss {}

/// The `log_loss` of `predictions`, if their scores are probabilities.
pub fn log_loss(predictions: &Predictions) -> Option<f64> {
    LogLoss {}.measure(predictions)
}

impl Component for LogLoss {
    const NAME: &'static str = "log_loss";
}

impl Metric for LogLoss {
    fn name(&self) -> String {
        Self::NAME.into()
    }

    fn targets(&self) -> &'static [Target] {
        ANY
    }

    fn higher_is_better(&self) -> bool {
        false
    }

    fn statistics(&self, predictions: &Predictions) -> Option<Statistics> {
        let exclusive = predictions.target == Target::Multiclass;
        let rows = predictions.map_rows(|scores, truth| {
            let mut later = truth.iter().peekable();
            let falses = (0..scores.len()).filter(|label| !exclusive && later.next_if_eq(&label).is_none());
            let trues = truth.iter().map(|&label| scores.get(label).copied().unwrap_or(0.0));
            trues.chain(falses.map(|label| 1.0 - scores[label])).fold([0.0; 2], |[sum, count], likelihood| {
                [sum - likelihood.clamp(f64::EPSILON, 1.0 - f64::EPSILON).ln(), count + 1.0]
            })
        });
        predictions.are_probabilities().then(|| Statistics::new(Formula::Mean, rows))
    }
}
