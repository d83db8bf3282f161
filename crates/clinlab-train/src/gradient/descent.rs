//! The weights under training, and the step that changes them.

use clinlab_kernels::{Matrix, matrix, squared_norm, to_values};
use clinlab_models::{Pass, Weight, Weights};
use clinlab_runs::{Array, Tensors, random};
use clinlab_spec::{Error, Result};

use super::{GradientLoop, Objective, Train, Update};

/// What one step saw.
pub struct Step {
    pub loss: f64,
    pub gradient_norm: f64,
}

impl Step {
    pub fn is_finite(&self) -> bool {
        self.loss.is_finite() && self.gradient_norm.is_finite()
    }
}

pub struct Descent<'a> {
    rules: &'a GradientLoop,
    seed: u64,
    pub weights: Weights,
    /// What the optimizer remembers about each weight.
    memory: Vec<Vec<Matrix>>,
}

impl<'a> Descent<'a> {
    pub fn new(rules: &'a GradientLoop, weights: Weights, seed: u64) -> Self {
        let memory = weights.all().iter().map(|weight| {
            let slots = if weight.trainable { rules.optimizer.slots() } else { 0 };
            (0..slots).map(|_| weight.value.zeros_like()).collect()
        });
        Self { rules, seed, memory: memory.collect(), weights }
    }

    /// Takes the `step`th step, counted from 1, unless its loss or gradient is not finite.
    pub fn step(&mut self, objective: &dyn Objective, batches: &[Vec<usize>], step: u64, lr: f64) -> Step {
        let examples: usize = batches.iter().map(Vec::len).sum();
        let mut sums: Vec<Option<Matrix>> = vec![None; self.memory.len()];
        let mut losses = Vec::new();
        for (index, batch) in batches.iter().enumerate() {
            let pass = Pass::training(&self.weights, random(self.seed, &format!("dropout {index}"), step));
            let loss = objective.loss(&pass, batch) * (batch.len() as f64 / examples as f64);
            self.weights.keep_statistics(&pass);
            losses.push(loss.clone().without_autodiff());
            for (sum, gradient) in sums.iter_mut().zip(pass.gradients(loss)) {
                *sum = sum.take().into_iter().chain(gradient).reduce(|sum, gradient| sum + gradient);
            }
        }
        let seen = Step {
            gradient_norm: squared_norm(sums.iter().flatten()).sqrt(),
            loss: losses.iter().flat_map(to_values).map(f64::from).sum(),
        };
        if seen.is_finite() {
            let Train { clip_norm, clip_separately, .. } = self.rules.train;
            let is_bias_or_gain = Vec::from_iter(self.weights.all().iter().map(Weight::is_bias_or_gain));
            self.weights.update(|index, weight| match sums[index].take() {
                Some(gradient) => {
                    let norm = || {
                        if clip_separately { squared_norm([&gradient]).sqrt() } else { seen.gradient_norm }
                    };
                    let scale = clip_norm.map_or(1.0, |most| most / (norm() + 1e-6));
                    let gradient = if scale < 1.0 { gradient * scale } else { gradient };
                    let update = Update { step, lr, is_bias_or_gain: is_bias_or_gain[index] };
                    self.rules.optimizer.update(update, weight, gradient, &mut self.memory[index])
                }
                None => weight,
            });
        }
        seen
    }

    /// The weights that training changes. The others come out the same whenever the model is built.
    pub fn trainable(&self) -> Tensors {
        self.weights.store(Weight::changes)
    }

    pub fn set_trainable(&mut self, stored: Tensors) -> Result<()> {
        self.weights.restore(stored, Weight::changes)
    }

    pub fn store(&self) -> Tensors {
        let mut stored = Tensors::default();
        stored.nest("weights/", self.trainable());
        for (weight, memory) in self.weights.all().iter().zip(&self.memory) {
            for (slot, value) in memory.iter().enumerate() {
                let array = Array { shape: value.dims(), values: to_values(value) };
                stored.0.insert(memory_name(&weight.name, slot), array);
            }
        }
        stored
    }

    pub fn restore(&mut self, mut stored: Tensors) -> Result<()> {
        self.set_trainable(stored.unnest("weights/"))?;
        for (weight, memory) in self.weights.all().iter().zip(&mut self.memory) {
            for (slot, value) in memory.iter_mut().enumerate() {
                let name = memory_name(&weight.name, slot);
                let array =
                    stored.0.remove(&name).filter(|array| array.shape == value.dims()).ok_or_else(|| {
                        Error::input(format!("the checkpoint lacks `{name}`"))
                            .help("train again with `--force`")
                    })?;
                *value = matrix(array.values, array.shape, self.weights.device());
            }
        }
        Ok(())
    }
}

fn memory_name(weight: &str, slot: usize) -> String {
    format!("optimizer/{slot}/{weight}")
}
