use burn::tensor::activation::{log_sigmoid, sigmoid};
use clinlab_kernels::Matrix;
use clinlab_nn::mean;
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{Logits, Loss, Truth, Weighting};

/// The least probability whose logarithm is taken.
const FLOOR: f32 = 1e-8;

/// Binary cross-entropy that down-weights easy negatives. The many false labels that already have a low predicted
/// probability count for little or nothing.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Asymmetric {
    #[serde(flatten)]
    focusing: Focusing,
    #[serde(flatten)]
    weighting: Weighting,
}

/// How far the asymmetric loss discounts the answers that are already likely.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Focusing {
    /// The loss of a true label is multiplied by (1 - p) to this power, where p is the label's predicted probability.
    #[schemars(range(min = 0, max = 100))]
    gamma_positive: f64,
    /// The loss of a false label is multiplied by p to this power, where p is the label's predicted probability less
    /// `margin`.
    #[default(4.0)]
    #[schemars(range(min = 0, max = 100))]
    gamma_negative: f64,
    /// This margin is subtracted from a false label's predicted probability before its loss is computed.
    #[default(0.05)]
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    margin: f64,
}

impl Component for Asymmetric {
    const NAME: &'static str = "asymmetric";
    const SOURCE: &'static str = "Ben-Baruch et al. 2021, arXiv:2009.14119";
}

impl Focusing {
    /// The discounted log-likelihood of each answer.
    pub(super) fn log_likelihoods(&self, logits: Matrix, truth: Matrix) -> Matrix {
        let positive =
            (log_sigmoid(-logits.clone()) * self.gamma_positive).exp() * log_sigmoid(logits.clone());
        let lowered = (sigmoid(logits.clone()) - self.margin).clamp_min(FLOOR);
        let rest = (sigmoid(-logits) + self.margin).clamp(FLOOR, 1.0);
        let negative = (lowered.log() * self.gamma_negative).exp() * rest.log();
        positive * truth.clone() + negative * (-truth + 1.0)
    }
}

impl Loss for Asymmetric {
    fn value(&self, logits: Logits, truth: Truth) -> Matrix {
        let indicators = truth.indicators(&logits.labels);
        let terms = self.focusing.log_likelihoods(logits.labels, indicators.clone());
        -mean(terms * self.weighting.of_terms(truth, indicators))
    }

    fn weighting(&self) -> Weighting {
        self.weighting.clone()
    }

    fn suits(&self, exclusive: bool) -> bool {
        !exclusive
    }

    fn separates_by_label(&self, _: bool) -> bool {
        true
    }
}
