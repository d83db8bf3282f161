use clinlab_kernels::attend;
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use super::output::PerLabel;
use crate::{Builder, Head, HeadInput, HeadLayer, Init, Logits, Parameter, Pass, States, Subset};

/// Each label attends to the states with a query of its own, and scores what it gathered.
#[derive(Deserialize, JsonSchema)]
pub struct Caml {}

impl Component for Caml {
    const NAME: &'static str = "caml";
    const SOURCE: &'static str = "Mullenbach et al. 2018, arXiv:1802.05695";
}

impl Head for Caml {
    fn build(&self, HeadInput { width, labels }: HeadInput, builder: &mut Builder) -> Box<dyn HeadLayer> {
        let init = Init::xavier(width, labels.len());
        Box::new(Layer {
            queries: builder.parameter("queries", [labels.len(), width], init),
            output: PerLabel::new(builder, width, &[], labels.len(), init),
        })
    }
}

struct Layer {
    queries: Parameter,
    output: PerLabel,
}

impl HeadLayer for Layer {
    fn forward(&self, pass: &Pass, States { values, spans, .. }: &States, labels: Subset) -> Logits {
        let vectors = attend(labels.rows(pass.weight(self.queries)), values.clone(), values.clone(), spans);
        self.output.forward(pass, vectors, labels).into()
    }
}
