//! What an operation saves of its input for the backward pass: the values, or a way to compute them again.

use std::sync::{Arc, LazyLock};

use crate::Matrix;

type Recompute = Box<dyn FnOnce() -> Matrix + Send>;

/// The input of an operation whose backward pass needs it. Any matrix converts to one that is simply kept.
#[derive(Clone)]
pub struct Activation {
    /// The values, as the forward pass uses them.
    pub value: Matrix,
    recomputed: Option<Arc<LazyLock<Matrix, Recompute>>>,
}

/// An [`Activation`] between the forward and the backward pass.
#[derive(Clone)]
pub struct SavedActivation(Saved);

#[derive(Clone)]
enum Saved {
    Kept(Box<Matrix>),
    /// Computed at its first use, and freed after its last.
    Recomputed(Arc<LazyLock<Matrix, Recompute>>),
}

impl From<Matrix> for Activation {
    fn from(value: Matrix) -> Self {
        Self { value, recomputed: None }
    }
}

impl Activation {
    /// One that is freed after the forward pass. `recompute` must give the same values, untracked.
    pub fn recomputed(value: Matrix, recompute: impl FnOnce() -> Matrix + Send + 'static) -> Self {
        Self { value, recomputed: Some(Arc::new(LazyLock::new(Box::new(recompute)))) }
    }

    /// What a backward pass holds on to.
    pub fn save(&self) -> SavedActivation {
        SavedActivation(match &self.recomputed {
            Some(recomputed) => Saved::Recomputed(recomputed.clone()),
            None => Saved::Kept(self.value.clone().without_autodiff().into()),
        })
    }

    /// Saves nothing unless there will be a backward pass, so that the forward pass may overwrite the values.
    pub(crate) fn save_if(&self, is_needed: bool) -> Option<SavedActivation> {
        is_needed.then(|| self.save())
    }
}

impl SavedActivation {
    /// The values, untracked.
    pub fn load(self) -> Matrix {
        match self.0 {
            Saved::Kept(value) => *value,
            Saved::Recomputed(recomputed) => Matrix::clone(&recomputed),
        }
    }
}

/// The input that [`Activation::save_if`] saved.
pub(crate) fn load(saved: Option<SavedActivation>) -> Matrix {
    saved.expect("an input is saved whenever a gradient needs it").load()
}
