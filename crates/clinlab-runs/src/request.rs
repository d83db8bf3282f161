//! What is asked of one attempt at a run, and what comes of it.

use std::{path::PathBuf, time::Duration};

use clinlab_spec::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::{
    Holder, Manifest, MonitoredMetric, Observer, Plan, Report, Results, RunFolder, Runs, Status, Stored,
};

/// A request for work on one run. Only the plan bears on the result.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunRequest {
    /// The run.
    pub plan: Plan,
    /// The folder of all runs.
    pub runs: Runs,
    /// The run's own folder there.
    pub dir: PathBuf,
    /// The variant that the run belongs to, for TensorBoard.
    pub variant: String,
    /// The name of a request to train it again from the start. Each request is honoured once.
    pub force: Option<String>,
    /// The epoch after which the run stops, so that a search can compare it with others.
    pub last_epoch: Option<usize>,
    /// A run with the same id, whose model spares this one its training.
    pub twin: Option<PathBuf>,
    /// Whether to train a finished run again if its model has been removed.
    pub needs_model: bool,
    /// The longest stretch of training that a crash may lose.
    pub checkpoint_every: Duration,
}

/// How an attempt ended.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    /// The run's folder. An unfinished replacement lies beside the ordered one.
    pub dir: PathBuf,
    /// The run's record.
    pub manifest: Manifest,
    /// Whether the run's model was trained before this attempt.
    pub reused: bool,
    /// The run's scores. Empty unless it has a model.
    pub results: Results,
    /// Why the run did not finish, if it did not.
    pub error: Option<Error>,
}

impl Outcome {
    /// The outcome of the finished run at `dir`. Its warnings are reported again.
    pub fn reused(dir: PathBuf, manifest: Manifest, observer: &dyn Observer) -> Result<Self> {
        for warning in manifest.all_warnings() {
            observer.report(Report::Warning(warning));
        }
        let results = Results::load(&dir.join(Results::FILE))?;
        Ok(Self { dir, manifest, reused: true, results, error: None })
    }
}

/// What a sweep needs to know of a model, without its data.
pub struct Profile {
    /// The metrics that the model reports.
    #[doc(hidden)]
    pub metrics: Vec<MonitoredMetric>,
    /// The metric that chooses the epoch, if it has epochs.
    #[doc(hidden)]
    pub selects_by: Option<MonitoredMetric>,
    /// Whether a GPU would be of use.
    #[doc(hidden)]
    pub uses_device: bool,
}

impl Profile {
    /// The profile of a neural model that reports `metrics`, of which the first chooses the epoch.
    pub fn of_network(metrics: Vec<MonitoredMetric>) -> Self {
        Self { selects_by: metrics.first().cloned(), metrics, uses_device: true }
    }

    /// The reported metric that sums a run up.
    #[doc(hidden)]
    pub fn monitored_metric(&self) -> Option<&MonitoredMetric> {
        self.metrics.iter().find(|&metric| Some(metric) == self.selects_by.as_ref()).or(self.metrics.first())
    }
}

/// About how many bytes a run takes on disk.
#[derive(Clone, Copy, Default)]
pub struct Size {
    /// Once the run has finished.
    pub kept: u64,
    /// Beyond that, until then.
    pub checkpoint: u64,
}

impl RunRequest {
    /// The living process that has the run's lease.
    pub fn holder(&self) -> Option<Holder> {
        self.runs.leases(&self.dir).holder(&self.dir)
    }
}

impl RunFolder {
    /// Records the `error` that ended an attempt at `request` whose process did not live to record it. A finished
    /// run's record stands, and then there is no outcome.
    pub fn record_lost_attempt(mut self, request: &RunRequest, error: &Error) -> Result<Option<Outcome>> {
        let is_interrupted = error.kind() == ErrorKind::Interrupted;
        if self.manifest().ok().flatten().is_some_and(|manifest| manifest.status == Status::Finished) {
            self.path = Self::replacement_of(&self.home);
        }
        let mut manifest = match self.manifest() {
            Ok(Some(manifest)) if manifest.status == Status::Running => manifest,
            Ok(Some(manifest)) if manifest.status != Status::Finished && !is_interrupted => manifest,
            // It ended while the data was being read, before any manifest was written.
            Ok(None) if self.path == self.home && !is_interrupted => Manifest {
                id: request.plan.id.clone(),
                seed: request.plan.seed,
                settings: request.plan.settings.clone(),
                inputs: request.plan.inputs.clone(),
                forced_by: request.force.clone(),
                ..Manifest::default()
            },
            _ => return Ok(None),
        };
        if is_interrupted {
            manifest.status = Status::Interrupted;
        } else {
            let text = [error.message(), error.remedy()].join("; ");
            (manifest.status, manifest.diverged) = (Status::Failed, false);
            manifest.error = Some(text.trim_end_matches("; ").into());
        }
        self.record(&manifest)?;
        let (results, error) = (Results::default(), Some(error.clone()));
        Ok(Some(Outcome { dir: self.path, manifest, reused: false, results, error }))
    }
}
