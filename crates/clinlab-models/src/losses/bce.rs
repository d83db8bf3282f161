use burn::tensor::activation::log_sigmoid;
use clinlab_kernels::Matrix;
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{Logits, Loss, Truth, layers::mean};

/// Binary cross-entropy, averaged over notes and labels.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Bce {
    /// How much more a true label weighs than a false one.
    #[default(1.0)]
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub(super) positive_weight: f64,
}

impl Component for Bce {
    const NAME: &'static str = "bce";
}

impl Bce {
    pub(super) fn against(&self, logits: Matrix, truth: Matrix) -> Matrix {
        let signs = truth.clone() * 2.0 - 1.0;
        let weights = truth * (self.positive_weight - 1.0) + 1.0;
        -mean(log_sigmoid(logits * signs) * weights)
    }
}

impl Loss for Bce {
    fn value(&self, logits: Logits, truth: Truth) -> Matrix {
        self.against(logits.labels.clone(), truth.indicators(&logits.labels))
    }

    fn suits(&self, exclusive: bool) -> bool {
        !exclusive
    }

    fn separates_by_label(&self, _: bool) -> bool {
        true
    }
}
