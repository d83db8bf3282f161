//! `manifest.json`: what a run is, what it read, who made it and what it wrote.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use clinlab_spec::{AtPath, Error, Input, Result};
use serde::{Deserialize, Serialize};

use crate::{Attempt, Build, Digest, FlowStep, Leak, MonitoredMetric, Observer, Report, Stored};

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// Under way, or killed without notice.
    #[default]
    Running,
    /// Trained and evaluated.
    Finished,
    /// Stopped by an error.
    Failed,
    /// Stopped on request, and ready to resume.
    Interrupted,
    /// Stopped at an epoch where a search judges it. It resumes only if it is chosen to.
    Pruned,
}

/// The content of one input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// Where the input was read from.
    pub path: PathBuf,
    /// What the input held.
    pub digest: Digest,
    /// Whether the input is part of the run's id.
    pub trains: bool,
}

impl Fingerprint {
    /// Takes the `digest` of each input that no stage makes, and keys the result by its name.
    pub fn of_all(
        inputs: &[Input],
        digest: impl Fn(&Path) -> Result<Digest>,
    ) -> Result<BTreeMap<String, Self>> {
        let read = |input: &Input| {
            let digest = input
                .made_by
                .as_ref()
                .map_or_else(|| digest(&input.path), |run| Ok(Digest::of_value(run)))?;
            Ok((input.name.clone(), Self { path: input.path.clone(), digest, trains: input.trains }))
        };
        inputs.iter().map(read).collect()
    }
}

/// The content of one step between a run's inputs and its training.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataFingerprint {
    /// What the step held.
    pub digest: Digest,
    /// The step's size in words, such as `440 train, 207 valid`.
    pub size: String,
}

/// What a run made of its inputs. None of it depends on how they were named, encoded or compressed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preparation {
    /// The examples' ids, patients and texts.
    pub cohort: DataFingerprint,
    /// Which of the examples each set has, in order.
    pub split: DataFingerprint,
    /// The labels to score, and each example's.
    pub labels: DataFingerprint,
    /// The values of the features, if the model reads any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub features: Option<DataFingerprint>,
    /// The tokens, if the task has one vocabulary.
    pub vocabulary: Option<DataFingerprint>,
}

/// The record of a run. It is written last, so that it vouches for the other files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    /// The digest of all that training computes from.
    pub id: String,
    /// The seed.
    pub seed: u64,
    /// How far the run has come.
    pub status: Status,
    /// Why the run failed, if it did.
    pub error: Option<String>,
    /// Whether the run failed by leaving the finite numbers, as it would again.
    pub diverged: bool,
    /// The request to train the run again that it answers, if any.
    pub forced_by: Option<String>,
    /// The metric that summarises the run.
    #[serde(rename = "yardstick")]
    pub monitored_metric: Option<MonitoredMetric>,
    /// The run's model's score by that metric, on the validation split.
    pub score: Option<f64>,
    /// The score that chooses the epoch, after each, and negated if lower is better.
    #[serde(rename = "merits")]
    pub selection_scores: Vec<f64>,
    /// Whether the run's data was simulated.
    pub synthetic: bool,
    /// The digest of the settings that training reads.
    pub settings: Digest,
    /// The digest of the settings and inputs that only evaluation reads.
    pub evaluation: Digest,
    /// The inputs, by name.
    pub inputs: BTreeMap<String, Fingerprint>,
    /// The fingerprints of what the run made of its inputs.
    pub preparation: Preparation,
    /// The version of each component, table and part of the engine, by `kind/name`.
    pub components: BTreeMap<String, u32>,
    /// Counts from training, such as `parameters` and `best_epoch`.
    pub counts: BTreeMap<String, u64>,
    /// What was left out of its data, and why.
    pub flow: Vec<FlowStep>,
    /// The leaks that the audit of its data found and did not remove.
    pub leaks: Vec<Leak>,
    /// The digest of what the audit left out of training, which depends on test sets that are no part of the id.
    #[serde(default)]
    pub exclusions: Digest,
    /// The keys of the pretrained weights whose training data is unknown.
    #[serde(default)]
    pub unknown_provenance: Vec<String>,
    /// The warnings about the run's data, those of the leaks included.
    pub data_warnings: Vec<String>,
    /// The warnings from training.
    pub warnings: Vec<String>,
    /// The warnings from the latest evaluation.
    pub evaluation_warnings: Vec<String>,
    /// Each process that worked on it, in order.
    pub attempts: Vec<Attempt>,
    /// The digest of each finished file, by its path in the run's folder.
    pub files: BTreeMap<String, Digest>,
}

impl Manifest {
    /// Tells `observer` if another build of the program has worked on the run.
    pub fn note_another_build(&self, observer: &dyn Observer) {
        if !self.is_by_this_build() {
            observer.report(Report::Note(
                "another build of clinlab worked on this run; pass `--force` to train it again with this build",
            ));
        }
    }

    /// Every warning, in the order of the work.
    pub fn all_warnings(&self) -> impl Iterator<Item = &String> {
        self.data_warnings.iter().chain(&self.warnings).chain(&self.evaluation_warnings)
    }

    /// The text of one of the files of its run, which is at `dir`, if it wrote one of this name.
    pub fn read(&self, dir: &Path, name: &str) -> Result<Option<String>> {
        let (Some(digest), path) = (self.files.get(name), dir.join(name)) else { return Ok(None) };
        if Digest::of_file(&path)? != *digest {
            return Err(Error::input(format!("{} differs from the run's manifest", path.display()))
                .help("remove it, and repeat `clinlab run`"));
        }
        std::fs::read_to_string(&path).map(Some).reading(&path)
    }

    /// Reads a file in one of the stored formats, checked as by [`Manifest::read`].
    pub fn load_file<T: Stored + Default>(&self, dir: &Path, name: &str) -> Result<T> {
        self.read(dir, name)?.map_or(Ok(T::default()), |text| T::from_json(&text, &dir.join(name)))
    }

    /// Whether the run answers this request to train again.
    pub(crate) fn is_forced_by(&self, request: &str) -> bool {
        self.forced_by.as_deref() == Some(request)
    }

    /// Whether the run counts for a command that may have made a request to train again.
    pub fn counts_under(&self, force: Option<&str>) -> bool {
        force.is_none_or(|request| self.is_forced_by(request))
    }

    /// Whether a name among the manifest's `files` is that of a part of the model.
    pub fn is_in_model(name: &str) -> bool {
        name.starts_with("model/")
    }

    /// Whether the manifest lists a model. `clean` can remove a finished run's.
    pub fn has_model(&self) -> bool {
        self.files.keys().any(|name| Self::is_in_model(name))
    }

    /// The time that the run's attempts took, but for any that were killed.
    pub fn seconds(&self) -> f64 {
        self.attempts.iter().filter_map(|attempt| attempt.seconds).sum()
    }

    /// Whether every attempt was made by the build that is running.
    pub fn is_by_this_build(&self) -> bool {
        self.attempts.iter().all(|attempt| attempt.build == *Build::current())
    }
}

impl Stored for Manifest {
    /// The format covers the folder's layout too, and the lines of `predictions/` and `labels/`.
    const FORMAT: u32 = 1;
}
