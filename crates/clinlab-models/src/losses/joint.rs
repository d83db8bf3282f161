use clinlab_kernels::Matrix;
use clinlab_nn::mean;
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{asymmetric::Focusing, bce};
use crate::{Logits, Loss, Parents, Truth, Weighting};

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum LevelReduction {
    /// The mean of the two losses, each weighted by its level's number of labels, as in the authors' code.
    #[default]
    ByLabelCount,
    /// The unweighted sum of the two losses, as in the paper.
    Sum,
}

/// JointLAAT's loss: binary cross-entropy on the codes and on their categories.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Joint {
    /// How the loss on the codes and the loss on the categories are combined.
    combine: LevelReduction,
    #[serde(flatten)]
    weighting: Weighting,
    /// If set, both levels use the `asymmetric` loss with these options, instead of binary cross-entropy.
    asymmetric: Option<Focusing>,
}

impl Component for Joint {
    const NAME: &'static str = "joint";
    const SOURCE: &'static str = "Vu et al. 2020, arXiv:2007.06351";
}

impl Loss for Joint {
    fn value(&self, Logits { labels, parents }: Logits, truth: Truth) -> Matrix {
        let Parents { logits: parents, of_label } =
            parents.expect("a spec's head is checked against its loss");
        let share = parents.dims()[1] as f64 / (parents.dims()[1] + labels.dims()[1]) as f64;
        let level = |logits: Matrix, indicators: Matrix, truth: Truth| {
            let terms = match &self.asymmetric {
                Some(focusing) => focusing.log_likelihoods(logits, indicators.clone()),
                None => bce::log_likelihoods(logits, indicators.clone()),
            };
            -mean(terms * self.weighting.of_terms(truth, indicators))
        };
        // The class weights are those of the labels, so the parents have only `positive_weight`.
        let true_parents = truth.mapped_indicators(&parents, |label| of_label[label]);
        let upper = level(parents, true_parents, truth.with_class_weights(None));
        let lower = level(labels.clone(), truth.indicators(&labels), truth);
        match self.combine {
            LevelReduction::ByLabelCount => upper * share + lower * (1.0 - share),
            LevelReduction::Sum => upper + lower,
        }
    }

    fn weighting(&self) -> Weighting {
        self.weighting.clone()
    }

    fn suits(&self, exclusive: bool) -> bool {
        !exclusive
    }

    fn needs_parents(&self) -> bool {
        true
    }
}
