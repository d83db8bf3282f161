use clinlab::{
    Builder, Component, Dense, Encoder, EncoderLayer, Pass, States,
    burn::tensor::activation::sigmoid,
    schemars::{self, JsonSchema},
    serde::{Deserialize, Serialize},
};

/// A convolution whose outputs a second one gates.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(crate = "clinlab::serde", default)]
pub struct GatedCnn {
    /// The number of filters.
    #[schemars(range(min = 1, max = 4096))]
    filters: usize,
    /// The number of tokens that a filter sees.
    #[schemars(range(min = 1, max = 64))]
    window: usize,
}

impl Default for GatedCnn {
    fn default() -> Self {
        Self { filters: 24, window: 3 }
    }
}

impl Component for GatedCnn {
    const NAME: &'static str = "gated-cnn";
    const SOURCE: &'static str = "Dauphin et al. 2017, arXiv:1612.08083";
}

impl Encoder for GatedCnn {
    fn build(&self, width: usize, builder: &mut Builder) -> Box<dyn EncoderLayer> {
        let [values, gates] =
            ["values", "gates"].map(|name| Dense::usual(builder, name, self.window * width, self.filters));
        Box::new(Layer { options: self.clone(), values, gates })
    }
}

struct Layer {
    options: GatedCnn,
    values: Dense,
    gates: Dense,
}

impl EncoderLayer for Layer {
    fn width(&self) -> usize {
        self.options.filters
    }

    fn forward(&self, pass: &Pass, input: States) -> States {
        let windows = input.windows(self.options.window);
        let gates = sigmoid(self.gates.forward(pass, windows.clone()));
        States::new(self.values.forward(pass, windows) * gates, input.spans)
    }
}
