use clinlab_kernels::tanh;
use clinlab_nn::{Builder, Init, Parameter, Pass};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::output::PerLabel;
use crate::{Head, HeadInput, HeadLayer, Logits, States, Subset, encoders::HierarchicalGruConfig};

/// HA-GRU's label attention, in which each label has its own tanh projection. Its memory use grows with positions ×
/// labels × `attention`, so it suits an encoder that gives one hidden state for each sentence.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AdditiveConfig {
    /// The size of each label's projection.
    #[default(128)]
    #[schemars(range(min = 1, max = 8192))]
    attention: usize,
    /// The dropout probability for each label's attention-pooled vector.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: f64,
}

impl Component for AdditiveConfig {
    const NAME: &'static str = "additive";
    const SOURCE: &'static str = HierarchicalGruConfig::SOURCE;
}

impl Head for AdditiveConfig {
    fn build(&self, HeadInput { width, labels, .. }: HeadInput, builder: &mut Builder) -> Box<dyn HeadLayer> {
        let (&Self { attention, dropout }, count) = (self, labels.count());
        Box::new(Additive {
            projections: builder.weight(
                "projections",
                [count, attention * width],
                Init::xavier(width, attention),
            ),
            queries: builder.weight("queries", [count, attention], Init::xavier(attention, 1)),
            output: PerLabel::new(builder, width, &[], count, Init::xavier(width, 2)),
            dropout,
        })
    }
}

struct Additive {
    /// A label's whole matrix is one row.
    projections: Parameter,
    queries: Parameter,
    output: PerLabel,
    dropout: f64,
}

impl HeadLayer for Additive {
    fn forward(&self, pass: &Pass, states: &States, labels: Subset) -> Logits {
        let queries = labels.rows(pass.weight(self.queries));
        let ([count, attention], [rows, width]) = (queries.dims(), states.values.dims());
        let projections = labels.rows(pass.weight(self.projections)).reshape([count * attention, width]);
        let keys = tanh(pass.product(states.values.clone(), projections.transpose()))
            .reshape([rows, count, attention]);
        let scores = (keys * queries.unsqueeze::<3>()).sum_dim(2).reshape([rows, count]);
        self.output.forward(pass, pass.dropout(states.weighted(pass, scores), self.dropout), labels).into()
    }
}
