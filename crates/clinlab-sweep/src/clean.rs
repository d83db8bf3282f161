//! Finds what can be removed from the runs folder, and removes it. Nothing in use is touched.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use clinlab_runs::{
    Damage, Manifest, Observer, Report, RunFolder, Runs, Status, entries, is_older, is_temporary, revoke,
};
use clinlab_spec::{AtPath, Result};
use serde::Serialize;
use walkdir::WalkDir;

use crate::{
    Submission,
    search::TrialDecision,
    slurm::{FROZEN, Placement, Queue, SlurmJob, programs},
    sweep_status::is_active,
};

/// A temporary that nobody has written to for this long has lost its writer.
const ABANDONED: Duration = Duration::from_secs(3600);

/// Why something can go.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RemovableKind {
    /// A file that a killed process left.
    Temporary,
    /// A cache entry of another build, or one long unused.
    Cache,
    /// A copy of the program or the specs, for Slurm jobs that have all ended.
    Frozen,
    /// The checkpoint of a pruned run.
    Checkpoint,
    /// The model of a run that is not among the best.
    Model,
}

/// A file or folder that can go.
#[derive(Serialize)]
pub struct Removable {
    /// Why.
    pub kind: RemovableKind,
    /// The item's path.
    pub path: PathBuf,
    /// The item's size.
    pub bytes: u64,
}

/// What to look for.
pub struct CleanOptions {
    /// The names of the specs to look at. With none, it is all of them, and what they share.
    pub specs: Vec<String>,
    /// A cache entry goes once it has been unused for this long.
    pub cache_age: Duration,
    /// If set, all models go but those of this many runs of each submission, the best on the validation split.
    pub keep_models: Option<usize>,
}

/// The size of a file, or of all the files in a folder.
pub fn bytes_in(path: &Path) -> u64 {
    let all = WalkDir::new(path).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    all.filter(fs::Metadata::is_file).map(|file| file.len()).sum()
}

/// Everything that `rules` would remove. `observer` is told of what is damaged, and of what is kept for safety.
pub fn find(runs: &Runs, rules: &CleanOptions, observer: &dyn Observer) -> Result<Vec<Removable>> {
    let mut submissions = Vec::new();
    for spec in runs.specs().iter() {
        Submission::all_named(runs, spec).map(|all| submissions.extend(all))?;
    }
    let queue = Queue::of_submissions(&submissions);
    if let Err(error) = &queue {
        let notice = format!("{}; whatever a queued job may need is kept", error.message());
        observer.report(Report::Notice(&notice));
    }
    let queue = queue.ok();
    let (submissions, ended): (Vec<_>, Vec<_>) =
        submissions.into_iter().partition(|it| is_active(it, runs, queue.as_ref()).unwrap_or(true));
    // An active sweep may yet promote a pruned run, or read a stage that is filed under another spec.
    let wanted = submissions.iter().flat_map(|it| it.record.runs.iter().filter_map(|run| run.iter().next()));
    let in_use: BTreeSet<_> = wanted.map(|spec| spec.to_string_lossy()).collect();

    let mut found = Vec::new();
    for spec in runs.specs().into_iter().filter(|spec| rules.specs.is_empty() || rules.specs.contains(spec)) {
        let home = runs.root().join(&spec);
        found.extend(leftovers(&home, runs));
        // A submission that is being made has no jobs yet.
        let frozen = ended
            .iter()
            .filter(|it| it.home() == home && (it.is_settled() || it.is_cancelled()))
            .filter(|it| !may_start_a_job(it, queue.as_ref()))
            .map(|it| it.dir().join(FROZEN));
        found.extend(frozen.filter(|file| file.exists()).map(|file| (RemovableKind::Frozen, file)));
        if !in_use.contains(spec.as_str()) {
            let ours = ended.iter().filter(|it| it.home() == home).map(|it| Ok(it.runs(runs)?.0));
            let ours = ours.collect::<Result<Vec<_>>>()?;
            found.extend(in_runs(runs, &spec, &ours, rules.keep_models, observer));
        }
    }
    if rules.specs.is_empty() {
        let cache = runs.cache();
        found.extend(leftovers(cache.folder(), runs));
        let is_unused = |(entry, is_ours): &(PathBuf, bool)| {
            // A folder holds arrays, which a run keeps mapped for as long as it trains.
            let may_be_mapped = entry.is_dir() && !submissions.is_empty();
            !is_temporary(entry)
                && !may_be_mapped
                && (is_older(entry, rules.cache_age) || (!is_ours && submissions.is_empty()))
        };
        found.extend(
            cache.entries().into_iter().filter(is_unused).map(|(entry, _)| (RemovableKind::Cache, entry)),
        );
        let users: Vec<_> =
            submissions.iter().chain(ended.iter().filter(|it| may_start_a_job(it, queue.as_ref()))).collect();
        let is_idle = |copy: &PathBuf| {
            copy.is_dir() && users.iter().all(|it| !copy.ends_with(it.record.build.executable.short()))
        };
        found.extend(
            entries(&programs(runs)).into_iter().filter(is_idle).map(|copy| (RemovableKind::Frozen, copy)),
        );
    }
    found.sort();
    Ok(found.into_iter().map(|(kind, path)| Removable { kind, bytes: bytes_in(&path), path }).collect())
}

