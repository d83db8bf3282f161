use burn::tensor::activation::log_sigmoid;
use clinlab_kernels::Matrix;
use clinlab_nn::mean;
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Logits, Loss, Truth, Weighting};

/// Binary cross-entropy, averaged over notes and labels.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Bce {
    #[serde(flatten)]
    weighting: Weighting,
}

impl Component for Bce {
    const NAME: &'static str = "bce";
}

/// The logarithm of the probability that each logit gives to its answer.
pub(super) fn log_likelihoods(logits: Matrix, indicators: Matrix) -> Matrix {
    log_sigmoid(logits * (indicators * 2.0 - 1.0))
}

impl Loss for Bce {
    fn value(&self, logits: Logits, truth: Truth) -> Matrix {
        let indicators = truth.indicators(&logits.labels);
        -mean(log_likelihoods(logits.labels, indicators.clone()) * self.weighting.of_terms(truth, indicators))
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
