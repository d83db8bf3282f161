//! A spec that is one run, whose worker's reports are all shown.

use clinlab_runs::{Outcome, RunRequest, Status};
use clinlab_spec::{ErrorKind, Result};
use clinlab_sweep::{Failure, Launcher, RunInfo, RunStatus, Scheduler, SingleRun, State, Submission};

use super::{Run, results::line_json};
use crate::{
    cli::Console,
    hardware::worker,
    output::{near, score_table, signature_lines},
};

impl Run {
    pub(super) fn run_alone(
        &self,
        scheduler: &Scheduler,
        request: &RunRequest,
        console: &Console,
    ) -> Result<()> {
        let terminal = &console.terminal;
        terminal.stop_gently()?;
        let command = || worker(self.hardware.threads(), self.hardware.device().unwrap_or_default());
        let run = SingleRun::start(scheduler, &command, terminal)?;
        let submission = if scheduler.is_settled() {
            None
        } else {
            Some(Submission::begin(&self.spec, scheduler, Launcher::Local)?)
        };
        let outcome = run.finish(submission.as_ref());
        terminal.clear();
        let error = outcome.as_ref().map_or_else(Some, |outcome| outcome.error.as_ref()).cloned();
        match (&submission, &error) {
            (Some(submission), Some(error)) if error.kind() == ErrorKind::DiskFull => submission.pause(error),
            (_, Some(error))
                if matches!(
                    error.kind(),
                    ErrorKind::Interrupted | ErrorKind::Replaced | ErrorKind::DeviceFailed
                ) => {}
            (Some(submission), _) => {
                let failure =
                    error.clone().map(|error| Failure { run: request.dir.clone(), error, log: None });
                failure.map(|failure| submission.record_failure(request, failure)).transpose()?;
                submission.settle()?;
            }
            (None, _) => {}
        }
        show(&outcome?, scheduler, console)?;
        error.map_or(Ok(()), Err)
    }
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
    let planned = scheduler.lines().swap_remove(0);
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
            (!results.baseline.is_empty()).then_some("The baseline guesses from the training targets alone."),
            manifest.synthetic.then_some("The notes are synthetic."),
        ];
        let remarks = Vec::from_iter(remarks.into_iter().flatten()).join(" ");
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
