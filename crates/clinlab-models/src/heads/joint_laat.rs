use std::sync::Arc;

use burn::tensor::activation::sigmoid;
use clinlab_kernels::{Matrix, RowMap, gather};
use clinlab_nn::{Builder, Init, Parameter, Pass};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::laat::{self, LaatConfig, LaatSizes};
use crate::{Head, HeadInput, HeadLayer, Logits, Parents, States, Subset};

/// JointLAAT: two LAAT heads, for categories and for codes. The first head predicts each code's category, such as 428
/// for 428.21, and its predictions are an input to the second head.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct JointLaatConfig {
    #[serde(flatten)]
    level: LaatSizes,
    /// The size of the projection of the category probabilities that the second head receives. The paper calls this
    /// size p.
    #[default(128)]
    #[schemars(range(min = 1, max = 8192))]
    summary: usize,
}

impl Component for JointLaatConfig {
    const NAME: &'static str = "joint-laat";
    const SOURCE: &'static str = LaatConfig::SOURCE;
}

impl Head for JointLaatConfig {
    fn build(&self, HeadInput { width, labels, .. }: HeadInput, builder: &mut Builder) -> Box<dyn HeadLayer> {
        let mut names = labels.categories.clone();
        names.sort_unstable();
        names.dedup();
        let column = |category: &String| names.partition_point(|name| name < category);
        Box::new(JointLaat {
            parents: builder.within("parents", |builder| self.level.layer(width, 0, names.len(), builder)),
            summary: builder.weight("summary", [self.summary, names.len()], Init::fan_in(names.len())),
            labels: self.level.layer(width, self.summary, labels.count(), builder),
            parent_of_label: labels.categories.iter().map(column).collect(),
        })
    }

    fn needs_hierarchy(&self) -> bool {
        true
    }

    fn scores_parents(&self) -> bool {
        true
    }
}

struct JointLaat {
    parents: laat::Laat,
    summary: Parameter,
    labels: laat::Laat,
    parent_of_label: Arc<[usize]>,
}

impl HeadLayer for JointLaat {
    fn forward(&self, pass: &Pass, states: &States, labels: Subset) -> Logits {
        let parents = self.parents.forward(pass, states, Subset::All).labels;
        let summary = sigmoid(pass.product(sigmoid(parents.clone()), pass.weight(self.summary).transpose()));
        let vectors = self.labels.vectors(pass, states, labels);
        let (documents, rows) = (states.spans.count(), vectors.dims()[0]);
        let for_each_label = RowMap::picking(documents, (0..rows).map(|row| row / (rows / documents)));
        let joined = Matrix::cat(vec![vectors, gather(summary, for_each_label)], 1);
        Logits {
            labels: self.labels.output.forward(pass, joined, labels),
            parents: Some(Parents { logits: parents, of_label: self.parent_of_label.clone() }),
        }
    }
}
