use clinlab_kernels::{Matrix, Spans, add_bias, tanh};
use clinlab_nn::{
    Builder, Init, Parameter, Pass,
    layers::{Convolution, NormedConvolution},
};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{EncoderLayer, States, VectorEncoder};

/// MultiResCNN's encoder: parallel convolutions with different kernel sizes. Each is followed by a residual block.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ResidualCnnConfig {
    /// The kernel size, in tokens, of each parallel branch.
    #[default(vec![3, 5, 9, 15, 19, 25])]
    #[schemars(length(min = 1, max = 16), inner(range(min = 1, max = 256)))]
    windows: Vec<usize>,
    /// The size of each branch's output.
    #[default(50)]
    #[schemars(range(min = 1, max = 8192))]
    filters: usize,
    /// Whether each branch's first convolution has a bias, as in the authors' code. Edin et al. 2023 leave it out.
    #[default(true)]
    first_bias: bool,
    /// The dropout probability for the encoder's output.
    #[default(0.2)]
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: f64,
}

impl Component for ResidualCnnConfig {
    const NAME: &'static str = "residual-cnn";
    const SOURCE: &'static str = "Li and Yu 2020, arXiv:1912.00862";
}

impl VectorEncoder for ResidualCnnConfig {
    fn build(&self, width: usize, builder: &mut Builder) -> Box<dyn EncoderLayer> {
        let filters = self.filters;
        let branches = self.windows.iter().enumerate().map(|(index, &window)| {
            builder.within(&index.to_string(), |builder| Branch {
                base: Convolution::new(
                    builder,
                    "base",
                    [width; 2],
                    window,
                    Some(Init::xavier(width * window, width * window)),
                ),
                bias: self.first_bias.then(|| builder.bias("base.bias", width, Init::fan_in(width * window))),
                first: NormedConvolution::new(builder, "first", [width, filters], window),
                second: NormedConvolution::new(builder, "second", [filters; 2], window),
                shortcut: NormedConvolution::new(builder, "shortcut", [width, filters], 1),
            })
        });
        Box::new(ResidualCnn { branches: branches.collect(), filters, dropout: self.dropout })
    }
}

struct Branch {
    base: Convolution,
    bias: Option<Parameter>,
    first: NormedConvolution,
    second: NormedConvolution,
    shortcut: NormedConvolution,
}

impl Branch {
    fn forward(&self, pass: &Pass, input: Matrix, spans: &Spans) -> Matrix {
        let mut base = self.base.forward(pass, input, spans);
        if let Some(bias) = self.bias {
            base = add_bias(base, pass.weight(bias));
        }
        let base = tanh(base);
        let main = self.second.forward(pass, tanh(self.first.forward(pass, base.clone(), spans)), spans);
        tanh(main + self.shortcut.forward(pass, base, spans))
    }
}

struct ResidualCnn {
    branches: Vec<Branch>,
    filters: usize,
    dropout: f64,
}

impl EncoderLayer for ResidualCnn {
    fn width(&self) -> usize {
        self.branches.len() * self.filters
    }

    fn forward(&self, pass: &Pass, States { values, spans, .. }: States) -> States {
        let outputs = self.branches.iter().map(|branch| branch.forward(pass, values.clone(), &spans));
        States::new(pass.dropout(Matrix::cat(outputs.collect(), 1), self.dropout), spans)
    }
}
