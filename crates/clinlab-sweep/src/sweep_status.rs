//! How every submission of a spec stands, read from the runs folder alone.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use chrono::{DateTime, Utc};
use clinlab_runs::{Damage, Holder, Manifest, MonitoredMetric, Runs, Status};
use clinlab_spec::{Error, Result};
use rayon::prelude::*;
use serde::Serialize;

use crate::{
    Cause, Failure, Launcher, RunCounts, State, Submission, saved_title,
    search::TrialDecision,
    slurm::{Queue, SlurmJob, killed_runs},
};

/// One submission.
#[derive(Serialize)]
pub struct SubmissionSummary {
    /// The submission's folder, which holds its logs.
    pub dir: PathBuf,
    /// When the submission was made.
    pub started: DateTime<Utc>,
    /// Where the submission runs.
    pub launcher: Launcher,
    /// `active`, `done`, `cancelled`, `paused`, `stopped`, or `unknown` if Slurm cannot be asked.
    pub state: &'static str,
    /// What paused the submission.
    pub error: Option<String>,
    /// The submission's runs.
    pub counts: RunCounts,
    /// The submission's best run. Another submission's may be on other data.
    pub best: Vec<Best>,
    /// The submission's jobs that Slurm remembers.
    pub jobs: Vec<SlurmJob>,
}

/// The finished run with the best validation score.
#[derive(Serialize)]
pub struct Best {
    /// The run's folder.
    pub dir: PathBuf,
    /// The run's swept values as they were written, if its folder's name does not spell them.
    pub title: Option<String>,
    /// The metric by which the run is best.
    pub metric: String,
    /// The run's score.
    pub value: f64,
    /// Whether the run's notes were simulated.
    pub synthetic: bool,
}

/// The state of a spec's runs.
pub struct SweepStatus {
    /// Runs that only a superseded submission wanted, and never began, are left out.
    pub counts: RunCounts,
    /// The oldest first. One that was repeated and has ended is left out.
    pub submissions: Vec<SubmissionSummary>,
    /// One for each metric that runs are summed up by. Stages are left out.
    pub best: Vec<Best>,
    /// Each run that is being worked on.
    pub running: Vec<(PathBuf, Holder)>,
    /// The runs that failed at their latest try.
    pub failures: Vec<Cause>,
    /// The runs whose files are damaged. They count as pending.
    pub damaged: Vec<Damage>,
    /// At the present number of workers, if any run has shown how long one takes.
    pub seconds_left: Option<f64>,
    /// Why Slurm could not be asked.
    pub queue_error: Option<Error>,
}

/// What one submission asks for.
struct RequestedRuns {
    submission: Submission,
    /// Each run's folder, with its search's decision if it is only a trial.
    runs: BTreeMap<PathBuf, Option<TrialDecision>>,
    unchosen: usize,
    failures: BTreeMap<PathBuf, Failure>,
    is_active: bool,
    /// The submission's request to train again, while that is unfinished.
    force: Option<String>,
}

impl RequestedRuns {
    fn read(submission: Submission, runs: &Runs, is_active: bool, queue: Option<&Queue>) -> Result<Self> {
        let (wanted, unchosen) = submission.runs(runs)?;
        let killed = queue.map_or(Vec::new(), |queue| killed_runs(&submission, runs, queue));
        let failures = killed
            .into_iter()
            .chain(submission.failures()?)
            .map(|failure| (failure.run.clone(), failure))
            .collect();
        let force = submission.record.force.clone().filter(|_| !submission.is_fulfilled());
        Ok(Self { submission, force, runs: wanted, unchosen, failures, is_active })
    }

    fn state(&self, run: &Path, StoredRun { manifest, holder, damage }: &StoredRun) -> State {
        let force = self.force.as_deref().filter(|_| run.starts_with(self.submission.home()));
        let manifest = manifest.as_ref().filter(|it| it.counts_under(force));
        match (manifest.map(|it| it.status), self.runs[run]) {
            _ if holder.is_some() => State::Running,
            (_, Some(TrialDecision::Pruned)) => State::Pruned,
            (_, Some(TrialDecision::Failed)) => State::Failed,
            _ if self.failures.contains_key(run) => State::Failed,
            _ if damage.is_some() => State::Pending,
            (Some(Status::Finished), _) => State::Finished,
            (Some(Status::Failed), _) if !self.is_active => State::Failed,
            (Some(Status::Running | Status::Interrupted), _) => State::Interrupted,
            _ => State::Pending,
        }
    }
}

