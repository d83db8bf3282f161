//! The stored models of a run, opened to be evaluated.

use std::path::Path;

use burn::tensor::Device;
use clinlab_data::{Example, Prepared};
use clinlab_runs::{Observer, RunFolder};
use clinlab_spec::Result;
use clinlab_tasks::{AnyPredictor, Calibrated, CalibrationSet, Evaluation};

use crate::Experiment;

pub(super) struct TrainedModels {
    pub kept: Box<dyn AnyPredictor>,
    /// A refitted model has trained on the validation split, so the model before it is scored there.
    before_refit: Option<Box<dyn AnyPredictor>>,
}

impl TrainedModels {
    /// Opens those in the folder `model`, and calibrates the one that is kept.
    pub fn open(
        experiment: &Experiment,
        data: &Prepared,
        model: &Path,
        device: &Device,
        observer: &dyn Observer,
    ) -> Result<(Self, Option<Calibrated>)> {
        let open = |folder: &Path| experiment.pipeline.clone().open(folder, device);
        let before_refit =
            experiment.refits.then(|| open(&model.join(RunFolder::BEFORE_REFIT))).transpose()?;
        let mut kept = open(model)?;
        let valid =
            CalibrationSet { examples: &data.corpus.valid, balancing: data.corpus.balancing.as_ref() };
        let calibrated = kept.calibrate_on(valid, observer)?;
        Ok((Self { kept, before_refit }, calibrated))
    }

    /// Scores the held-out set with this `name`.
    pub fn evaluate<'a>(
        &'a self,
        name: &str,
        examples: &'a [Example],
        observer: &dyn Observer,
    ) -> Result<Evaluation<'a>> {
        self.before_refit
            .as_ref()
            .filter(|_| name == "valid")
            .unwrap_or(&self.kept)
            .evaluate_set(name, examples, observer)
    }
}
