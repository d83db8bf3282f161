use burn::tensor::activation::{relu, softmax};
use clinlab_kernels::Matrix;
use clinlab_nn::{
    Builder, Dense, Init, Pass,
    layers::{HiddenLayers, NormedConvolution},
};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{EncoderLayer, States, VectorEncoder};

/// MSATT-KG's encoder: densely connected convolutions with attention over their scales. Each convolution reads the
/// outputs of all the earlier convolutions, and so sees longer phrases. At each token, an attention weighs these
/// scales.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DenseCnnConfig {
    /// The number of scales, each of which is one convolution. The first convolution reads single tokens.
    #[default(5)]
    #[schemars(range(min = 2, max = 16))]
    layers: usize,
    /// The number of filters in each convolution, which is also the size of the output.
    #[default(100)]
    #[schemars(range(min = 1, max = 8192))]
    filters: usize,
    /// The kernel size of each convolution after the first.
    #[default(3)]
    #[schemars(range(min = 1, max = 256))]
    window: usize,
    /// The sizes of the ReLU layers that compute the attention over the scales.
    #[default(vec![64, 32])]
    #[schemars(length(max = 16), inner(range(min = 1, max = 8192)))]
    hidden_layers: Vec<usize>,
    /// The dropout probability for the encoder's output.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: f64,
}

impl Component for DenseCnnConfig {
    const NAME: &'static str = "dense-cnn";
    const SOURCE: &'static str = "Xie et al. 2019, CIKM";
}

impl VectorEncoder for DenseCnnConfig {
    fn build(&self, width: usize, builder: &mut Builder) -> Box<dyn EncoderLayer> {
        let &Self { layers, filters, dropout, .. } = self;
        let scales: Vec<_> = (0..layers)
            .map(|index| {
                let (inputs, window) = if index == 0 { (width, 1) } else { (index * filters, self.window) };
                NormedConvolution::new(builder, &index.to_string(), [inputs, filters], window)
            })
            .collect();
        let hidden = HiddenLayers::new(builder, layers, &self.hidden_layers, 0.0);
        // Its inputs are sums over all filters, so it starts small, with the scales about even.
        let weigh = Dense::new(builder, "scales", hidden.width, layers, Init::Normal(0.01));
        Box::new(DenseCnn { scales, hidden, weigh, filters, dropout })
    }
}

struct DenseCnn {
    scales: Vec<NormedConvolution>,
    hidden: HiddenLayers,
    weigh: Dense,
    filters: usize,
    dropout: f64,
}

impl EncoderLayer for DenseCnn {
    fn width(&self) -> usize {
        self.filters
    }

    fn forward(&self, pass: &Pass, States { values, spans, .. }: States) -> States {
        let mut outputs: Vec<Matrix> = Vec::new();
        for scale in &self.scales {
            let input = if outputs.is_empty() { values.clone() } else { Matrix::cat(outputs.clone(), 1) };
            outputs.push(relu(scale.forward(pass, input, &spans)));
        }
        let sums = Matrix::cat(outputs.iter().map(|output| output.clone().sum_dim(1)).collect(), 1);
        let shares = softmax(self.weigh.forward(pass, self.hidden.forward(pass, sums)), 1);
        let parts = outputs
            .into_iter()
            .enumerate()
            .map(|(index, output)| output * shares.clone().narrow(1, index, 1));
        let mixed = parts.reduce(|sum, part| sum + part).expect("there are two scales");
        States::new(pass.dropout(mixed, self.dropout), spans)
    }
}
