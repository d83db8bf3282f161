use burn::tensor::activation::log_softmax;
use clinlab_kernels::Matrix;
use clinlab_nn::mean;
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ClassWeights, Logits, Loss, Truth, Weighting};

/// The cross-entropy of a softmax over the classes.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CrossEntropy {
    /// Label smoothing: the fraction of the target probability that is spread evenly over all classes.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    label_smoothing: f64,
    /// The class weights: "balanced", or a table of weights by class name. A class that is not named has a weight of 1.
    class_weights: Option<ClassWeights>,
}

impl Component for CrossEntropy {
    const NAME: &'static str = "cross-entropy";
}

impl Loss for CrossEntropy {
    fn value(&self, Logits { labels: logits, .. }: Logits, truth: Truth) -> Matrix {
        let spread = self.label_smoothing / logits.dims()[1] as f64;
        let mut target = truth.indicators(&logits) * (1.0 - self.label_smoothing) + spread;
        if let Some(weights) = truth.class_weights_beside(&logits) {
            target = target * weights;
        }
        -mean((log_softmax(logits, 1) * target).sum_dim(1))
    }

    fn weighting(&self) -> Weighting {
        Weighting { class_weights: self.class_weights.clone(), ..Weighting::default() }
    }

    fn suits(&self, exclusive: bool) -> bool {
        exclusive
    }
}
