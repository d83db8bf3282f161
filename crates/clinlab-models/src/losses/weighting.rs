//! Weights for classes, which every built-in loss and the linear learners take.

use std::collections::BTreeMap;

use clinlab_kernels::Matrix;
use clinlab_spec::{Error, Result, suggestion};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::Truth;

/// A rule that finds the weights from the training examples.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WeightRule {
    /// Every class gets the same total weight. In a binary or multilabel task, each label's positive examples get the
    /// same total weight as its negative examples.
    Balanced,
}

/// The weight of one class.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct ClassWeight(#[schemars(range(min = 1e-6, max = 1e6))] f64);

/// The value of `loss.class_weights`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ClassWeights {
    /// A rule for all labels.
    Rule(WeightRule),
    /// A weight for each named label. Other labels have a weight of 1.
    ByLabel(BTreeMap<String, ClassWeight>),
}

/// The weights that a `[loss]` table gives.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Weighting {
    /// The weight of a true label relative to a false label, in a binary or multilabel task.
    #[default(1.0)]
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub positive_weight: f64,
    /// The class weights: "balanced", or a table of weights by label. In a multiclass task, an example has the weight
    /// of its class. In other tasks, a label's weight multiplies `positive_weight` for that label.
    pub class_weights: Option<ClassWeights>,
}

impl Weighting {
    /// Refuses a table of weights that would do nothing, given the number of training notes with each label.
    pub fn check(&self, labels: &[String], counts: &[usize], exclusive: bool) -> Result<()> {
        let Some(ClassWeights::ByLabel(table)) = &self.class_weights else { return Ok(()) };
        let trained: Vec<&String> =
            labels.iter().zip(counts).filter(|(_, count)| **count > 0).map(|(label, _)| label).collect();
        if let Some(unknown) = table.keys().find(|label| !trained.contains(label)) {
            let message = format!("`loss.class_weights` names `{unknown}`, which no training note has");
            return Err(Error::input(message).help(suggestion(unknown, &trained)));
        }
        let weights: Vec<f64> =
            trained.iter().map(|label| table.get(*label).map_or(1.0, |weight| weight.0)).collect();
        if exclusive && weights.iter().all(|&weight| weight == weights[0] && weight != 1.0) {
            return Err(Error::input(
                "`loss.class_weights` gives every class the same weight, which favours none",
            )
            .help("give the classes different weights, or remove it"));
        }
        Ok(())
    }

    /// The class weight of an independent label that is true of so many `positives` among all `examples`.
    pub fn of_true_label(&self, label: &str, positives: usize, examples: usize) -> f64 {
        match &self.class_weights {
            Some(ClassWeights::ByLabel(table)) => table.get(label).map_or(1.0, |weight| weight.0),
            Some(ClassWeights::Rule(WeightRule::Balanced)) if 0 < positives && positives < examples => {
                (examples - positives) as f64 / positives as f64
            }
            _ => 1.0,
        }
    }

    /// The class weight of each label, given the true labels of each training example, if any weights are set.
    pub fn of_labels(&self, labels: &[String], truth: &[Vec<usize>], exclusive: bool) -> Option<Vec<f64>> {
        let is_balanced = matches!(self.class_weights.as_ref()?, ClassWeights::Rule(WeightRule::Balanced));
        let mut counts = vec![0; labels.len()];
        for &label in truth.iter().flatten() {
            counts[label] += 1;
        }
        let classes = counts.iter().filter(|&&count| count > 0).count();
        let weight = |(label, &count): (&String, &usize)| {
            if exclusive && is_balanced && count > 0 {
                truth.len() as f64 / (classes * count) as f64
            } else {
                self.of_true_label(label, count, truth.len())
            }
        };
        Some(labels.iter().zip(&counts).map(weight).collect())
    }

    /// The weight of each term of a loss on independent labels, in the shape of their `indicators`.
    pub(super) fn of_terms(&self, truth: Truth, indicators: Matrix) -> Matrix {
        match truth.class_weights_beside(&indicators) {
            Some(weights) => indicators.clone() * (weights * self.positive_weight) + (-indicators + 1.0),
            None => indicators * (self.positive_weight - 1.0) + 1.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn balanced_weights_even_out_the_classes_or_each_labels_two_sides() {
        let balanced = Weighting {
            class_weights: Some(ClassWeights::Rule(WeightRule::Balanced)),
            ..Weighting::default()
        };
        let labels = ["a", "b", "c"].map(String::from);
        let truth = [vec![0], vec![0], vec![0], vec![0], vec![2]];
        assert_eq!(balanced.of_labels(&labels, &truth, true), Some(vec![0.625, 1.0, 2.5]));
        assert_eq!(balanced.of_labels(&labels, &truth, false), Some(vec![0.25, 1.0, 4.0]));
    }
}
