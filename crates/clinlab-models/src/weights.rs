//! The named matrices of a model, and how they start.

use burn::tensor::Device;
use clinlab_kernels::{Gradient, Matrix, UpdateRule, WeightUpdate, matrix, to_values};
use clinlab_runs::{Array, Tensors, random};
use clinlab_spec::{Error, Result};
use rand::Rng;
use rand_distr::StandardNormal;

use crate::Pass;

/// The handle of one matrix in [`Weights`].
#[derive(Clone, Copy, Debug)]
pub struct Parameter(pub(crate) usize);

/// The distribution that a parameter is first drawn from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Init {
    /// Uniform between minus this bound and the bound.
    Uniform(f64),
    /// Normal around zero, with this standard deviation.
    Normal(f64),
    /// This value throughout.
    Constant(f32),
}

impl Init {
    /// PyTorch's default for a layer with this many inputs.
    pub fn fan_in(inputs: usize) -> Self {
        Self::Uniform((inputs as f64).sqrt().recip())
    }

    /// Glorot and Bengio's uniform distribution.
    pub fn xavier(inputs: usize, outputs: usize) -> Self {
        Self::Uniform((6.0 / (inputs + outputs) as f64).sqrt())
    }

    /// The values depend on `seed` and `name` alone, so adding a parameter moves no other.
    #[doc(hidden)]
    pub fn draw(self, shape: [usize; 2], seed: u64, name: &str) -> Array {
        let mut random = random(seed, name, 0);
        let mut next = || match self {
            Self::Uniform(bound) => (random.random::<f32>() * 2.0 - 1.0) * bound as f32,
            Self::Normal(deviation) => random.sample::<f32, _>(StandardNormal) * deviation as f32,
            Self::Constant(value) => value,
        };
        Array { shape, values: (0..shape[0] * shape[1]).map(|_| next()).collect() }
    }
}

/// One matrix of a model.
#[derive(Clone)]
#[non_exhaustive]
pub struct Weight {
    /// Its dotted name in a stored model.
    pub name: String,
    /// Its present value.
    pub value: Matrix,
    /// Whether gradients change it.
    pub trainable: bool,
    /// Whether it is a running statistic, which each training pass sets.
    pub is_statistic: bool,
}

impl Weight {
    /// Whether training changes it in either way.
    pub fn changes(&self) -> bool {
        self.trainable || self.is_statistic
    }

    /// Whether it is a bias, or the gain of a norm.
    pub fn is_bias_or_gain(&self) -> bool {
        is_bias_or_gain(&self.name)
    }

    /// The number of a checkpoint's matrices that this weight holds end to end.
    pub fn stacked_matrices(&self) -> usize {
        if self.name.contains(STACKED) { STACKED_PARTS.len() } else { 1 }
    }
}

/// One product gives the queries, keys and values, so their three stored layers are stacked under this name.
pub(crate) const STACKED: &str = "query_key_value";
pub(crate) const STACKED_PARTS: [&str; 3] = ["query", "key", "value"];

pub(crate) fn is_bias_or_gain(name: &str) -> bool {
    ["bias", "LayerNorm.weight", "layer_norm.weight", "batch_norm.weight"]
        .iter()
        .any(|ending| name.ends_with(ending))
}

/// All matrices of a model, in the order of their declaration.
#[derive(Clone)]
pub struct Weights {
    pub(crate) all: Vec<Weight>,
    pub(crate) device: Device,
}

impl Weights {
    /// Every matrix.
    pub fn all(&self) -> &[Weight] {
        &self.all
    }

    /// Where they are.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The number of values.
    pub fn count(&self) -> usize {
        self.all.iter().map(|weight| weight.value.shape().num_elements()).sum()
    }

    /// The number of values that training changes.
    pub fn trainable_count(&self) -> usize {
        self.all
            .iter()
            .filter(|weight| weight.trainable)
            .map(|weight| weight.value.shape().num_elements())
            .sum()
    }

    /// Takes one optimizer step on each matrix that has a gradient, by its `rule`, and renews its optimizer state.
    pub fn apply_gradients(
        &mut self,
        gradients: Vec<Option<Gradient>>,
        states: &mut [Vec<Matrix>],
        rule: impl Fn(&Weight) -> UpdateRule,
    ) {
        // Each value is handed over, so that it can be changed in place. A clone would make the step copy it.
        let placeholder = matrix(vec![0.0], [1, 1], &Device::flex());
        let (mut indices, mut updates) = (Vec::new(), Vec::new());
        for (index, gradient) in gradients.into_iter().enumerate() {
            let Some(gradient) = gradient else { continue };
            let rule = rule(&self.all[index]);
            let weight = std::mem::replace(&mut self.all[index].value, placeholder.clone());
            indices.push(index);
            updates.push(WeightUpdate { rule, weight, gradient, state: std::mem::take(&mut states[index]) });
        }
        for (index, updated) in indices.into_iter().zip(WeightUpdate::apply_all(updates)) {
            (self.all[index].value, states[index]) = updated;
        }
    }

    /// Takes the running statistics that `pass` has recorded.
    pub fn keep_statistics(&mut self, pass: &Pass) {
        pass.statistics.take().into_iter().for_each(|(parameter, value)| self.all[parameter.0].value = value);
    }

    /// Copies the matrices that `keep` accepts to main memory.
    pub fn store(&self, keep: impl Fn(&Weight) -> bool) -> Tensors {
        let stored = |weight: &Weight| {
            (weight.name.clone(), Array { shape: weight.value.dims(), values: to_values(&weight.value) })
        };
        Tensors(self.all.iter().filter(|weight| keep(weight)).map(stored).collect())
    }

    /// Reads back what [`Weights::store`] gave for the same `keep`.
    pub fn restore(&mut self, mut stored: Tensors, keep: impl Fn(&Weight) -> bool) -> Result<()> {
        let mismatch = |cause: String| {
            Error::input(format!("the stored weights do not fit the model: {cause}"))
                .help("use the spec and labels that they were saved with, or train again with `--force`")
        };
        for weight in self.all.iter_mut().filter(|weight| keep(weight)) {
            let (name, shape) = (&weight.name, weight.value.dims());
            let array = stored.0.remove(name).ok_or_else(|| mismatch(format!("`{name}` is missing")))?;
            if array.shape != shape {
                return Err(mismatch(format!("`{name}` is {:?}, not {shape:?}", array.shape)));
            }
            weight.value = matrix(array.values, shape, &self.device);
        }
        stored.0.keys().next().map_or(Ok(()), |name| Err(mismatch(format!("`{name}` is left over"))))
    }
}
