//! How layers declare their parameters.

use burn::tensor::Device;
use clinlab_kernels::matrix;
use clinlab_runs::Array;
use clinlab_spec::{Error, Result};

use crate::{Init, Parameter, Weight, Weights};

/// Stored values for parameters to start from.
pub trait Stock {
    /// The matrix of this name and shape, or nothing if it may start at random.
    fn take(&mut self, name: &str, shape: [usize; 2]) -> Result<Option<Array>>;
}

/// Collects the parameters that layers declare. Its first error waits for [`Builder::finish`].
pub struct Builder {
    /// Unset, the values are about to be replaced, so none is drawn.
    seed: Option<u64>,
    prefix: String,
    weights: Weights,
    declared: usize,
    is_frozen: bool,
    /// With the length of the prefix that its names lack.
    stock: Option<(Box<dyn Stock>, usize)>,
    error: Option<Error>,
}

impl Builder {
    /// The most values that a model may have: 8 GiB of them.
    pub const MOST_VALUES: usize = 1 << 31;

    /// Starts a model whose first values `seed` chooses.
    pub fn new(seed: u64, device: &Device) -> Self {
        Self { seed: Some(seed), ..Self::blank(device) }
    }

    /// Starts a model whose values will be restored, or only counted.
    pub fn blank(device: &Device) -> Self {
        let weights = Weights { all: Vec::new(), device: device.clone() };
        Self {
            seed: None,
            prefix: String::new(),
            weights,
            declared: 0,
            is_frozen: false,
            stock: None,
            error: None,
        }
    }

    /// Puts `name` and a dot before the names that `declare` uses.
    pub fn within<T>(&mut self, name: &str, declare: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.prefix.clone();
        self.prefix = format!("{outer}{name}.");
        let declared = declare(self);
        self.prefix = outer;
        declared
    }

    /// If `frozen`, training leaves alone what `declare` declares.
    pub fn frozen_if<T>(&mut self, frozen: bool, declare: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.is_frozen;
        self.is_frozen |= frozen;
        let declared = declare(self);
        self.is_frozen = outer;
        declared
    }

    /// Takes the first values of what `declare` declares from `stock`, if there is one.
    pub fn stocked<T>(
        &mut self,
        stock: Option<impl Stock + 'static>,
        declare: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.stock = stock.map(|stock| (Box::new(stock) as _, self.prefix.len()));
        let declared = declare(self);
        self.stock = None;
        declared
    }

    /// Declares a matrix.
    pub fn parameter(&mut self, name: &str, shape: [usize; 2], init: Init) -> Parameter {
        let first =
            self.first_value(&format!("{}{name}", self.prefix), shape, init).unwrap_or_else(|error| {
                self.error = Some(error);
                Array::zeros([1, 1])
            });
        self.given(name, first, !self.is_frozen)
    }

    /// After an error nothing more is allocated.
    fn first_value(&mut self, name: &str, shape: [usize; 2], init: Init) -> Result<Array> {
        self.error.take().map_or(Ok(()), Err)?;
        let stocked = self.stock.as_mut().map(|(stock, skipped)| stock.take(&name[*skipped..], shape));
        let stocked = stocked.transpose()?.flatten();
        self.declared = self.declared.saturating_add(shape[0].saturating_mul(shape[1]));
        if self.declared > Self::MOST_VALUES {
            let message = format!("the model has over {} parameters, which is the limit", Self::MOST_VALUES);
            return Err(Error::input(message).help("make the encoder or the head smaller"));
        }
        Ok(stocked.unwrap_or_else(|| {
            self.seed.map_or_else(|| Array::zeros(shape), |seed| init.draw(shape, seed, name))
        }))
    }

    /// Declares a matrix whose first value is at hand.
    pub fn given(&mut self, name: &str, first: Array, trainable: bool) -> Parameter {
        let value = matrix(first.values, first.shape, &self.weights.device);
        self.weights.all.push(Weight {
            name: format!("{}{name}", self.prefix),
            value,
            trainable,
            is_statistic: false,
        });
        Parameter(self.weights.all.len() - 1)
    }

    /// Declares a row that training sets through [`Pass::record`](crate::Pass::record), and not by its gradient.
    pub fn statistic(&mut self, name: &str, width: usize, first: f32) -> Parameter {
        let parameter = self.given(name, Array { shape: [1, width], values: vec![first; width] }, false);
        self.weights.all[parameter.0].is_statistic = true;
        parameter
    }

    /// The declared matrices.
    pub fn finish(self) -> Result<Weights> {
        self.error.map_or(Ok(self.weights), Err)
    }
}
