//! All that a scheduler reads or writes while it decides. The runs folder is the real store, and tests keep one in memory.

use std::path::Path;

use clinlab_runs::{Damage, History, Manifest, Results, RunFolder, RunRequest, Status, Stored};
use clinlab_spec::Result;

use crate::search::Proposal;

/// Where runs, their leases and the searches' proposals are kept.
pub trait RunStore: Send + Sync {
    /// What is stored of a run.
    fn read(&self, request: &RunRequest) -> FolderState;

    /// Whether a living process is working on a run.
    fn is_leased(&self, request: &RunRequest) -> bool;

    /// The values that were chosen for a trial, if any process has chosen them.
    fn proposal(&self, path: &Path) -> Result<Option<Proposal>>;

    /// Records the values of a trial, unless another process was first. Gives those that stand.
    fn propose(&self, path: &Path, proposal: Proposal) -> Result<Proposal>;
}

/// The folders that the requests name.
pub struct RunsFolder;

impl RunStore for RunsFolder {
    fn read(&self, request: &RunRequest) -> FolderState {
        FolderState::read(request)
    }

    fn is_leased(&self, request: &RunRequest) -> bool {
        request.holder().is_some()
    }

    fn proposal(&self, path: &Path) -> Result<Option<Proposal>> {
        Proposal::load_if_any(path).map_err(|error| {
            if error.is_damage() {
                error.help("remove it, and the search chooses that trial again")
            } else {
                error
            }
        })
    }

    fn propose(&self, path: &Path, proposal: Proposal) -> Result<Proposal> {
        proposal.save_first(path)
    }
}

/// What a run's folder held when it was last read.
#[derive(Clone, Default)]
pub struct FolderState {
    pub manifest: Option<Manifest>,
    pub results: Results,
    /// What the run's worker must repair.
    pub damage: Option<Damage>,
    /// Whether the run is finished, evaluated as planned, undamaged and tidy.
    pub is_done: bool,
}

impl FolderState {
    /// Damage counts as work left to do, and none of a damaged run's results is read.
    fn read(request: &RunRequest) -> Self {
        let counts = |manifest: &Manifest| manifest.counts_under(request.force.as_deref());
        let (manifest, damage) = Damage::inspect(&request.dir, &request.runs.cache());
        let Some(mut manifest) = manifest.filter(counts) else {
            if request.force.is_none() {
                return Self { damage, ..Self::default() };
            }
            let replacement = RunFolder::manifest_at(&RunFolder::replacement_of(&request.dir)).ok().flatten();
            return Self { manifest: replacement.filter(counts), ..Self::default() };
        };
        if damage.is_some() {
            manifest.score = None;
            if manifest.status != Status::Finished {
                // A pruned run then resumes, and records its epochs again.
                manifest.selection_scores.clear();
            } else if let Ok(history) = manifest.load_file::<History>(&request.dir, History::FILE) {
                manifest.selection_scores = history.selection_scores();
            }
            return Self { manifest: Some(manifest), damage, ..Self::default() };
        }
        let is_done = manifest.status == Status::Finished
            && request.plan.is_evaluated_in(&manifest)
            && (manifest.has_model() || !request.needs_model)
            && !request.dir.join(RunFolder::CHECKPOINT).exists()
            && !request.runs.leases(&request.dir).is_abandoned(&request.dir);
        let results = manifest.load_file::<Results>(&request.dir, Results::FILE);
        let is_done = is_done && results.is_ok();
        Self { manifest: Some(manifest), results: results.unwrap_or_default(), damage: None, is_done }
    }

    pub fn selection_scores(&self) -> &[f64] {
        self.manifest.as_ref().map_or(&[], |manifest| &manifest.selection_scores)
    }

    pub fn status(&self) -> Option<Status> {
        self.manifest.as_ref().map(|manifest| manifest.status)
    }

    pub fn has_diverged(&self) -> bool {
        self.manifest.as_ref().is_some_and(|manifest| manifest.diverged)
    }
}
