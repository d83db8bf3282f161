//! A sweep's runs as a [`SweepRecord`].

use std::{
    collections::BTreeMap,
    path::{Component, Path},
    time::Duration,
};

use clinlab_experiment::ExperimentResolver;
use clinlab_report::{Claim, Row, Run, RunResults, SweepRecord, TrialResult};
use clinlab_runs::{RunFolder, Runs};
use clinlab_spec::{FOLD, Result, Selection};
use clinlab_sweep::{CheckedSweep, Point, Role, RunInfo, Scheduler, SchedulerOptions, State, title};
use serde_json::{Value, json};

/// A run's row, fold and seed.
pub type RunKey = (String, Option<u64>, u64);

/// A record, with what ties it to its scheduler.
pub struct Gathered {
    /// The results.
    pub record: SweepRecord,
    /// The scheduler's job for each run.
    pub jobs: BTreeMap<RunKey, usize>,
    /// For each row and fold that has a search, one of its trials.
    pub searches: BTreeMap<(String, Option<u64>), usize>,
}

/// A swept path that leaves the project is known by its last step, since the rest may name a user.
fn without_folders(point: &Point) -> Point {
    fn leads_out(step: Component) -> bool {
        !matches!(step, Component::Normal(_) | Component::CurDir) || step.as_os_str() == "~"
    }
    fn shorten(value: &Value) -> Value {
        match value {
            Value::String(text) if Path::new(text).components().any(leads_out) => {
                Path::new(text).file_name().map_or(value.clone(), |name| name.to_string_lossy().into())
            }
            Value::Array(items) => items.iter().map(shorten).collect(),
            Value::Object(table) => without_folders(table).into(),
            _ => value.clone(),
        }
    }
    point.iter().filter(|(key, _)| *key != FOLD).map(|(key, value)| (key.clone(), shorten(value))).collect()
}

fn run_of(info: &RunInfo, fold: Option<u64>) -> Result<Run> {
    let finished = info.manifest.filter(|_| info.status.state == State::Finished);
    // A manifest that is damaged, or too new, must not pass for a run that has not begun.
    let unreadable = || RunFolder::manifest_at(&info.request.dir).err().map(|error| error.message().into());
    let error = info.manifest.map_or_else(unreadable, |it| it.error.clone());
    let state = if error.is_some() { State::Failed } else { info.status.state };
    Ok(Run {
        id: info.request.plan.id.clone(),
        seed: info.request.plan.seed,
        fold,
        spec: String::new(),
        outdated_by: info.request.plan.outdated_by.clone(),
        status: json!(state).as_str().unwrap_or_default().into(),
        error: info.failure.map(|it| it.error.message().into()).or(error),
        outcome: finished.map(|manifest| RunResults::read(&info.request.dir, manifest)).transpose()?,
    })
}

fn trial_of(info: &RunInfo) -> Option<TrialResult> {
    let manifest = info.manifest.filter(|_| info.status.state == State::Finished)?;
    Some(TrialResult {
        point: without_folders(&info.point),
        metric: manifest.monitored_metric.clone()?.metric,
        score: manifest.score?,
    })
}

