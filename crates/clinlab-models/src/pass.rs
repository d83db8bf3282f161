//! One forward pass, and the gradients that follow from it.

use std::cell::RefCell;

use burn::tensor::Device;
use clinlab_kernels::{Matrix, dropout};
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
}

impl Pass {
    /// A pass with neither dropout nor gradients.
    pub fn predicting(weights: &Weights) -> Self {
        let values = weights.all().iter().map(|weight| weight.value.clone()).collect();
        Self { values, device: weights.device().clone(), random: None, statistics: RefCell::default() }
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
