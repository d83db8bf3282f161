//! One run of a sweep: what is wanted of it, and what its folder shows.

use std::sync::Arc;

use clinlab_runs::RunRequest;

use super::store::FolderState;
use crate::{Failure, RunSpec, WorkerTask, sweep_plan::Template};

/// How far a run is to be taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Goal {
    /// Nothing yet: a search has still to say.
    Rest,
    Epoch(usize),
    End,
}

pub struct Job {
    pub template: Arc<Template>,
    pub spec: RunSpec,
    pub request: RunRequest,
    /// The job's variant and point, with the values as they were written.
    pub title: String,
    /// The jobs whose models the job reads.
    pub stages: Vec<usize>,
    /// The job that trains the same model first.
    pub twin: Option<usize>,
    pub goal: Goal,
    /// Whether a search or another job waits for it.
    pub is_awaited: bool,
    /// Whether only searches want the job. To them, a divergence is a result.
    pub is_only_a_trial: bool,
    pub folder: FolderState,
    /// Why this submission has given up on it.
    pub failure: Option<Failure>,
    /// Whether one of this process's workers has it.
    pub is_ours: bool,
    /// Whether one of this process's workers has trained the job.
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

    /// Whether work on the job remains.
    pub fn is_open(&self) -> bool {
        self.is_ours || (self.failure.is_none() && !self.has_reached_its_goal())
    }

    pub fn task(&self) -> WorkerTask {
        let last_epoch = if let Goal::Epoch(epoch) = self.goal { Some(epoch) } else { None };

        WorkerTask { spec: self.spec.clone(), request: RunRequest { last_epoch, ..self.request.clone() } }
    }
}
