//! Small layers that several components use.

use burn::tensor::activation::relu;
use clinlab_kernels::{
    Activation, Matrix, RowMap, Spans, Windows, add_bias, column_sums, gather, layer_norm, linear, matrix,
    row_sums,
};

use crate::{Builder, Init, Parameter, Pass};

/// `input · weightᵀ + bias`, stored as PyTorch's `Linear` is.
pub struct Dense {
    /// `[outputs, inputs]`.
    #[doc(hidden)]
    pub weight: Parameter,
    /// `[1, outputs]`.
    #[doc(hidden)]
    pub bias: Parameter,
}

impl Dense {
    /// Declares `name.weight`, drawn from `init`, and `name.bias`.
    pub fn new(builder: &mut Builder, name: &str, inputs: usize, outputs: usize, init: Init) -> Self {
        builder.within(name, |builder| Self {
            weight: builder.weight("weight", [outputs, inputs], init),
            bias: builder.bias("bias", outputs, Init::fan_in(inputs)),
        })
    }

    /// Declares the same two parameters, initialised as in PyTorch.
    pub fn usual(builder: &mut Builder, name: &str, inputs: usize, outputs: usize) -> Self {
        Self::new(builder, name, inputs, outputs, Init::fan_in(inputs))
    }

    /// Maps each row.
    pub fn forward(&self, pass: &Pass, input: Matrix) -> Matrix {
        linear(input, pass.weight(self.weight), pass.weight(self.bias), pass.precision())
    }
}

/// A layer norm.
#[derive(Clone, Copy)]
pub struct LayerNorm {
    scale: Parameter,
    bias: Option<Parameter>,
    epsilon: f32,
}

impl LayerNorm {
    /// Declares the layer's parameters.
    pub fn new(builder: &mut Builder, name: &str, width: usize, epsilon: f32) -> Self {
        builder.within(name, |builder| Self {
            scale: builder.norm_scale("weight", width),
            bias: Some(builder.bias("bias", width, Init::Constant(0.0))),
            epsilon,
        })
    }

    /// Declares a layer norm that scales and does not shift.
    pub fn without_bias(builder: &mut Builder, name: &str, width: usize, epsilon: f32) -> Self {
        Self { scale: builder.norm_scale(&format!("{name}.weight"), width), bias: None, epsilon }
    }

    /// Maps each row of `input`.
    pub fn forward(&self, pass: &Pass, input: impl Into<Activation>) -> Matrix {
        let scale = pass.weight(self.scale);
        let bias =
            self.bias.map_or_else(|| Matrix::zeros(scale.dims(), pass.device()), |bias| pass.weight(bias));
        layer_norm(input, scale, bias, self.epsilon)
    }
}

/// A convolution with one output for each position and no bias.
pub struct Convolution {
    /// Over the vectors of one window, laid end to end.
    weight: Parameter,
    window: usize,
}

impl Convolution {
    /// Declares `name.weight`, from PyTorch's initialisation unless `init` is given.
    pub fn new(
        builder: &mut Builder,
        name: &str,
        [inputs, filters]: [usize; 2],
        window: usize,
        init: Option<Init>,
    ) -> Self {
        let init = init.unwrap_or(Init::fan_in(inputs * window));
        Self { weight: builder.weight(&format!("{name}.weight"), [filters, inputs * window], init), window }
    }

    /// Maps each row of `input`.
    pub fn forward(&self, pass: &Pass, input: Matrix, spans: &Spans) -> Matrix {
        Windows::centred(spans, self.window).convolve(input, pass.weight(self.weight), pass.precision())
    }
}

/// A convolution, and then a batch norm over all positions of the batch, with PyTorch's constants.
pub struct NormedConvolution {
    convolution: Convolution,
    scale: Parameter,
    bias: Parameter,
    mean: Parameter,
    variance: Parameter,
}

impl NormedConvolution {
    const EPSILON: f32 = 1e-5;
    const MOMENTUM: f32 = 0.1;

    /// Declares the layer's parameters.
    pub fn new(builder: &mut Builder, name: &str, widths @ [_, filters]: [usize; 2], window: usize) -> Self {
        builder.within(name, |builder| Self {
            convolution: Convolution::new(builder, "filters", widths, window, None),
            scale: builder.norm_scale("batch_norm.weight", filters),
            bias: builder.bias("batch_norm.bias", filters, Init::Constant(0.0)),
            mean: builder.statistic("batch_norm.running_mean", filters, 0.0),
            variance: builder.statistic("batch_norm.running_var", filters, 1.0),
        })
    }

    /// Maps each row of `input`.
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
            centred * (pass.weight(self.scale) / (variance + Self::EPSILON).sqrt()),
            pass.weight(self.bias),
        )
    }
}

/// Dense layers, each followed by ReLU and dropout.
pub struct HiddenLayers {
    layers: Vec<Dense>,
    dropout: f64,
    /// The width of the output.
    pub width: usize,
}

impl HiddenLayers {
    /// Declares the layer's parameters.
    pub fn new(builder: &mut Builder, mut width: usize, widths: &[usize], dropout: f64) -> Self {
        let mut layers = Vec::new();
        for (index, &next) in widths.iter().enumerate() {
            layers.push(Dense::usual(builder, &format!("hidden.{index}"), width, next));
            width = next;
        }
        Self { layers, dropout, width }
    }

    /// Whether there is no layer, so that the output is the input.
    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    /// Maps each row of `input`.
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
pub fn means(pass: &Pass, values: Matrix, groups: Vec<impl ExactSizeIterator<Item = usize>>) -> Matrix {
    let sizes = group_sizes(pass, &groups);
    gather(values.clone(), RowMap::summing(values.dims()[0], groups)) / sizes
}

/// What turns the sums of `groups` into their means, as a column.
pub fn group_sizes(pass: &Pass, groups: &[impl ExactSizeIterator]) -> Matrix {
    matrix(groups.iter().map(|group| group.len().max(1) as f32).collect(), [groups.len(), 1], pass.device())
}
