//! A head's output layer in the form that transformers' classifiers have.

use clinlab_nn::{Dense, Weights};
use clinlab_runs::Array;

/// What a network's outputs stand for.
#[derive(Clone, Copy)]
pub enum Outputs<'a> {
    /// One logit, for the positive class.
    Binary {
        /// The name of the other class.
        negative: &'a str,
        /// The name of the class that the logit is for.
        positive: &'a str,
    },
    /// The logits of classes that exclude one another.
    Classes(&'a [String]),
    /// The logits of independent labels.
    Labels(&'a [String]),
    /// The logits of each token's tags.
    Tags(&'a [String]),
    /// One standardized number.
    Number {
        /// The target for which the output is 0.
        center: f64,
        /// The change in the target for which the output changes by 1.
        spread: f64,
    },
}

/// An output layer whose scores in transformers' `pipeline` are the model's own.
pub struct OutputLayer {
    pub(crate) weight: Array,
    pub(crate) bias: Vec<f32>,
    pub(crate) labels: Vec<String>,
    /// transformers chooses the loss and the pipeline's softmax or sigmoid by this.
    pub(crate) problem_type: &'static str,
    pub(crate) is_per_token: bool,
}

impl OutputLayer {
    pub(crate) fn new(dense: &Dense, weights: &Weights, outputs: Outputs) -> Self {
        let (mut weight, mut bias) =
            (weights.get(dense.weight).to_array(), weights.get(dense.bias).to_array().values);
        let (labels, problem_type) = match outputs {
            Outputs::Binary { negative, positive } => {
                // The softmax of [0, z] is [1 - sigmoid(z), sigmoid(z)].
                let width = weight.shape[1];
                weight = Array { shape: [2, width], values: [vec![0.0; width], weight.values].concat() };
                bias.insert(0, 0.0);
                (vec![negative.into(), positive.into()], "single_label_classification")
            }
            Outputs::Classes(labels) | Outputs::Tags(labels) => {
                (labels.into(), "single_label_classification")
            }
            Outputs::Labels(labels) => (labels.into(), "multi_label_classification"),
            Outputs::Number { center, spread } => {
                for value in &mut weight.values {
                    *value = (f64::from(*value) * spread) as f32;
                }
                bias[0] = (center + f64::from(bias[0]) * spread) as f32;
                (vec!["value".into()], "regression")
            }
        };
        Self { weight, bias, labels, problem_type, is_per_token: matches!(outputs, Outputs::Tags(_)) }
    }
}
