use burn::tensor::activation::{log_sigmoid, log_softmax};
use clinlab_kernels::Matrix;
use clinlab_nn::mean;
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{Logits, Loss, Truth, Weighting};

/// Focal loss: cross-entropy that down-weights easy examples.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Focal {
    /// Each term of the loss is multiplied by (1 - p) to this power, where p is the predicted probability of the
    /// correct answer.
    #[default(2.0)]
    #[schemars(range(min = 0, max = 100))]
    gamma: f64,
    /// The weight of a true label. A false label has the weight 1 - alpha. If unset, both have a weight of 1.
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    alpha: Option<f64>,
    #[serde(flatten)]
    weighting: Weighting,
}

impl Component for Focal {
    const NAME: &'static str = "focal";
    const SOURCE: &'static str = "Lin et al. 2017, arXiv:1708.02002";
}

impl Loss for Focal {
    fn value(&self, Logits { labels: logits, .. }: Logits, truth: Truth) -> Matrix {
        let indicators = truth.indicators(&logits);
        // The logarithms of p and of 1 - p: a power of the latter itself has no gradient at zero.
        let (right, wrong) = if truth.exclusive {
            let right = (log_softmax(logits, 1) * indicators.clone()).sum_dim(1);
            (right.clone(), (-right.exp() + 1.0).clamp_min(f32::EPSILON).log())
        } else {
            let margins = logits * (indicators.clone() * 2.0 - 1.0);
            (log_sigmoid(margins.clone()), log_sigmoid(-margins))
        };
        let mut weights = self.weighting.of_terms(truth, indicators.clone());
        if truth.exclusive {
            weights = (weights * indicators.clone()).sum_dim(1);
        }
        let terms = (wrong * self.gamma).exp() * right * weights;
        -mean(match self.alpha {
            Some(alpha) => terms * (indicators * (2.0 * alpha - 1.0) + (1.0 - alpha)),
            None => terms,
        })
    }

    fn weighting(&self) -> Weighting {
        self.weighting.clone()
    }

    fn suits(&self, exclusive: bool) -> bool {
        !exclusive || (self.alpha.is_none() && self.weighting.positive_weight == 1.0)
    }

    fn separates_by_label(&self, exclusive: bool) -> bool {
        !exclusive
    }
}
