use clinlab_kernels::{LabelAttention, Matrix};
use clinlab_nn::{Builder, Init, Parameter, Pass};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use super::output::PerLabel;
use crate::{AttentionGuidance, Head, HeadInput, HeadLayer, Logits, States, Subset};

/// CAML's label attention, with a learnt query for each label. Each label attends to the encoder's hidden states, and
/// its logit is computed from their weighted sum.
#[derive(Deserialize, JsonSchema)]
pub struct CamlConfig {
    #[serde(flatten)]
    guidance: AttentionGuidance,
}

impl Component for CamlConfig {
    const NAME: &'static str = "caml";
    const SOURCE: &'static str = "Mullenbach et al. 2018, arXiv:1802.05695";
}

impl Head for CamlConfig {
    fn build(&self, input: HeadInput, builder: &mut Builder) -> Box<dyn HeadLayer> {
        Box::new(Caml::new(input, builder))
    }

    fn guidance(&self) -> AttentionGuidance {
        self.guidance
    }
}

pub(super) struct Caml {
    queries: Parameter,
    pub output: PerLabel,
}

impl Caml {
    pub fn new(HeadInput { width, labels, .. }: HeadInput, builder: &mut Builder) -> Self {
        let init = Init::xavier(width, labels.count());
        Self {
            queries: builder.weight("queries", [labels.count(), width], init),
            output: PerLabel::new(builder, width, &[], labels.count(), init),
        }
    }

    pub fn attention(&self, pass: &Pass, states: &States, labels: Subset) -> LabelAttention {
        self.output.fuse_with_attention(
            pass,
            [labels.look_up(pass, self.queries), states.values.clone()],
            states,
            labels,
        )
    }
}

impl HeadLayer for Caml {
    fn forward(&self, pass: &Pass, states: &States, labels: Subset) -> Logits {
        pass.logits(self.attention(pass, states, labels)).into()
    }

    fn label_attention(&self, pass: &Pass, states: &States, labels: Subset) -> Option<LabelAttention> {
        Some(self.attention(pass, states, labels))
    }

    fn attention_keys(&self, _: &Pass, states: &States) -> Option<(Parameter, Matrix)> {
        Some((self.queries, states.values.clone()))
    }
}
