//! The weights under training, and the step that changes them.

use std::ops::Add;

use clinlab_kernels::{Gradient, Matrix, Precision, matrix, reserved_mib, to_values};
use clinlab_models::{Pass, Weight, Weights};
use clinlab_runs::{Array, Observer, Tensors, random};
use clinlab_spec::{Error, Result};

use super::{Objective, StepExamples, TrainConfig, Trainer, Update, clipping};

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

pub struct TrainState<'a> {
    trainer: &'a Trainer,
    seed: u64,
    pub weights: Weights,
    /// What the optimizer remembers about each weight.
    optimizer_state: Vec<Vec<Matrix>>,
    /// The most that a GPU has held after a backward pass.
    pub peak_device_mib: Option<u64>,
}

impl<'a> TrainState<'a> {
    pub fn new(trainer: &'a Trainer, weights: Weights, seed: u64) -> Self {
        let optimizer_state = weights.all().iter().map(|weight| {
            let slots = if weight.trainable { trainer.optimizer.slots() } else { 0 };
            (0..slots).map(|_| weight.value.zeros_like()).collect()
        });
        Self { trainer, seed, optimizer_state: optimizer_state.collect(), weights, peak_device_mib: None }
    }

    /// Whether an example's loss depends on the others in its batch, so that a step cannot be divided.
    pub fn needs_whole_steps(&self, objective: &dyn Objective) -> bool {
        objective.sees_padding() || self.weights.all().iter().any(|weight| weight.is_statistic)
    }

    /// Takes the `step`th step, counted from 1, on `examples` in batches of `batch_size`. Nothing is read from a GPU
    /// until it ends, so one that turns out not to be finite has spoilt the weights. A stop between two batches leaves
    /// the weights as they were.
    pub fn step(
        &mut self,
        objective: &dyn Objective,
        examples: &[usize],
        batch_size: usize,
        step: u64,
        lr: f64,
        observer: &dyn Observer,
    ) -> Result<Step> {
        let precision = match self.trainer.train.precision {
            super::TrainPrecision::F32 => Precision::F32,
            super::TrainPrecision::Tf32 => Precision::Tf32,
            super::TrainPrecision::Bf16 => Precision::Bf16,
        };
        let batch_size = if self.needs_whole_steps(objective) { examples.len() } else { batch_size };
        let shared = StepExamples::new(examples);
        let mut sums: Vec<Option<Gradient>> = vec![None; self.optimizer_state.len()];
        let mut losses = Vec::new();
        for (index, batch) in examples.chunks(batch_size).enumerate() {
            observer.proceed()?;
            let pass = Pass::training(&self.weights, random(self.seed, &format!("dropout {index}"), step))
                .with_precision(precision);
            let loss = objective.loss(&pass, batch, &shared);
            self.weights.keep_statistics(&pass);
            losses.push(loss.clone().without_autodiff());
            for (sum, gradient) in sums.iter_mut().zip(pass.gradients(loss)) {
                *sum = sum.take().into_iter().chain(gradient).reduce(Gradient::add);
            }
            self.peak_device_mib = self.peak_device_mib.max(reserved_mib(self.weights.device()));
        }
        let norm = Gradient::norm(sums.iter().flatten()).unwrap_or_else(|| losses[0].zeros_like());
        let rule = |weight: &Weight| {
            self.trainer.optimizer.rule(Update { step, lr, is_bias_or_gain: weight.is_bias_or_gain() })
        };
        self.weights.apply_gradients(self.clip(sums, &norm), &mut self.optimizer_state, rule);
        let seen = to_values(&Matrix::cat([vec![norm], losses].concat(), 0));
        Ok(Step { gradient_norm: seen[0].into(), loss: seen[1..].iter().copied().map(f64::from).sum() })
    }

    /// `norm` is that of all `gradients` together.
    fn clip(&self, gradients: Vec<Option<Gradient>>, norm: &Matrix) -> Vec<Option<Gradient>> {
        let TrainConfig { clip_norm: Some(most), clip_separately, .. } = self.trainer.train else {
            return gradients;
        };
        let factor = clipping::clip_factor(norm.clone(), most);
        let clip = |gradient: Gradient, weight: &Weight| match clip_separately {
            true => clipping::clip_separately(gradient, weight.stacked_matrices(), most),
            false => gradient.times(factor.clone()),
        };
        gradients
            .into_iter()
            .zip(self.weights.all())
            .map(|(gradient, weight)| Some(clip(gradient?, weight)))
            .collect()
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
        for (weight, optimizer_state) in self.weights.all().iter().zip(&self.optimizer_state) {
            for (slot, value) in optimizer_state.iter().enumerate() {
                let array = Array { shape: value.dims(), values: to_values(value) };
                stored.0.insert(state_name(&weight.name, slot), array);
            }
        }
        stored
    }

    pub fn restore(&mut self, mut stored: Tensors) -> Result<()> {
        self.set_trainable(stored.unnest("weights/"))?;
        for (weight, optimizer_state) in self.weights.all().iter().zip(&mut self.optimizer_state) {
            for (slot, value) in optimizer_state.iter_mut().enumerate() {
                let name = state_name(&weight.name, slot);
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

fn state_name(weight: &str, slot: usize) -> String {
    format!("optimizer/{slot}/{weight}")
}
