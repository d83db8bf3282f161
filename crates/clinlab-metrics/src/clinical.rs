//! Metrics of a yes-or-no decision, as clinical papers report them. A share of nothing is undefined.

use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{BINARY, Formula, Metric, Predictions, Statistics, Target, metric};

/// Each example's decision, with its outcome.
fn decisions(predictions: &Predictions) -> impl Iterator<Item = (bool, bool)> {
    predictions
        .decisions
        .iter()
        .zip(&predictions.truth)
        .map(|(decided, truth)| (!decided.is_empty(), !truth.is_empty()))
}

/// The share of right decisions among the examples that `counts` accepts, by their decision and their outcome.
fn share_right(predictions: &Predictions, counts: fn(bool, bool) -> bool) -> Option<Statistics> {
    let right = |(decision, outcome)| counts(decision, outcome).then(|| f64::from(decision == outcome));
    Some(Statistics::mean(decisions(predictions).map(right)))
}

metric! {
    /// The fraction of actual positives that are predicted positive.
    Sensitivity = "sensitivity", BINARY, Decisions, statistics = |predictions| share_right(predictions, |_, outcome| outcome)
}

metric! {
    /// The fraction of actual negatives that are predicted negative.
    Specificity = "specificity", BINARY, Decisions, statistics = |predictions| share_right(predictions, |_, outcome| !outcome)
}

metric! {
    /// The positive predictive value: the fraction of positive predictions that are correct.
    Ppv = "ppv", BINARY, Decisions, statistics = |predictions| share_right(predictions, |decision, _| decision)
}

metric! {
    /// The negative predictive value: the fraction of negative predictions that are correct.
    Npv = "npv", BINARY, Decisions, statistics = |predictions| share_right(predictions, |decision, _| !decision)
}

metric! {
    /// The Matthews correlation coefficient between the predicted and the true classes, from -1 to 1. It is 0 if either
    /// is constant.
    Mcc = "mcc", BINARY, Decisions,
    statistics = |predictions| {
        Some(Statistics::new(Formula::Mcc, decisions(predictions).map(|(decision, outcome)| [decision.into(), outcome.into()])))
    }
}

/// What treating an example is worth, in true positives, if one would treat from a risk of `threshold`.
pub(crate) fn benefit((score, positive): (f64, bool), threshold: f64) -> f64 {
    match (score >= threshold, positive) {
        (false, _) => 0.0,
        (true, true) => 1.0,
        (true, false) => -threshold / (1.0 - threshold),
    }
}

/// The net benefit of treating everyone whose predicted risk is at least K. Write it as `net_benefit@0.2`. It is (true
/// positives - false positives × K / (1 - K)) / examples.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct NetBenefit {
    /// The predicted risk at or above which a patient would be treated.
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    k: f64,
}

impl Component for NetBenefit {
    const NAME: &'static str = "net_benefit@K";
    const SOURCE: &'static str = "Vickers and Elkin 2006, doi:10.1177/0272989X06295361";
}

impl Metric for NetBenefit {
    fn name(&self) -> String {
        format!("net_benefit@{}", self.k)
    }

    fn targets(&self) -> &'static [Target] {
        BINARY
    }

    fn statistics(&self, predictions: &Predictions) -> Option<Statistics> {
        predictions
            .are_probabilities()
            .then(|| Statistics::mean(predictions.pairs().map(|pair| Some(benefit(pair, self.k)))))
    }
}