/// What the runs folder holds of one run.
struct StoredRun {
    manifest: Option<Manifest>,
    damage: Option<Damage>,
    holder: Option<Holder>,
}

/// Whether processes are working on a submission, or queued to. Unknown if Slurm cannot be asked.
pub(crate) fn is_active(submission: &Submission, runs: &Runs, queue: Option<&Queue>) -> Option<bool> {
    match (submission.record.launcher, queue) {
        (Launcher::Local, _) => Some(submission.is_attended(runs)),
        // The command is still submitting it.
        (Launcher::Slurm, _) if submission.is_attended(runs) => Some(true),
        (Launcher::Slurm, Some(queue)) => Some(queue.of(&submission.name()).iter().any(SlurmJob::is_alive)),
        (Launcher::Slurm, None) => (submission.is_settled() || submission.is_cancelled()).then_some(false),
    }
}

impl SweepStatus {
    /// Looks at `submissions`, which are those of one spec.
    pub fn take(runs: &Runs, submissions: Vec<Submission>) -> Result<Self> {
        let queue = Queue::of_submissions(&submissions);
        let (mut all, mut met) = (Vec::new(), BTreeSet::new());
        for submission in submissions.into_iter().rev() {
            let is_active = is_active(&submission, runs, queue.as_ref().ok()).unwrap_or(true);
            if met.insert(submission.record.scope.to_string()) || is_active {
                all.push(RequestedRuns::read(submission, runs, is_active, queue.as_ref().ok())?);
            }
        }
        let found = find(runs, &all);
        // A run's state is the one that it has in the latest submission that wants it.
        let mut states = BTreeMap::new();
        for (age, wanted) in all.iter().enumerate() {
            for run in wanted.runs.keys() {
                let state = wanted.state(run, &found[run]);
                if age == 0 || wanted.is_active || state != State::Pending || found[run].damage.is_some() {
                    states.entry(run).or_insert((state, wanted));
                }
            }
        }
        let mut counts: RunCounts = states.values().map(|(state, _)| *state).collect();
        counts.pending += all.first().map_or(0, |latest| latest.unchosen);

        let manifest = |run: &PathBuf| found[run].manifest.as_ref();
        let in_state = |wanted: State| {
            states.iter().filter(move |(_, (state, _))| *state == wanted).map(|(run, (_, it))| (*run, *it))
        };
        let failure = |(run, wanted): (&PathBuf, &RequestedRuns)| {
            wanted.failures.get(run).cloned().unwrap_or_else(|| Failure::recorded(run, manifest(run)))
        };
        let running: Vec<_> = in_state(State::Running)
            .filter_map(|(run, _)| Some((run.clone(), found[run].holder.clone()?)))
            .collect();
        let ours =
            in_state(State::Finished).filter(|(run, wanted)| run.starts_with(wanted.submission.home()));
        let ended = in_state(State::Finished)
            .chain(in_state(State::Pruned))
            .filter_map(|(run, _)| Some(manifest(run)?.seconds()));
        Ok(Self {
            counts,
            submissions: all
                .iter()
                .rev()
                .map(|wanted| summary(wanted, &found, runs, queue.as_ref().ok()))
                .collect(),
            best: best(ours.filter_map(|(run, _)| Some((run, manifest(run)?)))),
            failures: Failure::by_cause(in_state(State::Failed).map(failure)),
            damaged: in_state(State::Pending).filter_map(|(run, _)| found[run].damage.clone()).collect(),
            seconds_left: seconds_left(counts, &Vec::from_iter(ended), &running),
            running,
            queue_error: queue.err(),
        })
    }
}

