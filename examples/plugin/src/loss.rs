use clinlab::{
    Component, Logits, Loss, Matrix, Truth,
    burn::tensor::activation::relu,
    mean,
    schemars::{self, JsonSchema},
    serde::{Deserialize, Serialize},
};

/// The square of how far each logit falls short of a margin on its right side.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(crate = "clinlab::serde", default)]
pub struct SquaredHinge {
    /// The margin.
    #[schemars(range(min = 0))]
    margin: f64,
}

impl Default for SquaredHinge {
    fn default() -> Self {
        Self { margin: 2.0 }
    }
}

impl Component for SquaredHinge {
    const NAME: &'static str = "squared-hinge";
}

impl Loss for SquaredHinge {
    fn value(&self, Logits { labels: logits, .. }: Logits, truth: Truth) -> Matrix {
        let signs = truth.indicators(&logits) * 2.0 - 1.0;
        mean(relu(-(logits * signs) + self.margin).square())
    }

    fn suits(&self, exclusive: bool) -> bool {
        !exclusive
    }

    fn separates_by_label(&self, _: bool) -> bool {
        true
    }
}