impl Gathered {
    fn new(checked: &CheckedSweep, scheduler: &Scheduler, resolver: &ExperimentResolver) -> Result<Self> {
        let mut record = SweepRecord { name: checked.sweep_plan.name.clone(), ..SweepRecord::default() };
        let (mut places, mut uses, mut jobs, mut searches) =
            (BTreeMap::new(), BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for info in scheduler.runs().into_iter().filter(|info| info.role != Role::Stage) {
            if record.rows.last().is_none_or(|row| row.variant != info.variant) {
                let metrics = resolver.experiment(&scheduler.task(info.job))?.profile().metrics;
                record
                    .lower_is_better
                    .extend(metrics.into_iter().filter(|it| !it.higher_is_better).map(|it| it.metric));
            }
            let place = *places.entry(info.group.clone()).or_insert_with(|| {
                let point = without_folders(&info.swept);
                let name = title(info.variant, &point);
                let count = *uses.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
                let name = if count == 1 { name } else { format!("{name} ({count})") };
                let is_partial = checked.sweep_plan.is_partial(info.variant);
                record.rows.push(Row {
                    name,
                    variant: info.variant.into(),
                    point,
                    is_partial,
                    ..Row::default()
                });
                record.rows.len() - 1
            });
            let (row, fold) = (&mut record.rows[place], info.point.get(FOLD).and_then(Value::as_u64));
            if info.role == Role::Trial {
                row.trials.extend(trial_of(&info));
                searches.insert((row.name.clone(), fold), info.job);
            } else {
                let is_a_winner = info.trial.is_some() && row.runs.iter().all(|run| run.fold != fold);
                row.trials.extend(trial_of(&info).filter(|_| is_a_winner));
                row.runs.push(run_of(&info, fold)?);
                jobs.insert((row.name.clone(), fold, info.request.plan.seed), info.job);
            }
        }
        // A fold whose search has no winner yet must not leave its row looking complete.
        for (name, fold) in searches.keys() {
            let lacks_it = |row: &&mut Row| row.name == *name && row.runs.iter().all(|run| run.fold != *fold);
            if let Some(row) = record.rows.iter_mut().find(lacks_it) {
                row.runs.push(Run { fold: *fold, status: "searching".into(), ..Run::default() });
            }
        }
        let claim = |(claim, groups): &(clinlab_spec::ClaimConfig, Option<Vec<String>>)| {
            let rows =
                groups.as_ref()?.iter().map(|group| Some(record.rows[*places.get(group)?].name.clone()));
            let (mut rows, (set, metric)) =
                (rows.collect::<Option<Vec<_>>>()?.into_iter(), claim.metric.split_once('.')?);
            Some(Claim {
                row: rows.next()?,
                over: rows.next(),
                set: set.into(),
                metric: metric.into(),
                value: claim.value,
                tolerance: claim.tolerance.unwrap_or_default(),
                at_least: claim.at_least,
                at_most: claim.at_most,
                source: claim.source.clone(),
                synthetic: claim.synthetic,
            })
        };
        record.claims = checked.claims.iter().filter_map(claim).collect();
        record.omitted_claims = checked.claims.len() - record.claims.len();
        Ok(Self { record, jobs, searches })
    }
}

/// A checked spec, whose runs can be looked for.
pub struct LoadedSweep<'a> {
    /// The checked sweep.
    pub checked: CheckedSweep,
    /// The resolver that checked the sweep.
    pub resolver: ExperimentResolver<'a>,
}

impl<'a> LoadedSweep<'a> {
    /// Checks the file `spec`.
    pub fn new(spec: &Path, selection: &Selection, resolver: ExperimentResolver<'a>) -> Result<Self> {
        Ok(Self { checked: resolver.freeze(spec, selection)?, resolver })
    }

    /// A scheduler that would train the runs in the folder `runs`.
    pub fn scheduler(&self, runs: Runs) -> Result<Scheduler<'_>> {
        let options = SchedulerOptions {
            ranks: None,
            runs,
            force: None,
            reuse_earlier: false,
            checkpoint_every: Duration::from_secs(300),
        };
        Scheduler::new(&self.checked.sweep_plan, options, &self.resolver)
    }

    /// The spec's runs as they are recorded: those of an earlier version if more of them have finished. It is an
    /// error if any is damaged.
    pub fn recorded(&self, runs: Runs) -> Result<Scheduler<'_>> {
        let scheduler = self.scheduler(runs.without_caching())?;
        let finished = |scheduler: &Scheduler| scheduler.counts().finished + scheduler.damage().len();
        let earlier = scheduler.with_earlier_runs(&self.resolver)?;
        let scheduler =
            earlier.filter(|earlier| finished(earlier) > finished(&scheduler)).unwrap_or(scheduler);
        scheduler.refuse_damage()?;
        Ok(scheduler)
    }

    /// The results of the runs of `scheduler`.
    pub fn gather(&self, scheduler: &Scheduler) -> Result<Gathered> {
        Gathered::new(&self.checked, scheduler, &self.resolver)
    }
}
