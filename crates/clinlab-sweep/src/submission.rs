//! The record of one `run` command, in `SPEC/.sweeps/`, through which others follow or stop it.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use chrono::{DateTime, Utc};
use clinlab_runs::{
    Build, Digest, Lease, RunRequest, Runs, Stored, entries, hide_from_git, is_temporary, nonce,
    write_atomically,
};
use clinlab_spec::{AtPath, Error, Result};
use serde::{Deserialize, Serialize};

use crate::{
    Failure, Scheduler, SweepPlan,
    failure::FailureLog,
    search::{self, TrialDecision},
};

const RECORD: &str = "submission.json";
const CANCELLED: &str = "cancelled";
const SETTLED: &str = "settled";
const FAILURES: &str = "failures";
const PAUSED: &str = "paused.json";

/// Where a sweep's workers run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Launcher {
    /// On this machine, for as long as the command runs.
    Local,
    /// As Slurm jobs.
    Slurm,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SubmissionRecord {
    /// The spec's file, which tells apart two specs of one name.
    pub spec: PathBuf,
    pub started: DateTime<Utc>,
    pub launcher: Launcher,
    /// The digest of the submission's specs.
    pub identity: Digest,
    /// The digest of the submission's specs and their inputs.
    pub scope: Digest,
    pub build: Build,
    pub force: Option<String>,
    /// The runs that were known at the start, from the runs folder.
    pub runs: Vec<PathBuf>,
    /// The records of the searches that choose the others.
    pub searches: Vec<PathBuf>,
}

impl Stored for SubmissionRecord {
    const FORMAT: u32 = 1;
}

/// The record of one command's runs.
pub struct Submission {
    dir: PathBuf,
    pub(crate) record: SubmissionRecord,
    /// Shows that the local command is alive.
    _lease: Option<Lease>,
}

fn real(spec: &Path) -> PathBuf {
    spec.canonicalize().unwrap_or_else(|_| spec.into()).to_string_lossy().into_owned().into()
}

impl Submission {
    /// Records that the runs of `scheduler`, from the file `spec`, are about to be worked on.
    pub fn begin(spec: &Path, scheduler: &Scheduler, launcher: Launcher) -> Result<Self> {
        let options = scheduler.options();
        let (runs, searches) = scheduler.paths();
        let started = Utc::now();
        let home = scheduler.home();
        hide_from_git(&home)?;
        let dir =
            home.join(".sweeps").join(format!("{}-{}", started.format("%Y%m%dT%H%M%S%3f"), &nonce()[..6]));
        let lease = match launcher {
            Launcher::Local => options.runs.leases(&dir).try_acquire(&dir)?,
            Launcher::Slurm => None,
        };
        let record = SubmissionRecord {
            spec: real(spec),
            started,
            launcher,
            identity: scheduler.sweep_plan().identity(),
            scope: scheduler.scope(),
            build: Build::current().clone(),
            force: options.force.clone(),
            runs,
            searches,
        };
        record.save(&dir.join(RECORD))?;
        Ok(Self { dir, record, _lease: lease })
    }

    /// Whether `scheduler` has no work left, and the latest submission of `spec` asked for the same.
    pub fn is_needless(spec: &Path, scheduler: &Scheduler) -> Result<bool> {
        let is_the_same = |latest: &Self| latest.is_fulfilled() && latest.record.scope == scheduler.scope();
        Ok(scheduler.is_settled()
            && Self::all(&scheduler.options().runs, spec)?.last().is_some_and(is_the_same))
    }

    pub(crate) fn open(dir: &Path) -> Result<Self> {
        let advise = |error: Error| {
            if error.is_damage() {
                error.help("remove its folder, which records a command and holds no result")
            } else {
                error
            }
        };
        Ok(Self {
            dir: dir.into(),
            record: SubmissionRecord::load(&dir.join(RECORD)).map_err(advise)?,
            _lease: None,
        })
    }

    /// Those that are filed under a name, the oldest first.
    pub(crate) fn all_named(runs: &Runs, name: &str) -> Result<Vec<Self>> {
        let folders = entries(&runs.root().join(name).join(".sweeps"));
        folders
            .iter()
            .filter(|dir| !is_temporary(dir) && dir.join(RECORD).exists())
            .map(|dir| Self::open(dir))
            .collect()
    }

