use clinlab_kernels::{LabelAttention, Matrix, tanh};
use clinlab_nn::{Builder, Init, Parameter, Pass};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::output::PerLabel;
use crate::{AttentionGuidance, Head, HeadInput, HeadLayer, Logits, States, Subset};

const INIT: Init = Init::Normal(0.03);

/// LAAT's label attention, whose keys are a tanh projection of the encoder's hidden states.
#[derive(Deserialize, JsonSchema)]
pub struct LaatConfig {
    #[serde(flatten)]
    sizes: LaatSizes,
    #[serde(flatten)]
    guidance: AttentionGuidance,
}

#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct LaatSizes {
    /// The size of the projection that makes the attention keys. The paper calls this size d_a.
    #[default(512)]
    #[schemars(range(min = 1, max = 8192))]
    attention: usize,
    /// Whether the hidden states are projected to make the attention keys. If false, the keys are the tanh of the
    /// hidden states, as in the paper's ablation with CAML's attention.
    #[default(true)]
    project: bool,
    /// The sizes of ReLU layers before each label's output. All labels share these layers.
    #[schemars(length(max = 16), inner(range(min = 1, max = 8192)))]
    hidden_layers: Vec<usize>,
}

impl Component for LaatConfig {
    const NAME: &'static str = "laat";
    const SOURCE: &'static str = "Vu et al. 2020, arXiv:2007.06351";
}

impl LaatSizes {
    /// `extra` is the width of what the caller appends to each label's vector.
    pub(super) fn layer(&self, width: usize, extra: usize, labels: usize, builder: &mut Builder) -> Laat {
        Laat {
            projection: self.project.then(|| builder.weight("projection", [self.attention, width], INIT)),
            queries: builder.weight(
                "queries",
                [labels, if self.project { self.attention } else { width }],
                INIT,
            ),
            output: PerLabel::new(builder, width + extra, &self.hidden_layers, labels, INIT),
        }
    }
}

impl Head for LaatConfig {
    fn build(&self, input: HeadInput, builder: &mut Builder) -> Box<dyn HeadLayer> {
        Box::new(self.sizes.layer(input.width, 0, input.labels.count(), builder))
    }

    fn guidance(&self) -> AttentionGuidance {
        self.guidance
    }
}

pub(super) struct Laat {
    projection: Option<Parameter>,
    queries: Parameter,
    pub output: PerLabel,
}

impl Laat {
    fn keys(&self, pass: &Pass, States { values, .. }: &States) -> Matrix {
        let project =
            |projection| pass.precision().product(values.clone(), pass.weight(projection).transpose());
        tanh(self.projection.map_or_else(|| values.clone(), project))
    }

    fn queries_and_keys(&self, pass: &Pass, states: &States, labels: Subset) -> [Matrix; 2] {
        [labels.look_up(pass, self.queries), self.keys(pass, states)]
    }

    /// Each label's view of each document: `[documents * labels, width]`.
    pub fn vectors(&self, pass: &Pass, states: &States, labels: Subset) -> Matrix {
        let [queries, keys] = self.queries_and_keys(pass, states, labels);
        pass.attend(queries, keys, states.values.clone(), &states.spans)
    }
}

impl HeadLayer for Laat {
    fn forward(&self, pass: &Pass, states: &States, labels: Subset) -> Logits {
        match self.label_attention(pass, states, labels) {
            Some(attention) => pass.logits(attention).into(),
            None => self.output.forward(pass, self.vectors(pass, states, labels), labels).into(),
        }
    }

    fn label_attention(&self, pass: &Pass, states: &States, labels: Subset) -> Option<LabelAttention> {
        let fused = || {
            self.output.fuse_with_attention(pass, self.queries_and_keys(pass, states, labels), states, labels)
        };
        self.output.is_linear().then(fused)
    }

    fn attention_keys(&self, pass: &Pass, states: &States) -> Option<(Parameter, Matrix)> {
        Some((self.queries, self.keys(pass, states)))
    }
}
