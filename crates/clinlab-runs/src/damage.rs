//! Checks a run's files against its manifest.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use serde::Serialize;

use crate::{Cache, Digest, History, Manifest, Results, RunFolder, Runs, Status};

/// A file of a run that is not as the run wrote it.
#[derive(Clone, Debug, Serialize)]
pub struct Damage {
    /// The run's folder.
    pub run: PathBuf,
    /// The file's path in that folder.
    pub file: String,
    /// What is wrong with the file.
    pub cause: String,
    /// Whether the repair is to train again. Otherwise, evaluating the stored model is enough.
    pub needs_training: bool,
}

impl Damage {
    /// Reads the manifest of the run at `dir`, and finds the run's worst damage. A manifest that cannot be read for
    /// another reason, such as a newer format, gives neither.
    pub fn inspect(dir: &Path, cache: &Cache) -> (Option<Manifest>, Option<Self>) {
        match RunFolder::manifest_at(dir) {
            Ok(Some(manifest)) => {
                let damage = Self::find(dir, &manifest, cache);
                (Some(manifest), damage)
            }
            Err(error) if error.is_damage() => {
                (None, Some(Self::new(dir, RunFolder::MANIFEST, "it cannot be parsed", true)))
            }
            _ => (None, None),
        }
    }

    /// The worst damage of a finished or pruned run. Other runs write their files again when they resume.
    fn find(dir: &Path, manifest: &Manifest, cache: &Cache) -> Option<Self> {
        if !matches!(manifest.status, Status::Finished | Status::Pruned) {
            return None;
        }
        if Runs::id_in(dir).is_some_and(|id| id != manifest.id) {
            return Some(Self::new(dir, RunFolder::MANIFEST, "it is the manifest of another run", true));
        }
        let mut files: Vec<_> = manifest.files.iter().collect();
        files.sort_by_key(|(name, _)| (!Manifest::is_in_model(name), !RunFolder::is_from_training(name)));
        for (name, digest) in files {
            let path = dir.join(name);
            let cause = if !path.is_file() {
                "it is missing".into()
            } else {
                match cache.digest(&path) {
                    Ok(found) if found == *digest => continue,
                    Ok(_) => "it differs from the run's manifest".into(),
                    Err(error) => error.message().to_owned(),
                }
            };
            return Some(Self::new(dir, name, &cause, RunFolder::is_from_training(name)));
        }
        let other = disagreeing_file(dir, manifest)?;
        Some(Self::new(dir, RunFolder::MANIFEST, &format!("its score disagrees with {other}"), false))
    }

    fn new(run: &Path, file: &str, cause: &str, needs_training: bool) -> Self {
        Self { run: run.into(), file: file.into(), cause: cause.into(), needs_training }
    }

    /// Whether the stored model itself is damaged.
    pub fn is_in_model(&self) -> bool {
        Manifest::is_in_model(&self.file)
    }

    /// The notice that `run` gives as it repairs the run.
    pub fn repair_notice(&self) -> String {
        let repair = if self.needs_training { "trained" } else { "evaluated" };
        format!("{self}, so this run is {repair} again")
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is damaged: {}", self.run.join(&self.file).display(), self.cause)
    }
}

/// The file that disagrees with the manifest's copy of its scores. Those copies rank runs, and no digest covers them.
fn disagreeing_file(dir: &Path, manifest: &Manifest) -> Option<&'static str> {
    if manifest.files.contains_key(History::FILE) {
        let history = manifest.load_file::<History>(dir, History::FILE);
        if history.is_ok_and(|history| history.selection_scores() != manifest.selection_scores) {
            return Some(History::FILE);
        }
    }
    // The digest of the evaluation is blank until an evaluation has ended.
    if manifest.status != Status::Finished || manifest.evaluation == Digest::default() {
        return None;
    }
    let results = manifest.load_file::<Results>(dir, Results::FILE).unwrap_or_default();
    let score = manifest
        .monitored_metric
        .as_ref()
        .and_then(|monitored_metric| results.get("valid", &monitored_metric.metric));
    (score != manifest.score || !manifest.files.contains_key(Results::FILE)).then_some(Results::FILE)
}
