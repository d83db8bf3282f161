use clinlab_kernels::Matrix;
use clinlab_spec::{Component, Problem};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Asymmetric, Bce};
use crate::{Logits, Loss, Parents, Truth};

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Combine {
    /// The mean, with each level weighted by its number of labels, as in the authors' code.
    #[default]
    ByLabelCount,
    /// The plain sum, as in the paper.
    Sum,
}

/// Binary cross-entropy on the codes and on their categories.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Joint {
    /// How the two levels' losses become one.
    combine: Combine,
    #[serde(flatten)]
    level: Bce,
    /// Makes each level's loss the asymmetric one, with these options.
    asymmetric: Option<Asymmetric>,
}

impl Component for Joint {
    const NAME: &'static str = "joint";
    const SOURCE: &'static str = "Vu et al. 2020, arXiv:2007.06351";

    fn problems(&self) -> Vec<Problem> {
        let problem =
            Problem::new("positive_weight", "the asymmetric loss has no `positive_weight`", "remove one");
        Vec::from_iter((self.asymmetric.is_some() && self.level.positive_weight != 1.0).then_some(problem))
    }
}

impl Loss for Joint {
    fn value(&self, Logits { labels, parents }: Logits, truth: Truth) -> Matrix {
        let Parents { logits: parents, of_label } =
            parents.expect("a spec's head is checked against its loss");
        let share = parents.dims()[1] as f64 / (parents.dims()[1] + labels.dims()[1]) as f64;
        let against = |logits, truth| match &self.asymmetric {
            Some(asymmetric) => asymmetric.against(logits, truth),
            None => self.level.against(logits, truth),
        };
        let upper = against(parents.clone(), truth.mapped_indicators(&parents, |label| of_label[label]));
        let lower = against(labels.clone(), truth.indicators(&labels));
        match self.combine {
            Combine::ByLabelCount => upper * share + lower * (1.0 - share),
            Combine::Sum => upper + lower,
        }
    }

    fn suits(&self, exclusive: bool) -> bool {
        !exclusive
    }

    fn needs_parents(&self) -> bool {
        true
    }
}
