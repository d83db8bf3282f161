use clinlab_nn::{Builder, Dense, Init, Parameter, Pass, layers::LayerNorm};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Head, HeadInput, HeadLayer, Logits, States, Subset};

const INIT: Init = Init::Normal(0.03);

/// PLM-CA's head: cross-attention from the labels to the hidden states. Each label's query attends to projected keys
/// and values. A layer norm and one output layer, shared by all labels, follow.
#[derive(Deserialize, JsonSchema)]
pub struct CrossAttentionConfig {}

impl Component for CrossAttentionConfig {
    const NAME: &'static str = "cross-attention";
    const SOURCE: &'static str = "Edin et al. 2024, arXiv:2406.08958";
}

impl Head for CrossAttentionConfig {
    fn build(&self, HeadInput { width, labels, .. }: HeadInput, builder: &mut Builder) -> Box<dyn HeadLayer> {
        Box::new(CrossAttention {
            queries: builder.weight("queries", [labels.count(), width], INIT),
            keys: builder.weight("keys", [width, width], INIT),
            values: Dense::new(builder, "values", width, width, INIT),
            norm: LayerNorm::new(builder, "layer_norm", width, 1e-5),
            output: Dense::new(builder, "output", width, 1, INIT),
        })
    }
}

struct CrossAttention {
    queries: Parameter,
    keys: Parameter,
    values: Dense,
    norm: LayerNorm,
    output: Dense,
}

impl HeadLayer for CrossAttention {
    fn forward(&self, pass: &Pass, States { values, spans, .. }: &States, labels: Subset) -> Logits {
        let (queries, keys) = (
            labels.rows(pass.weight(self.queries)),
            pass.product(values.clone(), pass.weight(self.keys).transpose()),
        );
        let shape = [spans.count(), queries.dims()[0]];
        let vectors = pass.attend(queries, keys, self.values.forward(pass, values.clone()), spans);
        self.output.forward(pass, self.norm.forward(pass, vectors)).reshape(shape).into()
    }
}
