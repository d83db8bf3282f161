//! The runs of a sweep, as they are reported.

use std::collections::BTreeSet;

use clinlab_runs::{Manifest, Results, RunRequest, Status};
use clinlab_spec::{DEFAULT_VARIANT, Error};
use serde::Serialize;

use super::{Scheduler, Work, job::Job};
use crate::{Failure, Point, RunCounts, State, label, search::asha::Verdict, title};

/// Why a sweep has a run.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Another run reads the run's model.
    Stage,
    /// A search tried the run, and chose another.
    Trial,
    /// The run is one of the results.
    Result,
}

/// How a run stands in one sweep. Its folder may hold more than that sweep asked for.
#[derive(Clone, Copy, PartialEq)]
pub struct RunStatus {
    /// How far the run has come.
    pub state: State,
    /// What remains to be done with it: `train`, `resume`, `evaluate` or `reuse`.
    pub action: &'static str,
}

/// One run.
pub struct RunInfo<'a> {
    /// The run's job, for [`Scheduler::task`]. Points that compute the same share one.
    pub job: usize,
    /// The run's plan and its folder.
    pub request: &'a RunRequest,
    /// Why the run is there.
    pub role: Role,
    /// The run's variant.
    pub variant: &'a str,
    /// The values of the run's swept and searched keys.
    pub point: Point,
    /// The name that the run shares with the runs of other seeds and folds.
    pub group: String,
    /// The values that the run shares with those of other seeds and folds, but for any that were searched.
    pub swept: Point,
    /// The run's number in its search.
    pub trial: Option<usize>,
    /// How the run stands.
    pub status: RunStatus,
    /// Whether this command spent no training on it.
    pub reused: bool,
    /// The run's record, if it was begun.
    pub manifest: Option<&'a Manifest>,
    /// The run's scores, if it has a model and was not pruned.
    pub results: Option<&'a Results>,
    /// Why the run failed in this submission.
    pub failure: Option<&'a Failure>,
}

fn status(job: &Job, is_pruned: bool) -> RunStatus {
    let (state, action) = match job.folder.status() {
        _ if is_pruned => (State::Pruned, "reuse"),
        _ if job.folder.is_done => (State::Finished, "reuse"),
        _ if job.folder.damage.as_ref().is_some_and(|damage| damage.needs_training) => {
            (State::Pending, "train")
        }
        None if job.request.twin.is_some() => (State::Pending, "evaluate"),
        None => (State::Pending, "train"),
        Some(Status::Finished) if job.folder.manifest.as_ref().is_some_and(Manifest::has_model) => {
            (State::Pending, "evaluate")
        }
        Some(Status::Finished) => (State::Pending, "train"),
        Some(Status::Failed) if !job.is_open() && job.failure.is_none() => (State::Failed, "reuse"),
        Some(Status::Failed) if job.failure.is_none() => (State::Pending, "resume"),
        Some(_) => (State::Interrupted, "resume"),
    };
    let state = if job.is_ours {
        State::Running
    } else if job.failure.is_some() && !is_pruned {
        State::Failed
    } else {
        state
    };
    RunStatus { state, action }
}

impl Scheduler<'_> {
    /// Stages first, and then in the order of the spec.
    pub fn runs(&self) -> Vec<RunInfo<'_>> {
        let (mut runs, mut met) = (Vec::new(), BTreeSet::new());
        let mut add =
            |index: usize, role, variant, point, (group, swept), trial: Option<(usize, Verdict)>| {
                let (job, is_pruned) =
                    (&self.jobs.all[index], matches!(trial, Some((_, Verdict::Pruned(..)))));
                runs.push(RunInfo {
                    job: index,
                    request: &job.request,
                    role,
                    variant,
                    point,
                    group,
                    swept,
                    trial: trial.map(|(number, _)| number),
                    status: status(job, is_pruned),
                    reused: !(met.insert(index) && job.was_trained),
                    manifest: job.folder.manifest.as_ref(),
                    results: (!is_pruned).then_some(&job.folder.results),
                    failure: job.failure.as_ref(),
                });
            };
        // The members of an ensemble are its stages, and results too.
        let results: BTreeSet<&usize> = self
            .work
            .iter()
            .filter_map(|work| if let Work::Runs(jobs) = work { Some(jobs) } else { None })
            .flatten()
            .collect();
        for (job, point) in self.jobs.stages.iter().filter(|(job, _)| !results.contains(job)) {
            add(
                *job,
                Role::Stage,
                DEFAULT_VARIANT,
                point.clone(),
                (self.jobs.all[*job].template.name.clone(), Point::new()),
                None,
            );
        }
        for (grid_point, work) in self.sweep_plan.grid_points.iter().zip(&self.work) {
            let (variant, swept) = (grid_point.variant.as_str(), grid_point.point_without_fold());
            let group = (label(variant, &swept), swept);
            match work {
                Work::Runs(jobs) => jobs.iter().for_each(|&job| {
                    add(job, Role::Result, variant, grid_point.point.clone(), group.clone(), None)
                }),
                Work::Search(study) => {
                    let (best, repeats) = study.winner.clone().unwrap_or_default();
                    for (number, trial) in study.trials.iter().enumerate() {
                        if let Some(&job) =
                            trial.job.as_ref().ok().filter(|job| number != best || !repeats.contains(job))
                        {
                            add(
                                job,
                                Role::Trial,
                                variant,
                                study.whole(&trial.point),
                                group.clone(),
                                Some((number, trial.verdict)),
                            );
                        }
                    }
                    for job in repeats {
                        let point = study.whole(&study.trials[best].point);
                        add(
                            job,
                            Role::Result,
                            variant,
                            point,
                            group.clone(),
                            Some((best, Verdict::Finished)),
                        );
                    }
                }
            }
        }
        runs
    }

    /// The number of the sweep's distinct runs in each state.
    pub fn counts(&self) -> RunCounts {
        let trials = self.studies().flat_map(|study| &study.trials);
        let pruned = trials
            .filter(|trial| matches!(trial.verdict, Verdict::Pruned(..)))
            .filter_map(|trial| trial.job.as_ref().ok());
        let pruned: BTreeSet<_> = pruned.collect();
        let state =
            |(index, job): (usize, &Job)| status(job, job.is_only_a_trial && pruned.contains(&index)).state;
        let mut counts: RunCounts = self.jobs.all.iter().enumerate().map(state).collect();
        counts.pending += self.unchosen();
        counts
    }

    /// A sentence on each search that has a winner, and on each trial whose values made no valid spec.
    pub fn findings(&self) -> Vec<String> {
        let mut findings = Vec::new();
        for study in self.studies() {
            let name = title(&study.grid_point.variant, &study.grid_point.point);
            let values = |point: &Point| {
                point.iter().map(|(key, value)| format!("{key} = {value}")).collect::<Vec<_>>().join(", ")
            };
            for (number, trial) in study.trials.iter().enumerate() {
                let cause =
                    |error: &Error| error.diagnostics()[0].lines().next().unwrap_or_default().to_owned();
                findings.extend(trial.job.as_ref().err().map(|error| {
                    format!(
                        "{name}: trial {number}, with {}, cannot run: {}",
                        values(&trial.point),
                        cause(error)
                    )
                }));
            }
            findings.extend(study.winner.as_ref().map(|(best, _)| {
                let (metric, count) = (&study.search_plan.monitored_metric.metric, study.trials.len());
                format!(
                    "{name}: of {count} trials, the best validation {metric} is that of {}",
                    values(&study.trials[*best].point)
                )
            }));
        }
        findings
    }
}
