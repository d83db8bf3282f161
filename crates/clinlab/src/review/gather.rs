//! A sweep's runs as a [`SweepRecord`].

use std::{
    collections::BTreeMap,
    path::{Component, Path},
    time::Duration,
};

use clinlab_report::{Claim, Row, Run, RunResults, SweepRecord, Trial};
use clinlab_runs::{RunFolder, Runs};
use clinlab_spec::{FOLD, Result, Selection};
use clinlab_sweep::{CheckedSweep, Options, Point, Role, RunInfo, Scheduler, State, title};
use serde_json::{Value, json};

use crate::resolver::ExperimentResolver;

/// A run's row, fold and seed.
pub type Key = (String, Option<u64>, u64);

/// A record, with what ties it to its board.
pub struct Gathered {
    pub record: SweepRecord,
    pub jobs: BTreeMap<Key, usize>,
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

fn run_of(line: &RunInfo, fold: Option<u64>) -> Result<Run> {
    let finished = line.manifest.filter(|_| line.status.state == State::Finished);
    // A manifest that is damaged, or too new, must not pass for a run that has not begun.
    let unreadable = || RunFolder::manifest_at(&line.request.dir).err().map(|error| error.message().into());
    let error = line.manifest.map_or_else(unreadable, |it| it.error.clone());
    let state = if error.is_some() { State::Failed } else { line.status.state };
    Ok(Run {
        id: line.request.plan.id.clone(),
        seed: line.request.plan.seed,
        fold,
        spec: String::new(),
        outdated_by: line.request.plan.outdated_by.clone(),
        status: json!(state).as_str().unwrap_or_default().into(),
        error: line.failure.map(|it| it.error.message().into()).or(error),
        outcome: finished.map(|manifest| RunResults::read(&line.request.dir, manifest)).transpose()?,
    })
}

fn trial_of(line: &RunInfo) -> Option<Trial> {
    let manifest = line.manifest.filter(|_| line.status.state == State::Finished)?;
    Some(Trial {
        point: without_folders(&line.point),
        metric: manifest.monitored_metric.clone()?.metric,
        score: manifest.score?,
    })
}

impl Gathered {
    pub fn new(review: &CheckedSweep, scheduler: &Scheduler, resolver: &ExperimentResolver) -> Result<Self> {
        let mut record = SweepRecord { name: review.sweep_plan.name.clone(), ..SweepRecord::default() };
        let (mut places, mut uses, mut jobs, mut searches) =
            (BTreeMap::new(), BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for line in scheduler.lines().into_iter().filter(|line| line.role != Role::Stage) {
            if record.rows.last().is_none_or(|row| row.variant != line.variant) {
                let metrics = resolver.experiment(&scheduler.task(line.job))?.profile().metrics;
                record
                    .lower_is_better
                    .extend(metrics.into_iter().filter(|it| !it.higher_is_better).map(|it| it.metric));
            }
            let place = *places.entry(line.group.clone()).or_insert_with(|| {
                let point = without_folders(&line.swept);
                let name = title(line.variant, &point);
                let count = *uses.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
                let name = if count == 1 { name } else { format!("{name} ({count})") };
                let is_partial = review.sweep_plan.is_partial(line.variant);
                record.rows.push(Row {
                    name,
                    variant: line.variant.into(),
                    point,
                    is_partial,
                    ..Row::default()
                });
                record.rows.len() - 1
            });
            let (row, fold) = (&mut record.rows[place], line.point.get(FOLD).and_then(Value::as_u64));
            if line.role == Role::Trial {
                row.trials.extend(trial_of(&line));
                searches.insert((row.name.clone(), fold), line.job);
            } else {
                let is_a_winner = line.trial.is_some() && row.runs.iter().all(|run| run.fold != fold);
                row.trials.extend(trial_of(&line).filter(|_| is_a_winner));
                row.runs.push(run_of(&line, fold)?);
                jobs.insert((row.name.clone(), fold, line.request.plan.seed), line.job);
            }
        }
        // A fold whose search has no winner yet must not leave its row looking complete.
        for (name, fold) in searches.keys() {
            let lacks_it = |row: &&mut Row| row.name == *name && row.runs.iter().all(|run| run.fold != *fold);
            if let Some(row) = record.rows.iter_mut().find(lacks_it) {
                row.runs.push(Run { fold: *fold, status: "searching".into(), ..Run::default() });
            }
        }
        let claim = |(claim, groups): &(clinlab_spec::Claim, Option<Vec<String>>)| {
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
        record.claims = review.claims.iter().filter_map(claim).collect();
        record.omitted_claims = review.claims.len() - record.claims.len();
        Ok(Self { record, jobs, searches })
    }
}

/// A checked spec, whose runs can be looked for.
pub struct LoadedSweep<'a> {
    pub review: CheckedSweep,
    pub resolver: ExperimentResolver<'a>,
}

impl<'a> LoadedSweep<'a> {
    pub fn new(spec: &Path, selection: &Selection, resolver: ExperimentResolver<'a>) -> Result<Self> {
        Ok(Self { review: resolver.freeze(spec, selection)?, resolver })
    }

    pub fn scheduler(&self, runs: Runs) -> Result<Scheduler<'_>> {
        let options =
            Options { runs, force: None, reuse_earlier: false, checkpoint_every: Duration::from_secs(300) };
        Scheduler::new(&self.review.sweep_plan, options, &self.resolver)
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

    pub fn gather(&self, scheduler: &Scheduler) -> Result<Gathered> {
        Gathered::new(&self.review, scheduler, &self.resolver)
    }
}
