//! One forward pass, and the gradients that follow from it.

use std::cell::RefCell;

use burn::tensor::Device;
use clinlab_kernels::{Matrix, Spans, attend, dropout};
use clinlab_runs::Random;
use rand::Rng;

use crate::{Parameter, Weights};

/// What a layer needs while it computes: the weights, and dropout.
pub struct Pass {
    values: Vec<Matrix>,
    device: Device,
    /// Present in training only.
    random: Option<RefCell<Random>>,
    pub(crate) statistics: RefCell<Vec<(Parameter, Matrix)>>,
    /// Present only while a prediction is explained: the logits of the latest attention, `[queries, positions]`.
    pub(crate) watched: Option<RefCell<Option<Matrix>>>,
}

impl Pass {
    /// A pass with neither dropout nor gradients.
    pub fn predicting(weights: &Weights) -> Self {
        let values = weights.all().iter().map(|weight| weight.value.clone()).collect();
        Self {
            values,
            device: weights.device().clone(),
            random: None,
            statistics: RefCell::default(),
            watched: None,
        }
    }

    /// A pass that tracks the trainable weights, and draws its dropout from `random`.
    pub fn training(weights: &Weights, random: Random) -> Self {
        let values = weights.all().iter().map(|weight| match weight.trainable {
            true => weight.value.clone().autodiff().require_grad(),
            false => weight.value.clone(),
        });
        Self {
            values: values.collect(),
            device: weights.device().clone(),
            random: Some(random.into()),
            statistics: RefCell::default(),
            watched: None,
        }
    }

    /// The value of a parameter.
    pub fn weight(&self, parameter: Parameter) -> Matrix {
        self.values[parameter.0].clone()
    }

    /// Where constants should be made.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Whether it is for training.
    pub fn is_training(&self) -> bool {
        self.random.is_some()
    }

    /// Gives a running statistic its next value, which takes effect after this pass.
    pub fn record(&self, statistic: Parameter, value: Matrix) {
        self.statistics.borrow_mut().push((statistic, value.without_autodiff()));
    }

    /// Pools each span's `values` for each of `queries`, as [`attend`] does. A head's last such attention is what
    /// `explain` shows.
    pub fn attend(&self, queries: Matrix, keys: Matrix, values: Matrix, spans: &Spans) -> Matrix {
        self.show_attention(|| queries.clone().matmul(keys.clone().transpose()));
        attend(queries, keys, values, spans)
    }

    pub(crate) fn show_attention(&self, logits: impl FnOnce() -> Matrix) {
        self.watched.as_ref().map(|watched| watched.replace(Some(logits())));
    }

    /// In training, a number from which to derive further random draws.
    pub fn draw(&self) -> Option<u64> {
        self.random.as_ref().map(|random| random.borrow_mut().random())
    }

    /// The rate and the key of one dropout. Outside training the rate is zero.
    pub fn dropping(&self, rate: f64) -> (f64, u64) {
        (rate > 0.0).then(|| self.draw()).flatten().map_or((0.0, 0), |key| (rate, key))
    }

    /// In training, zeroes a share `rate` of the values and scales up the rest.
    pub fn dropout(&self, input: Matrix, rate: f64) -> Matrix {
        let (rate, key) = self.dropping(rate);
        dropout(input, rate, key)
    }

    /// The gradient of `loss` for each of [`Weights::all`] that is trainable and took part.
    pub fn gradients(self, loss: Matrix) -> Vec<Option<Matrix>> {
        let gradients = loss.backward();
        self.values.iter().map(|value| value.is_tracked().then(|| value.grad(&gradients)).flatten()).collect()
    }
}
