//! A spec of one run. It is a sweep of one, whose worker's progress and scores are shown in full.

use std::sync::{Mutex, PoisonError};

use clinlab_runs::{Observer, Outcome, Report, RunFolder, Status};
use clinlab_spec::{Error, Result};
use clinlab_sweep::{Monitor, Pool, PoolEnding, RunInfo, RunStatus, Scheduler, State};

use super::{RunCommand, local::run_pool, results::line_json};
use crate::{
    console::Console,
    output::{near, score_table, signature_lines},
    terminal::Terminal,
};

/// Passes a worker's reports on, and keeps how its attempt ended.
struct SingleRunMonitor<'a> {
    terminal: &'a Terminal,
    attempt: Mutex<Option<Result<Outcome>>>,
}

impl Observer for SingleRunMonitor<'_> {
    fn report(&self, report: Report) {
        self.terminal.report(report);
    }

    fn stop_requested(&self) -> bool {
        self.terminal.stop_requested()
    }
}

impl Monitor for SingleRunMonitor<'_> {
    fn on_attempt_end(&self, attempt: Result<Outcome>) {
        *self.attempt.lock().unwrap_or_else(PoisonError::into_inner) = Some(attempt);
    }
}

impl RunCommand {
    pub(super) fn run_single(&self, scheduler: &mut Scheduler, console: &Console) -> Result<()> {
        let terminal = &console.terminal;
        let monitor = SingleRunMonitor { terminal, attempt: Mutex::default() };
        let mut ending = Ok(PoolEnding::Done);
        if !scheduler.is_settled() {
            let command = |_| self.hardware.sole_worker(self.ranks());
            let pool = Pool {
                workers: 1,
                command: &command,
                patience: None,
                is_foreground: true,
                monitor: &monitor,
            };
            ending = run_pool(&pool, &self.spec, scheduler, terminal);
        }
        let outcome = match monitor.attempt.into_inner().unwrap_or_else(PoisonError::into_inner) {
            Some(attempt) => attempt?,
            None if ending.clone()? == PoolEnding::Done => stored_outcome(scheduler, terminal)?,
            None => return Err(Error::interrupted()),
        };
        show(&outcome, scheduler, console)?;
        outcome.error.map_or(ending.map(drop), Err)
    }
}

/// The outcome of a run that an earlier command, or one beside this, has finished.
fn stored_outcome(scheduler: &Scheduler, observer: &dyn Observer) -> Result<Outcome> {
    let dir = scheduler.task(0).request.dir;
    let manifest = RunFolder::manifest_at(&dir)?.ok_or_else(Error::interrupted)?;
    manifest.note_another_build(observer);
    Outcome::reused(dir, manifest, observer)
}

fn show(
    Outcome { dir, manifest, reused, results, .. }: &Outcome,
    scheduler: &Scheduler,
    console: &Console,
) -> Result<()> {
    let state = match manifest.status {
        Status::Finished => State::Finished,
        Status::Failed => State::Failed,
        _ => State::Interrupted,
    };
    let planned = scheduler.runs().swap_remove(0);
    let status = RunStatus { state, ..planned.status };
    let mut json = line_json(&RunInfo {
        status,
        reused: *reused,
        manifest: Some(manifest),
        results: Some(results),
        ..planned
    });
    json["dir"] = dir.to_string_lossy().into();

    let mut names: Vec<_> = results.sets.keys().map(String::as_str).collect();
    names.sort_by_key(|&name| (name != "valid", name != "test"));
    let pair = |name| {
        [Some((name, &results.sets[name])), results.baseline.get(name).map(|scores| ("baseline", scores))]
    };
    let table: Vec<_> = names.into_iter().flat_map(pair).flatten().collect();
    let mut text = String::new();
    if !table.is_empty() {
        let remarks = [
            (!results.baseline.is_empty()).then_some(
                "The baseline predicts from the training targets alone, without reading the notes.",
            ),
            manifest.synthetic.then_some("The notes are synthetic."),
        ];
        let remarks = remarks.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let signatures = signature_lines(results.signatures.values()).into_iter().map(|line| line + "\n");
        text = format!("{}\n\n{}{remarks}", score_table(&table), String::from_iter(signatures))
            .trim_end()
            .to_owned()
            + "\n";
    }
    let status = json["status"].as_str().unwrap_or_default();
    text +=
        &format!("{status}{}: {}", if *reused { ", with the model trained earlier" } else { "" }, near(dir));
    console.output.either(json, text)
}
