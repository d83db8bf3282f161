//! One run of a sweep: what is wanted of it, and what its folder shows.

use std::sync::Arc;

use clinlab_runs::{Damage, History, Holder, Manifest, Results, RunFolder, RunRequest, Status};
use serde::{Deserialize, Serialize};

use crate::{Failure, sweep_plan::Template};

/// How far a run is to be taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Goal {
    /// Nothing yet: a search has still to say.
    Rest,
    Epoch(usize),
    End,
}

/// All that a worker needs for one run.
#[derive(Serialize, Deserialize)]
pub struct WorkerTask {
    /// What messages call the spec.
    pub name: String,
    /// The resolved spec.
    pub text: String,
    /// What is added to it.
    pub flags: Vec<String>,
    /// What to do with it.
    pub request: RunRequest,
}

/// What a run's folder held when it was last read.
#[derive(Default)]
pub struct FolderState {
    pub manifest: Option<Manifest>,
    pub results: Results,
    /// What its worker must repair.
    pub damage: Option<Damage>,
    /// Whether it is finished, evaluated as planned, undamaged and tidy.
    pub is_done: bool,
}

impl FolderState {
    /// Damage counts as work left to do, and none of a damaged run's results is read.
    pub fn read(request: &RunRequest) -> Self {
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

pub struct Job {
    pub template: Arc<Template>,
    pub flags: Vec<String>,
    pub request: RunRequest,
    /// Its variant and point, with the values as they were written.
    pub title: String,
    /// The jobs whose models it reads.
    pub stages: Vec<usize>,
    /// The job that trains the same model first.
    pub twin: Option<usize>,
    pub goal: Goal,
    /// Whether a search or another job waits for it.
    pub is_awaited: bool,
    /// Whether only searches want it. To them, a divergence is a result.
    pub is_only_a_trial: bool,
    pub folder: FolderState,
    /// Why this submission has given up on it.
    pub failure: Option<Failure>,
    /// Whether one of this process's workers has it.
    pub is_ours: bool,
    /// Whether one of them has trained it.
    pub was_trained: bool,
}

impl Job {
    pub fn has_reached_its_goal(&self) -> bool {
        let has_passed = match self.goal {
            Goal::Rest => true,
            Goal::Epoch(epoch) => self.folder.selection_scores().len() >= epoch,
            Goal::End => false,
        };
        has_passed || self.folder.is_done || (self.is_only_a_trial && self.folder.has_diverged())
    }

    /// Whether work on it remains.
    pub fn is_open(&self) -> bool {
        self.is_ours || (self.failure.is_none() && !self.has_reached_its_goal())
    }

    /// The living process that has claimed it.
    pub fn holder(&self) -> Option<Holder> {
        self.request.runs.leases(&self.request.dir).holder(&self.request.dir)
    }

    pub fn task(&self) -> WorkerTask {
        let last_epoch = if let Goal::Epoch(epoch) = self.goal { Some(epoch) } else { None };
        let Template { name, text, .. } = &*self.template;
        WorkerTask {
            name: name.clone(),
            text: text.clone(),
            flags: self.flags.clone(),
            request: RunRequest { last_epoch, ..self.request.clone() },
        }
    }
}
