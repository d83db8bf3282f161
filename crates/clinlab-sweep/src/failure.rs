//! Runs that were given up on, grouped by cause.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use clinlab_runs::{Manifest, RunRequest, Stored};
use clinlab_spec::{Error, Result};
use serde::{Deserialize, Serialize};

/// Why a run was given up on.
#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    /// The run's folder.
    pub run: PathBuf,
    /// The cause.
    pub error: Error,
    /// The path of the worker's log.
    pub log: Option<PathBuf>,
}

impl Stored for Failure {
    const FORMAT: u32 = 1;
}

impl Failure {
    /// An earlier failure, of which only the run's manifest tells.
    pub fn recorded(run: &Path, manifest: Option<&Manifest>) -> Self {
        let error = Error::failure(manifest.and_then(|it| it.error.as_deref()).unwrap_or("it failed"));
        Self { run: run.into(), error, log: None }
    }

    /// The error of a run that needed this one as its stage.
    pub(crate) fn as_stage_error(&self) -> Error {
        Error::failure(format!("a stage failed: {}", self.error.message())).help(self.error.remedy())
    }
}

/// Failures that differ only in their numbers.
pub type Cause = Vec<Failure>;

impl Failure {
    /// The commonest cause first.
    pub fn by_cause(failures: impl IntoIterator<Item = Self>) -> Vec<Cause> {
        let mut causes = BTreeMap::<String, Cause>::new();
        for failure in failures {
            let message = failure.error.message().replace(&*failure.run.to_string_lossy(), "");
            causes.entry(message.replace(|c: char| c.is_ascii_digit(), "")).or_default().push(failure);
        }
        let mut causes: Vec<_> = causes.into_values().collect();
        causes.sort_by_key(|cause| std::cmp::Reverse(cause.len()));
        causes
    }
}

/// Where the processes of one submission tell each other which runs they have given up on.
pub trait FailureLog {
    /// Notes why a run failed.
    fn record_failure(&self, request: &RunRequest, failure: &Failure) -> Result<()>;

    /// Why a run failed, if it did.
    fn failure_of(&self, request: &RunRequest) -> Option<Failure>;
}