    /// Those of the file `spec`, whatever it says now, the oldest first. If there is no such file, those of
    /// any spec of that name.
    pub fn all(runs: &Runs, spec: &Path) -> Result<Vec<Self>> {
        let (mut all, ours) = (Self::all_named(runs, &Runs::name_of(spec).0)?, real(spec));
        all.retain(|it| {
            it.record.spec == ours
                || !spec.is_file()
                || !it.record.spec.exists()
                || Runs::name_of(&it.record.spec).1.is_some()
        });
        Ok(all)
    }

    /// The name for a request to train the runs of `sweep_plan` again. Repeating an unfinished request resumes it.
    pub fn force_request(runs: &Runs, spec: &Path, sweep_plan: &SweepPlan) -> Result<String> {
        let identity = sweep_plan.identity();
        let last = Self::all(runs, spec)?
            .into_iter()
            .rfind(|it| it.record.identity == identity && it.record.force.is_some());
        let unfinished = last.filter(|it| !it.is_fulfilled() && it.record.build == *Build::current());
        Ok(unfinished.and_then(|it| it.record.force).unwrap_or_else(nonce))
    }

    /// The submission's folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The folder of the submission's spec's runs.
    pub(crate) fn home(&self) -> &Path {
        self.dir.ancestors().nth(2).unwrap_or(&self.dir)
    }

    /// The submission's name, which begins with its time.
    pub fn name(&self) -> String {
        self.dir.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// The folders of the submission's runs, each with its search's decision if it is only a trial, and the number of
    /// runs that are still to be chosen.
    pub(crate) fn runs(&self, runs: &Runs) -> Result<(BTreeMap<PathBuf, Option<TrialDecision>>, usize)> {
        let root = runs.root();
        let (mut wanted, mut unchosen) =
            (self.record.runs.iter().map(|run| (root.join(run), None)).collect::<BTreeMap<_, _>>(), 0);
        for path in &self.record.searches {
            let Some(search) = search::SearchRecord::load_if_any(&root.join(path))? else { continue };
            wanted.extend(
                search
                    .trials
                    .into_iter()
                    .filter_map(|trial| Some((root.join(trial.run?), Some(trial.decision)))),
            );
            wanted.extend(search.repeats.into_iter().map(|run| (root.join(run), None)));
            unchosen += search.unchosen;
        }
        Ok((wanted, unchosen))
    }

    /// Whether a local command is still working on it.
    pub fn is_attended(&self, runs: &Runs) -> bool {
        runs.leases(&self.dir).holder(&self.dir).is_some()
    }

    /// Tells the submission's processes, wherever they are, to save their work and stop.
    pub fn cancel(&self) -> Result<()> {
        fs::write(self.dir.join(CANCELLED), "").writing(&self.dir)
    }

    /// Whether the submission has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.dir.join(CANCELLED).exists()
    }

    /// Notes that none of the submission's runs is left to work on.
    pub fn settle(&self) -> Result<()> {
        write_atomically(&self.dir.join(SETTLED), "")
    }

    /// Whether that has been noted.
    pub fn is_settled(&self) -> bool {
        self.dir.join(SETTLED).exists()
    }

    /// Whether the submission is settled, and no run of it failed.
    pub(crate) fn is_fulfilled(&self) -> bool {
        self.is_settled() && !self.dir.join(FAILURES).exists()
    }

    /// Notes what stopped one of its processes, if the disk allows.
    pub fn pause(&self, error: &Error) {
        _ = Failure { run: PathBuf::new(), error: error.clone(), log: None }.save(&self.dir.join(PAUSED));
    }

    pub(crate) fn paused_by(&self) -> Option<Error> {
        Failure::load(&self.dir.join(PAUSED)).ok().map(|failure| failure.error)
    }

    fn file_of(&self, folder: &str, RunRequest { plan, .. }: &RunRequest, ending: &str) -> PathBuf {
        self.dir.join(folder).join(format!(
            "{}-{}-{}.{ending}",
            plan.seed,
            plan.id,
            &plan.evaluation.short()[..4]
        ))
    }

    pub(crate) fn log_of(&self, request: &RunRequest) -> PathBuf {
        self.file_of("logs", request, "log")
    }

    pub(crate) fn failures(&self) -> Result<Vec<Failure>> {
        entries(&self.dir.join(FAILURES))
            .iter()
            .filter(|file| !is_temporary(file))
            .map(|file| Failure::load(file))
            .collect()
    }
}

impl FailureLog for Submission {
    fn record_failure(&self, request: &RunRequest, failure: &Failure) -> Result<()> {
        failure.save(&self.file_of(FAILURES, request, "json"))
    }

    fn failure_of(&self, request: &RunRequest) -> Option<Failure> {
        Failure::load(&self.file_of(FAILURES, request, "json")).ok()
    }
}
