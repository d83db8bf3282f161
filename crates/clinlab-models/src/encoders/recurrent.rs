use clinlab_kernels::{RecurrentCell, recur};
use clinlab_nn::{Builder, Dense, Init, Parameter, Pass};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{EncoderLayer, States, VectorEncoder};

#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct RnnSizes {
    /// The hidden size of each direction.
    #[default(256)]
    #[schemars(range(min = 1, max = 2048))]
    hidden: usize,
    /// The number of stacked layers.
    #[default(1)]
    #[schemars(range(min = 1, max = 16))]
    layers: usize,
    /// The dropout probability for each layer's output.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: f64,
}

/// A bidirectional LSTM. It runs over each note's true length, without padding.
#[derive(Deserialize, JsonSchema)]
pub struct BiLstmConfig {
    #[serde(flatten)]
    sizes: RnnSizes,
}

impl Component for BiLstmConfig {
    const NAME: &'static str = "bilstm";
    const SOURCE: &'static str = "Hochreiter and Schmidhuber 1997, doi:10.1162/neco.1997.9.8.1735";
}

impl VectorEncoder for BiLstmConfig {
    fn build(&self, width: usize, builder: &mut Builder) -> Box<dyn EncoderLayer> {
        Box::new(Rnn::new(RecurrentCell::Lstm, 2, &self.sizes, width, builder))
    }

    fn final_states(&self) -> Option<usize> {
        Some(2 * self.sizes.hidden)
    }
}

/// A bidirectional GRU. It runs over each note's true length, without padding.
#[derive(Deserialize, JsonSchema)]
pub struct BiGruConfig {
    #[serde(flatten)]
    sizes: RnnSizes,
}

impl BiGruConfig {
    /// One layer, with no dropout.
    pub(crate) fn plain(width: usize, hidden: usize, builder: &mut Builder) -> Box<dyn EncoderLayer> {
        Self { sizes: RnnSizes { hidden, ..RnnSizes::default() } }.build(width, builder)
    }
}

impl Component for BiGruConfig {
    const NAME: &'static str = "bigru";
    const SOURCE: &'static str = "Cho et al. 2014, arXiv:1406.1078";
}

impl VectorEncoder for BiGruConfig {
    fn build(&self, width: usize, builder: &mut Builder) -> Box<dyn EncoderLayer> {
        Box::new(Rnn::new(RecurrentCell::Gru, 2, &self.sizes, width, builder))
    }

    fn final_states(&self) -> Option<usize> {
        Some(2 * self.sizes.hidden)
    }
}

/// A unidirectional GRU, which reads forwards only.
#[derive(Deserialize, JsonSchema)]
pub struct GruConfig {
    #[serde(flatten)]
    sizes: RnnSizes,
}

impl Component for GruConfig {
    const NAME: &'static str = "gru";
    const SOURCE: &'static str = BiGruConfig::SOURCE;
}

impl VectorEncoder for GruConfig {
    fn build(&self, width: usize, builder: &mut Builder) -> Box<dyn EncoderLayer> {
        Box::new(Rnn::new(RecurrentCell::Gru, 1, &self.sizes, width, builder))
    }

    fn final_states(&self) -> Option<usize> {
        Some(self.sizes.hidden)
    }
}

/// One layer that reads forwards only, with no dropout.
pub(super) fn plain_lstm(width: usize, hidden: usize, builder: &mut Builder) -> Box<dyn EncoderLayer> {
    Box::new(Rnn::new(RecurrentCell::Lstm, 1, &RnnSizes { hidden, ..RnnSizes::default() }, width, builder))
}

/// Each matrix holds the forward direction's gates, then the backward direction's.
struct RnnLayer {
    input: Dense,
    weight: Parameter,
    bias: Parameter,
}

struct Rnn {
    cell: RecurrentCell,
    directions: usize,
    layers: Vec<RnnLayer>,
    width: usize,
    dropout: f64,
}

impl Rnn {
    fn new(
        cell: RecurrentCell,
        directions: usize,
        sizes: &RnnSizes,
        input_width: usize,
        builder: &mut Builder,
    ) -> Self {
        let &RnnSizes { hidden, layers, dropout } = sizes;
        let (gates, init) = (directions * cell.gates() * hidden, Init::fan_in(hidden));
        let layers = (0..layers).map(|index| {
            let inputs = if index == 0 { input_width } else { directions * hidden };
            builder.within(&index.to_string(), |builder| RnnLayer {
                input: Dense {
                    weight: builder.weight("input.weight", [gates, inputs], init),
                    bias: builder.bias("input.bias", gates, init),
                },
                weight: builder.weight("recurrent.weight", [gates, hidden], init),
                bias: builder.bias("recurrent.bias", gates, init),
            })
        });
        Self { cell, directions, layers: layers.collect(), width: directions * hidden, dropout }
    }
}

impl EncoderLayer for Rnn {
    fn width(&self) -> usize {
        self.width
    }

    fn forward(&self, pass: &Pass, States { mut values, spans, .. }: States) -> States {
        for layer in &self.layers {
            let projected = layer.input.forward(pass, values);
            let (weight, bias) = (pass.weight(layer.weight), pass.weight(layer.bias));
            values = recur(self.cell, projected, weight, bias, &spans, pass.precision());
            values = pass.dropout(values, self.dropout);
        }
        let states = States::new(values, spans);
        let last = (self.directions == 1).then(|| states.last_rows());
        states.with_summary(last)
    }
}