/// Whether Slurm may still start a job of `submission`. Without its `queue`, that cannot be ruled out.
fn may_start_a_job(submission: &Submission, queue: Option<&Queue>) -> bool {
    let is_queued = |queue: &Queue| queue.of(&submission.name()).iter().any(SlurmJob::may_need_the_program);
    submission.dir().join(FROZEN).exists()
        && (Placement::awaits_a_job(submission.dir()) || queue.is_none_or(is_queued))
}

/// The dead leases and the abandoned temporaries below `home`.
fn leftovers(home: &Path, runs: &Runs) -> Vec<(RemovableKind, PathBuf)> {
    let mut found: Vec<_> = runs
        .leases(home)
        .all()
        .into_iter()
        .filter(|(_, holder)| holder.is_none())
        .map(|(lease, _)| lease)
        .collect();
    let mut walk = WalkDir::new(home).follow_root_links(true).max_depth(4).into_iter();
    while let Some(entry) = walk.next() {
        let Ok(entry) = entry else { continue };
        let is_lease = entry.depth() == 2 && entry.path().parent() == Some(&runs.leases(home).folder());
        if is_temporary(entry.path()) && is_older(entry.path(), ABANDONED) {
            found.push(entry.path().into());
        }
        if entry.file_type().is_dir() && (is_lease || is_temporary(entry.path())) {
            walk.skip_current_dir();
        }
    }
    found.into_iter().map(|path| (RemovableKind::Temporary, path)).collect()
}

/// `submitted` holds the runs of each of a spec's submissions, the oldest first.
fn in_runs(
    runs: &Runs,
    spec: &str,
    submitted: &[BTreeMap<PathBuf, Option<TrialDecision>>],
    keep_models: Option<usize>,
    observer: &dyn Observer,
) -> Vec<(RemovableKind, PathBuf)> {
    // Scores are compared only within a submission, since another may have had other data.
    let (mut found, mut contests) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for run in runs.of_spec(spec) {
        let (checkpoint, model) = (run.join(RunFolder::CHECKPOINT), run.join(RunFolder::MODEL));
        let (manifest, damage) = if keep_models.is_some() && model.exists() {
            Damage::inspect(&run, &runs.cache())
        } else {
            (RunFolder::manifest_at(&run).ok().flatten(), None)
        };
        if let Some(damage) = &damage {
            if !damage.is_in_model() {
                // Its score cannot be trusted, and the repair needs its model.
                let notice =
                    format!("{damage}, so its model is not ranked, and stays until `clinlab run` repairs it");
                observer.report(Report::Notice(&notice));
                continue;
            }
            observer.report(Report::Notice(&format!(
                "{damage}, so this model ranks below every undamaged model"
            )));
        }
        let Some(Manifest { status, monitored_metric, score, .. }) = manifest else { continue };
        // A trial that waits at a rung has the same status as one that was stopped there.
        let decision = submitted.iter().rev().find_map(|runs| runs.get(&run));
        if status == Status::Pruned && decision == Some(&Some(TrialDecision::Pruned)) && checkpoint.exists() {
            found.push((RemovableKind::Checkpoint, checkpoint));
        } else if status == Status::Finished && keep_models.is_some() && model.exists() {
            let selection_score = match (&monitored_metric, score) {
                _ if damage.is_some() => f64::NEG_INFINITY,
                (Some(monitored_metric), Some(score)) => monitored_metric.selection_score(score),
                _ => f64::MIN,
            };
            let entered = (0..submitted.len()).filter(|&index| submitted[index].contains_key(&run)).map(Some);
            for submission in entered.chain(decision.is_none().then_some(None)) {
                let metric = monitored_metric.as_ref().map(|it| it.metric.clone());
                contests.entry((submission, metric)).or_default().push((selection_score, model.clone()));
            }
            found.push((RemovableKind::Model, model));
        }
    }
    let mut kept = BTreeSet::new();
    for mut models in contests.into_values() {
        models.sort_by(|a, b| b.0.total_cmp(&a.0));
        kept.extend(models.into_iter().take(keep_models.unwrap_or(0)).map(|(_, model)| model));
    }
    found.retain(|(_, path)| !kept.contains(path));
    found
}

impl Removable {
    /// Removes the item, unless a process has taken its run up since it was found. Says whether it did.
    pub fn remove(&self, runs: &Runs) -> Result<bool> {
        let (path, run) = (&self.path, self.path.parent().unwrap_or(&self.path));
        match self.kind {
            RemovableKind::Checkpoint | RemovableKind::Model => {
                let Some(lease) = runs.leases(run).try_acquire(run)? else { return Ok(false) };
                let folder = RunFolder::open(run, lease)?;
                match folder.manifest()?.map(|manifest| manifest.status) {
                    Some(Status::Pruned) => folder.discard(RunFolder::CHECKPOINT)?,
                    Some(Status::Finished) if self.kind == RemovableKind::Model => folder.remove_model()?,
                    _ => return Ok(false),
                }
            }
            RemovableKind::Temporary if !is_temporary(path) => revoke(path),
            _ if path.is_dir() => fs::remove_dir_all(path).writing(path)?,
            _ => fs::remove_file(path)
                .or_else(|cause| if path.exists() { Err(cause) } else { Ok(()) })
                .writing(path)?,
        }
        Ok(true)
    }
}
