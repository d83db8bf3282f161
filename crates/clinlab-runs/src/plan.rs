//! What identifies a run.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use clinlab_spec::Resolved;
use serde::{Deserialize, Serialize};

use crate::{Build, Digest, Fingerprint, Manifest, RunFolder, Status, entries};

/// The run that a resolved spec stands for, given what its inputs hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Plan {
    /// The digest of all that training computes from.
    pub id: String,
    /// The run's seed.
    pub seed: u64,
    /// The run's inputs, by name.
    pub inputs: BTreeMap<String, Fingerprint>,
    /// The digest of the settings that training reads.
    pub settings: Digest,
    /// The digest of the settings and inputs that only evaluation reads.
    pub evaluation: Digest,
    /// If the plan stands for a run that an earlier version made: what has changed since.
    #[serde(default)]
    pub outdated_by: Vec<String>,
}

impl Plan {
    /// `inputs` are the fingerprints of those of `resolved`.
    pub fn new(resolved: &Resolved, inputs: BTreeMap<String, Fingerprint>) -> Self {
        let contents = |trains: bool| -> BTreeMap<_, _> {
            let chosen = inputs.iter().filter(|(_, input)| input.trains == trains);
            chosen.map(|(name, input)| (name, &input.digest)).collect()
        };
        let settings = Digest::of_value(&resolved.training);
        // Nothing makes a plug-in's author raise a version, so any edit of the program counts.
        let plugin = |trains: bool| {
            resolved.plugins.values().any(|&it| it == trains).then(|| &Build::current().executable)
        };
        let id = Digest::of_value(&(&settings, contents(true), plugin(true))).short().to_owned();
        let evaluation = Digest::of_value(&(&resolved.evaluation, contents(false), plugin(false)));
        let seed = resolved.value("seed").and_then(|seed| seed.as_u64()).unwrap_or(0);
        Self { id, seed, inputs, settings, evaluation, outdated_by: Vec::new() }
    }

    /// Points the plan to the run of `manifest`, which an earlier version made of the same spec and inputs.
    pub fn stand_for(&mut self, manifest: &Manifest, outdated_by: Vec<String>) {
        self.id.clone_from(&manifest.id);
        self.settings.clone_from(&manifest.settings);
        if manifest.status == Status::Finished {
            self.evaluation.clone_from(&manifest.evaluation);
        }
        self.outdated_by = outdated_by;
    }

    /// Whether the plan stands for a run that an earlier version made.
    pub fn is_outdated(&self) -> bool {
        !self.outdated_by.is_empty()
    }

    /// The first input whose content differs from what `other` records for the same file.
    pub fn changed_input(&self, other: &BTreeMap<String, Fingerprint>) -> Option<&Path> {
        let differs = |name: &String, ours: &Fingerprint| {
            other.get(name).is_some_and(|theirs| theirs.path == ours.path && theirs.digest != ours.digest)
        };
        self.inputs.iter().find(|(name, ours)| differs(name, ours)).map(|(_, ours)| ours.path.as_path())
    }

    /// Whether `manifest` records an evaluation with the present settings and test sets.
    pub fn is_evaluated_in(&self, manifest: &Manifest) -> bool {
        manifest.evaluation == self.evaluation
    }

    /// Says why an unfinished run of the same settings is not the one being resumed at `dir`, if there is one.
    pub fn abandoned_run(&self, dir: &Path) -> Option<String> {
        let prefix = format!("{}-", self.seed);
        let has_our_seed = |folder: &PathBuf| {
            folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&prefix))
        };
        entries(dir.parent()?).into_iter().filter(has_our_seed).find_map(|folder| {
            let Manifest { settings, status, inputs, .. } = RunFolder::manifest_at(&folder).ok()??;
            let changed = self
                .changed_input(&inputs)
                .filter(|_| settings == self.settings && status != Status::Finished)?;
            Some(format!(
                "{} has changed, so {} cannot resume; this is a new run",
                changed.display(),
                folder.display()
            ))
        })
    }
}
