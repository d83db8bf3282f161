use clinlab::{
    Builder, Component, Dense, Head, HeadInput, HeadLayer, Init, Logits, Parameter, Pass, States, Subset,
    schemars::{self, JsonSchema},
    serde::{Deserialize, Serialize},
};

/// One attention pools the note, and a dense layer scores all labels from that.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(crate = "clinlab::serde", default)]
pub struct SharedAttention {
    /// The share of the pooled values that is dropped in training.
    #[schemars(range(min = 0, max = 0.9))]
    dropout: f64,
}

impl Component for SharedAttention {
    const NAME: &'static str = "shared-attention";
}

impl Head for SharedAttention {
    fn build(&self, HeadInput { width, labels, .. }: HeadInput, builder: &mut Builder) -> Box<dyn HeadLayer> {
        Box::new(Layer {
            query: builder.parameter("query", [1, width], Init::fan_in(width)),
            output: Dense::usual(builder, "output", width, labels.count()),
            dropout: self.dropout,
        })
    }
}

struct Layer {
    query: Parameter,
    output: Dense,
    dropout: f64,
}

impl HeadLayer for Layer {
    fn forward(&self, pass: &Pass, States { values, spans, .. }: &States, labels: Subset) -> Logits {
        let pooled = pass.attend(pass.weight(self.query), values.clone(), values.clone(), spans);
        labels.columns(self.output.forward(pass, pass.dropout(pooled, self.dropout))).into()
    }
}
