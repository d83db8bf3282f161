//! Small layers that several components use.

use burn::tensor::activation::relu;
use clinlab_kernels::{Matrix, layer_norm, linear, tanh};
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

    /// Maps each row.
    pub fn forward(&self, pass: &Pass, input: Matrix) -> Matrix {
        linear(input, pass.weight(self.weight), pass.weight(self.bias))
    }
}

/// A layer norm.
pub(crate) struct Norm {
    gain: Parameter,
    bias: Parameter,
    epsilon: f32,
}

impl Norm {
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
            layers.push(Dense::new(builder, &format!("hidden.{index}"), width, next, Init::fan_in(width)));
            width = next;
        }
        Self { layers, dropout, width }
    }

    pub fn forward(&self, pass: &Pass, input: Matrix) -> Matrix {
        self.layers
            .iter()
            .fold(input, |input, layer| pass.dropout(relu(layer.forward(pass, input)), self.dropout))
    }
}

/// The mean of all values, as `[1, 1]`. burn's own full reduction depends on the thread count.
pub(crate) fn mean(values: Matrix) -> Matrix {
    let count = values.shape().num_elements();
    values.sum_dim(1).sum_dim(0) / count as f32
}
