//! `--dry-run`: the runs, what is left of each, and the disk that they need.

use std::collections::{BTreeMap, BTreeSet};

use clinlab_experiment::{ExperimentResolver, LastData};
use clinlab_kernels::Compute;
use clinlab_runs::Size;
use clinlab_spec::{Error, Result};
use clinlab_sweep::{Role, RunInfo, Scheduler};
use indicatif::HumanBytes;

use super::results::planned_json;
use crate::{console::Console, output::near};

/// The runs that are taken to be of one size.
fn family<'a>(run: &'a RunInfo) -> (bool, &'a str) {
    if run.role == Role::Stage { (true, &run.group) } else { (false, run.variant) }
}

/// Each family's size, as the mean of its first and last runs that are left. One whose stage has not run
/// may have none.
fn sizes<'a>(
    left: &[&'a RunInfo],
    scheduler: &Scheduler,
    resolver: &ExperimentResolver,
    console: &Console,
) -> Result<BTreeMap<(bool, &'a str), Size>> {
    let mut ends = BTreeMap::new();
    for run in left.iter() {
        ends.entry(family(run)).or_insert([run; 2])[1] = run;
    }
    let (compute, mut data) =
        (Compute::open(Default::default(), None).map_err(Error::failure)?, LastData::default());
    let mut measure = |run: &RunInfo| {
        let experiment = resolver.experiment(&scheduler.task(run.job))?;
        compute.install(|| {
            experiment.size(&run.request.plan, &run.request.runs.cache(), compute.device(), &mut data)
        })
    };
    let mut sizes = BTreeMap::new();
    for (family, [first, last]) in ends {
        match measure(first).and_then(|a| Ok((a, if first.point == last.point { a } else { measure(last)? })))
        {
            Ok((a, b)) => {
                _ = sizes.insert(
                    family,
                    Size { kept: a.kept.midpoint(b.kept), checkpoint: a.checkpoint.max(b.checkpoint) },
                )
            }
            Err(error) => console.terminal.say(format_args!(
                "the size of the runs of {} is not known yet: {}",
                family.1,
                error.message()
            )),
        }
    }
    Ok(sizes)
}

/// The size of a spec's only run is not worth reading its data for.
pub fn show(
    scheduler: &Scheduler,
    is_single: bool,
    jobs: Option<usize>,
    resolver: &ExperimentResolver,
    console: &Console,
) -> Result<()> {
    let runs = scheduler.runs();
    let left = left_of(&runs);
    let mut met: BTreeSet<_> = left.iter().map(|run| run.job).collect();
    let sizes = if is_single { BTreeMap::new() } else { sizes(&left, scheduler, resolver, console)? };
    for run in &runs {
        // Of the points that share a run, the first does the work.
        let (mut json, action) =
            (planned_json(run), if met.remove(&run.job) { run.status.action } else { "reuse" });
        (json["reused"], json["action"]) = (matches!(action, "evaluate" | "reuse").into(), action.into());
        json["bytes"] =
            if action == "reuse" { Some(0) } else { sizes.get(&family(run)).map(|size| size.kept) }.into();
        console.output.either(json, format!("would {action} {}", near(&run.request.dir)))?;
    }
    if is_single {
        return Ok(());
    }
    let mut summary = vec![scheduler.counts().to_string()];
    if let unchosen @ 1.. = scheduler.unchosen() {
        summary.push(format!("Of these runs, {unchosen} are trials that a search has yet to choose."));
    }
    summary.extend(room(&left, &sizes, scheduler, jobs, console));
    console.summarise(summary.join("\n"))
}

/// One line for each run that has work left.
fn left_of<'a>(runs: &'a [RunInfo]) -> Vec<&'a RunInfo<'a>> {
    let mut met = BTreeSet::new();
    runs.iter().filter(|run| run.status.action != "reuse" && met.insert(run.job)).collect()
}

/// A sentence on the disk that is needed for what is left of a sweep, if that is known.
pub fn disk(
    scheduler: &Scheduler,
    jobs: Option<usize>,
    resolver: &ExperimentResolver,
    console: &Console,
) -> Result<Option<String>> {
    let runs = scheduler.runs();
    let left = left_of(&runs);
    Ok(room(&left, &sizes(&left, scheduler, resolver, console)?, scheduler, jobs, console))
}

fn room(
    left: &[&RunInfo],
    sizes: &BTreeMap<(bool, &str), Size>,
    scheduler: &Scheduler,
    jobs: Option<usize>,
    console: &Console,
) -> Option<String> {
    let known: Vec<_> = left.iter().filter_map(|run| Some((run.role, sizes.get(&family(run))?))).collect();
    let checkpoint = known.iter().map(|(_, size)| size.checkpoint).max()?;
    let trials: Vec<_> =
        known.iter().filter(|(role, _)| *role == Role::Trial).map(|(_, size)| size).collect();
    // A trial that is pruned keeps its checkpoint instead of a model, until `clean`.
    let of_trial = |size: &Size| if scheduler.prunes() { size.kept.max(size.checkpoint) } else { size.kept };
    let listed: u64 =
        known.iter().map(|(role, size)| if *role == Role::Trial { of_trial(size) } else { size.kept }).sum();
    let kept = listed + trials.last().map_or(0, |size| of_trial(size)) * scheduler.unchosen() as u64;
    let passing = checkpoint * 2 * jobs.unwrap_or(1).min(left.len()) as u64;
    let root = scheduler.options().runs.root();
    let free = root.ancestors().find_map(|folder| fs4::available_space(folder).ok());
    let room = free.map_or(String::new(), |free| format!("; {} is free", HumanBytes(free)));
    if free.is_some_and(|free| free < kept + passing) {
        console.terminal.warn(format_args!("the runs will not fit in {}", near(root)));
    }
    Some(format!(
        "The runs need about {} of disk, and {} more for checkpoints during training{room}.",
        HumanBytes(kept),
        HumanBytes(passing)
    ))
}
