//! The `[calibration]` table.

use clinlab_metrics::{Coefficients, Predictions, Target, logit};
use clinlab_runs::{Observer, Report};
use clinlab_spec::{Error, Problem, Spec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{calibration_map::CalibrationMap, labels::LabelSet};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Method {
    /// Platt scaling, which fits a slope and an intercept on the logit.
    Logistic,
    /// Temperature scaling, which divides the logits by one fitted number. It cannot correct for a different
    /// prevalence, except for the prevalence of a balanced training split.
    Temperature,
    /// Isotonic regression, which fits any increasing function. It needs about a thousand examples, and gives some
    /// examples tied probabilities.
    Isotonic,
}

/// Calibrates a classifier's predicted probabilities on the validation split. Changing this table does not retrain the
/// model.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CalibrationConfig {
    /// The calibration method. Defaults to `logistic`, except in a multiclass task, where `temperature` is the only
    /// choice.
    #[serde(rename = "type")]
    method: Option<Method>,
    /// In a binary task, the fraction of positives in the population where the model will be used. Defaults to the
    /// prevalence in the validation split, or in the cohort if that split was balanced.
    #[schemars(range(min = 1e-6, max = 0.999_999))]
    prevalence: Option<f64>,
}

impl CalibrationConfig {
    pub(super) fn assemble(spec: &mut Spec, target: Target) -> Option<Self> {
        let config = spec.optional::<Self>("calibration")?;
        if target == Target::Multiclass && config.method.is_some_and(|method| method != Method::Temperature) {
            spec.report(Problem::new(
                "calibration.type",
                "this method calibrates one outcome at a time, but the probabilities of a multiclass task \
                 must sum to 1",
                "choose `temperature`",
            ));
        }
        if target != Target::Binary && config.prevalence.is_some() {
            spec.report(Problem::new(
                "calibration.prevalence",
                "only a binary task has one prevalence",
                "remove it",
            ));
        }
        Some(config)
    }

    /// The map for these `scores`, unless their outcomes are all alike. `shares` are the classes' shares where the model will
    /// be used, if those are not the ones in `scores`. A binary task has two classes, no and yes.
    pub(super) fn fit(
        self,
        scores: &Predictions,
        shares: Option<Vec<f64>>,
        training: &LabelSet,
        was_balanced: bool,
        observer: &dyn Observer,
    ) -> Option<CalibrationMap> {
        if !scores.pairs().any(|pair| pair.1) || scores.pairs().all(|pair| pair.1) {
            return None;
        }
        let found = class_shares(scores);
        let wanted =
            self.prevalence.map(|share| vec![1.0 - share, share]).or(shares).unwrap_or_else(|| found.clone());
        let weight = |class: usize| wanted[class] / found[class];
        let trained = |class: usize| training.counts[class] as f64 / training.examples as f64;
        if scores.target == Target::Multiclass {
            let offset = |class: usize| {
                if was_balanced && wanted[class] * trained(class) > 0.0 {
                    (wanted[class] / trained(class)).ln()
                } else {
                    0.0
                }
            };
            let known = scores.rows().filter(|(_, truth)| truth[0] < scores.labels);
            let rows: Vec<_> = known.map(|(row, truth)| (row, truth[0], weight(truth[0]))).collect();
            return Some(CalibrationMap::softmax((0..scores.labels).map(offset).collect(), &rows));
        }
        let is_binary = scores.target == Target::Binary;
        let pairs = scores
            .pairs()
            .map(|(score, outcome)| (score, outcome, if is_binary { weight(outcome.into()) } else { 1.0 }));
        let logistic = || CalibrationMap::logistic(Coefficients::Both, 0.0, pairs.clone());
        let fitted = match self.method.unwrap_or(Method::Logistic) {
            Method::Logistic => logistic(),
            // An isotonic fit to a falling trend is flat, except for a few examples at its ends.
            Method::Isotonic => logistic()
                .filter(CalibrationMap::is_increasing)
                .map(|_| CalibrationMap::isotonic(pairs.clone())),
            Method::Temperature => {
                let is_shifted = is_binary && (was_balanced || self.prevalence.is_some());
                let offset = if is_shifted { logit(wanted[1]) - logit(trained(0)) } else { 0.0 };
                CalibrationMap::logistic(Coefficients::Slope, offset, pairs.clone())
            }
        };
        fitted.filter(CalibrationMap::is_increasing).or_else(|| {
            observer.report(Report::Warning(&format!(
                "among the {} examples that the calibration is fitted on, higher scores are no more often positive, so \
                 only an intercept is fitted and the model's ranking is kept; calibrate on more examples, or check \
                 their labels",
                scores.truth.len()
            )));
            CalibrationMap::intercept_only(pairs)
        })
    }
}

pub fn no_outcomes_to_calibrate() -> Error {
    Error::input("the calibration notes all have the same label")
        .help("give both positive and negative notes, or remove [calibration]")
}

/// The share of the examples that each class has. A multilabel task has none.
fn class_shares(scores: &Predictions) -> Vec<f64> {
    let share = |has_class: &dyn Fn(&[usize]) -> bool| {
        scores.truth.iter().filter(|truth| has_class(truth)).count() as f64 / scores.truth.len() as f64
    };
    match scores.target {
        Target::Binary => vec![share(&|truth| truth.is_empty()), share(&|truth| !truth.is_empty())],
        Target::Multiclass => (0..scores.labels).map(|class| share(&|truth| truth == [class])).collect(),
        _ => Vec::new(),
    }
}
