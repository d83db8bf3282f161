//! How a spec chooses the threshold, and what a model keeps so that it can be chosen again.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Predictions, Target, formulas::Levels, threshold::tune_threshold_on_curve, tune_threshold,
    tune_threshold_on_grid,
};

/// A multilabel model keeps about this many operating points.
const MOST_POINTS: usize = 1000;

/// A way to find the threshold with the best micro-F1.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tuning {
    /// The threshold with the best micro-F1 on the validation split. It lies halfway between two adjacent predicted
    /// probabilities.
    Tuned,
    /// The threshold with the best micro-F1 among 0/99, 1/99 and so on up to 1, as in Edin et al. 2023. This grid is
    /// too coarse for a rare outcome.
    Grid,
}

/// A target that the threshold must reach on the validation split. Set exactly one of the keys.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ThresholdTarget {
    /// Chooses the highest threshold that has at least this sensitivity on the validation split.
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    sensitivity: Option<f64>,
    /// Chooses the most sensitive threshold that has at least this specificity on the validation split.
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    specificity: Option<f64>,
    /// Chooses the most sensitive threshold that has at least this positive predictive value on the validation split.
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    ppv: Option<f64>,
}

impl ThresholdTarget {
    /// Each target that is set, by its name.
    pub fn all(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let all = [("sensitivity", self.sensitivity), ("specificity", self.specificity), ("ppv", self.ppv)];
        all.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }
}

/// The predicted probability above which a label is predicted, or a rule for choosing it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ThresholdRule {
    /// A threshold that is tuned for the best micro-F1.
    Chosen(Tuning),
    /// A fixed threshold.
    Fixed(#[schemars(range(min = 0, max = 1))] f64),
    /// A threshold that is chosen to reach a target.
    Target(ThresholdTarget),
}

impl Default for ThresholdRule {
    fn default() -> Self {
        Self::Chosen(Tuning::Tuned)
    }
}

impl fmt::Display for ThresholdRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Chosen(_) => f.write_str("chosen for the best F1 on the validation split"),
            Self::Fixed(threshold) => write!(f, "fixed at {threshold}"),
            Self::Target(target) => target.all().try_for_each(|(name, value)| {
                write!(f, "chosen for a {name} of {value} on the validation split")
            }),
        }
    }
}

impl ThresholdRule {
    /// The threshold for these scores of the validation split, unless they allow none.
    pub fn apply(self, valid: &Predictions) -> Option<f64> {
        match self {
            Self::Chosen(Tuning::Tuned) => tune_threshold(valid),
            Self::Chosen(Tuning::Grid) => Some(tune_threshold_on_grid(valid)),
            Self::Fixed(threshold) => Some(threshold),
            Self::Target(_) => OperatingPoints::of(valid).threshold(self),
        }
    }
}

/// What each threshold gives on the validation split. It holds counts, and nothing about any one note.
#[derive(Clone, Serialize, Deserialize)]
pub struct OperatingPoints {
    tuned: Option<f64>,
    grid: f64,
    positives: f64,
    negatives: f64,
    /// From the highest: a threshold, with the true and the false positives above it.
    points: Vec<[f64; 3]>,
}

impl OperatingPoints {
    /// Those of the validation split's `predictions`.
    pub fn of(valid: &Predictions) -> Self {
        let curve = valid.curve();
        let mut levels: Vec<_> = curve.levels().filter(|(score, _)| *score > 0.0).collect();
        if valid.target != Target::Binary {
            levels = levels
                .chunks(levels.len().div_ceil(MOST_POINTS).max(1))
                .map(|some| some[some.len() - 1])
                .collect();
        }
        let kept = Levels::new(levels.iter().map(|&(score, _)| score).collect());
        let raise = |highest: &mut [f64], block: &[f64]| {
            for &score in block {
                let highest = &mut highest[kept.above(score)];
                if score > *highest {
                    *highest = score;
                }
            }
        };
        let next_below = valid.scores.fold_blocks(vec![0.0; levels.len() + 1], raise, f64::max).split_off(1);
        let point = |((score, [hits, extra]), below): ((f64, [f64; 2]), f64)| {
            [below.midpoint(score).min(score.next_down()), hits, extra]
        };
        let [positives, negatives] = curve.sizes();
        let points = levels.into_iter().zip(next_below).map(point).collect();
        Self {
            tuned: tune_threshold_on_curve(valid, &curve),
            grid: tune_threshold_on_grid(valid),
            positives,
            negatives,
            points,
        }
    }

    /// The threshold that `rule` chooses, unless there is nothing to tune on or its target is out of reach.
    pub fn threshold(&self, rule: ThresholdRule) -> Option<f64> {
        let target = match rule {
            ThresholdRule::Chosen(Tuning::Tuned) => return self.tuned,
            ThresholdRule::Chosen(Tuning::Grid) => return Some(self.grid),
            ThresholdRule::Fixed(threshold) => return Some(threshold),
            ThresholdRule::Target(target) => target,
        };
        let meets = |value: f64, least: Option<f64>| least.is_none_or(|least| value >= least - 1e-12);
        let mut meeting = self.points.iter().filter(|&&[_, hits, extra]| {
            meets(hits / self.positives, target.sensitivity)
                && meets(1.0 - extra / self.negatives, target.specificity)
                && meets(hits / (hits + extra), target.ppv)
        });
        if target.sensitivity.is_some() { meeting.next() } else { meeting.next_back() }.map(|point| point[0])
    }
}