fn find<'a>(runs: &Runs, all: &'a [RequestedRuns]) -> BTreeMap<&'a PathBuf, StoredRun> {
    let folders: BTreeSet<_> = all.iter().flat_map(|wanted| wanted.runs.keys()).collect();
    let homes: BTreeSet<_> = folders.iter().filter_map(|run| run.ancestors().nth(2)).collect();
    let holders = |home: &Path| {
        runs.leases(home)
            .all()
            .into_iter()
            .filter_map(|(_, holder)| holder)
            .map(|it| (home.join(&it.subject), it))
            .collect::<Vec<_>>()
    };
    let holders: BTreeMap<_, _> = homes.into_iter().flat_map(holders).collect();
    let read = |run: &'a PathBuf| {
        let (manifest, damage) = Damage::inspect(run, &runs.cache());
        (run, StoredRun { manifest, damage, holder: holders.get(run).cloned() })
    };
    folders.into_par_iter().map(read).collect()
}

fn summary(
    wanted: &RequestedRuns,
    found: &BTreeMap<&PathBuf, StoredRun>,
    runs: &Runs,
    queue: Option<&Queue>,
) -> SubmissionSummary {
    let submission = &wanted.submission;
    let mut counts: RunCounts = wanted.runs.keys().map(|run| wanted.state(run, &found[run])).collect();
    counts.pending += wanted.unchosen;
    let is_finished = |run: &&PathBuf| {
        run.starts_with(submission.home()) && wanted.state(run, &found[run]) == State::Finished
    };
    let best = best(
        wanted.runs.keys().filter(is_finished).filter_map(|run| Some((run, found[run].manifest.as_ref()?))),
    );
    let error = submission.paused_by().filter(|_| counts.open() > 0);
    let state = match is_active(submission, runs, queue) {
        Some(true) => "active",
        _ if counts.open() == 0 => "done",
        _ if submission.is_cancelled() => "cancelled",
        None => "unknown",
        _ if error.is_some() => "paused",
        _ => "stopped",
    };
    let (jobs, record) =
        (queue.map_or(Vec::new(), |queue| queue.of(&submission.name()).into()), &submission.record);
    SubmissionSummary {
        dir: submission.dir().into(),
        started: record.started,
        launcher: record.launcher,
        state,
        error: error.map(|it| it.to_string()),
        counts,
        best,
        jobs,
    }
}

fn best<'a>(finished: impl Iterator<Item = (&'a PathBuf, &'a Manifest)>) -> Vec<Best> {
    let mut best: Vec<Best> = Vec::new();
    for (dir, Manifest { monitored_metric, score, synthetic, .. }) in finished {
        let Some((monitored_metric @ MonitoredMetric { metric, .. }, value)) =
            monitored_metric.as_ref().zip(*score)
        else {
            continue;
        };
        let new = || Best {
            dir: dir.clone(),
            title: saved_title(dir),
            metric: metric.clone(),
            value,
            synthetic: *synthetic,
        };
        match best.iter_mut().find(|old| old.metric == *metric) {
            Some(old)
                if monitored_metric.selection_score(value) > monitored_metric.selection_score(old.value) =>
            {
                *old = new()
            }
            Some(_) => {}
            None => best.push(new()),
        }
    }
    best
}

/// `ended` holds how long each run took that is over.
fn seconds_left(counts: RunCounts, ended: &[f64], running: &[(PathBuf, Holder)]) -> Option<f64> {
    let mean = |times: &[f64]| (!times.is_empty()).then(|| times.iter().sum::<f64>() / times.len() as f64);
    let progress = || running.iter().map(|(_, holder)| &holder.progress);
    let wholes: Vec<_> =
        progress().filter_map(|it| Some(it.seconds_left? / (1.0 - it.share?).max(1e-3))).collect();
    let usual = mean(ended).or(mean(&wholes)).filter(|_| !running.is_empty())?;
    let in_hand: Vec<_> = progress().map(|it| it.seconds_left.unwrap_or(usual)).collect();
    let all = in_hand.iter().sum::<f64>() + usual * (counts.pending + counts.interrupted) as f64;
    Some(in_hand.iter().copied().fold(all / running.len() as f64, f64::max))
}
