//! The models of an ensemble, as a task sees them.

use std::path::Path;

use burn::tensor::Device;
use clinlab_spec::{Error, Result};

use crate::AnyPredictor;

/// Trained models that are to be combined.
pub trait Members: Send + Sync {
    /// Checks the models, and copies them into the ensemble's folder `model`.
    fn copy_into(&self, model: &Path) -> Result<()>;

    /// Opens the copies. Each comes with its weight, and the weights sum to 1.
    fn open(&self, model: &Path, device: &Device) -> Result<Vec<(f64, Box<dyn AnyPredictor>)>>;

    /// The disk that the copies would take, as far as the models exist.
    fn bytes(&self) -> u64;
}

impl dyn Members {
    /// [`Members::open`], as the predictors of one task.
    pub(crate) fn open_as<P: 'static>(&self, model: &Path, device: &Device) -> Result<Vec<(f64, P)>> {
        let cast = |(weight, member): (f64, Box<dyn AnyPredictor>)| {
            let other_task = |_| {
                Error::input("a member of the ensemble was trained for a different task")
                    .help("combine only models of the same task")
            };
            Ok((weight, *member.into_any().downcast::<P>().map_err(other_task)?))
        };
        self.open(model, device)?.into_iter().map(cast).collect()
    }
}
