//! Small layers that several components use.

use burn::tensor::activation::relu;
use clinlab_kernels::{
    Matrix, RowMap, Spans, Windows, add_bias, column_sums, gather, layer_norm, linear, matrix, row_sums, tanh,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Builder, Init, Parameter, Pass};

/// A function applied to each value.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Activation {
    /// The hyperbolic tangent.
    Tanh,
    /// The positive part.
    Relu,
}

impl Activation {
    /// Applies it.
    pub fn apply(self, input: Matrix) -> Matrix {
        match self {
            Self::Tanh => tanh(input),
            Self::Relu => relu(input),
        }
    }
}

/// `input · weightᵀ + bias`, stored as PyTorch's `Linear` is.
pub struct Dense {
    pub(crate) weight: Parameter,
    pub(crate) bias: Parameter,
}

impl Dense {
    /// Declares `name.weight`, drawn from `init`, and `name.bias`.
    pub fn new(builder: &mut Builder, name: &str, inputs: usize, outputs: usize, init: Init) -> Self {
        builder.within(name, |builder| Self {
            weight: builder.parameter("weight", [outputs, inputs], init),
            bias: builder.parameter("bias", [1, outputs], Init::fan_in(inputs)),
        })
    }

    /// Likewise, with PyTorch's first weights.
    pub fn usual(builder: &mut Builder, name: &str, inputs: usize, outputs: usize) -> Self {
        Self::new(builder, name, inputs, outputs, Init::fan_in(inputs))
    }

    /// Maps each row.
    pub fn forward(&self, pass: &Pass, input: Matrix) -> Matrix {
        linear(input, pass.weight(self.weight), pass.weight(self.bias), pass.precision())
    }
}

/// A layer norm.
pub(crate) struct LayerNorm {
    gain: Parameter,
    bias: Parameter,
    epsilon: f32,
}

impl LayerNorm {
    pub fn new(builder: &mut Builder, name: &str, width: usize, epsilon: f32) -> Self {
        builder.within(name, |builder| Self {
            gain: builder.parameter("weight", [1, width], Init::Constant(1.0)),
            bias: builder.parameter("bias", [1, width], Init::Constant(0.0)),
            epsilon,
        })
    }

    pub fn forward(&self, pass: &Pass, input: Matrix) -> Matrix {
        layer_norm(input, pass.weight(self.gain), pass.weight(self.bias), self.epsilon)
    }
}

/// A convolution with one output for each position and no bias.
pub(crate) struct Convolution {
    /// Over the vectors of one window, laid end to end.
    weight: Parameter,
    window: usize,
}

impl Convolution {
    /// Declares `name.weight`, from PyTorch's first weights unless `init` is given.
    pub fn new(
        builder: &mut Builder,
        name: &str,
        [inputs, filters]: [usize; 2],
        window: usize,
        init: Option<Init>,
    ) -> Self {
        let init = init.unwrap_or(Init::fan_in(inputs * window));
        Self {
            weight: builder.parameter(&format!("{name}.weight"), [filters, inputs * window], init),
            window,
        }
    }

    pub fn forward(&self, pass: &Pass, input: Matrix, spans: &Spans) -> Matrix {
        Windows::centred(spans, self.window).convolve(input, pass.weight(self.weight), pass.precision())
    }
}

/// A convolution, and then a batch norm over all positions of the batch, with PyTorch's constants.
pub(crate) struct NormedConvolution {
    convolution: Convolution,
    gain: Parameter,
    bias: Parameter,
    mean: Parameter,
    variance: Parameter,
}

impl NormedConvolution {
    const EPSILON: f32 = 1e-5;
    const MOMENTUM: f32 = 0.1;

    pub fn new(builder: &mut Builder, name: &str, widths @ [_, filters]: [usize; 2], window: usize) -> Self {
        builder.within(name, |builder| Self {
            convolution: Convolution::new(builder, "filters", widths, window, None),
            gain: builder.parameter("batch_norm.weight", [1, filters], Init::Constant(1.0)),
            bias: builder.parameter("batch_norm.bias", [1, filters], Init::Constant(0.0)),
            mean: builder.statistic("batch_norm.running_mean", filters, 0.0),
            variance: builder.statistic("batch_norm.running_var", filters, 1.0),
        })
    }

    pub fn forward(&self, pass: &Pass, input: Matrix, spans: &Spans) -> Matrix {
        let (values, rows) = (self.convolution.forward(pass, input, spans), spans.rows() as f32);
        let (centred, variance) = if pass.is_training() {
            let mean = column_sums(values.clone()) / rows;
            let centred = values - mean.clone();
            let squares = column_sums(centred.clone().square());
            for (statistic, seen) in
                [(self.mean, mean), (self.variance, squares.clone() / (rows - 1.0).max(1.0))]
            {
                pass.record(
                    statistic,
                    pass.weight(statistic) * (1.0 - Self::MOMENTUM)
                        + seen.without_autodiff() * Self::MOMENTUM,
                );
            }
            (centred, squares / rows)
        } else {
            (values - pass.weight(self.mean), pass.weight(self.variance))
        };
        add_bias(
            centred * (pass.weight(self.gain) / (variance + Self::EPSILON).sqrt()),
            pass.weight(self.bias),
        )
    }
}

/// Dense layers, each followed by ReLU and dropout.
pub(crate) struct HiddenLayers {
    layers: Vec<Dense>,
    dropout: f64,
    pub width: usize,
}

impl HiddenLayers {
    pub fn new(builder: &mut Builder, mut width: usize, widths: &[usize], dropout: f64) -> Self {
        let mut layers = Vec::new();
        for (index, &next) in widths.iter().enumerate() {
            layers.push(Dense::usual(builder, &format!("hidden.{index}"), width, next));
            width = next;
        }
        Self { layers, dropout, width }
    }

    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    pub fn forward(&self, pass: &Pass, input: Matrix) -> Matrix {
        self.layers
            .iter()
            .fold(input, |input, layer| pass.dropout(relu(layer.forward(pass, input)), self.dropout))
    }
}

/// The mean of all values, as `[1, 1]`. burn's own full reduction depends on the thread count.
pub fn mean(values: Matrix) -> Matrix {
    let count = values.shape().num_elements();
    column_sums(row_sums(values)) / count as f32
}

/// The mean of each group of the rows of `values`, or zeros for an empty one.
pub(crate) fn means(
    pass: &Pass,
    values: Matrix,
    groups: Vec<impl ExactSizeIterator<Item = usize>>,
) -> Matrix {
    let sizes = group_sizes(pass, &groups);
    gather(values.clone(), RowMap::summing(values.dims()[0], groups)) / sizes
}

/// What turns the sums of `groups` into their means, as a column.
pub(crate) fn group_sizes(pass: &Pass, groups: &[impl ExactSizeIterator]) -> Matrix {
    matrix(groups.iter().map(|group| group.len().max(1) as f32).collect(), [groups.len(), 1], pass.device())
}
