//! A sweep on this machine.

use std::path::Path;

use clinlab_spec::{Error, ErrorKind, Result};
use clinlab_sweep::{
    Cause, Failure, Launcher, Pool, PoolEnding, Role, RunInfo, Scheduler, State, Submission,
};

use super::{RunCommand, results};
use crate::{console::Console, hardware::Hardware, output::failures, terminal::Terminal};

impl RunCommand {
    pub(super) fn run_locally(
        &self,
        scheduler: &mut Scheduler,
        console @ Console { terminal, .. }: &Console,
    ) -> Result<()> {
        let is_foreign = |line: &&RunInfo| line.manifest.is_some_and(|manifest| !manifest.is_by_this_build());
        if let count @ 1.. = scheduler.runs().iter().filter(is_foreign).count() {
            let advice = "pass `--force` to train them again with this build";
            terminal.say(format_args!("another build of clinlab worked on {count} of these runs; {advice}"));
        }
        if Submission::is_needless(&self.spec, scheduler)? {
            return show_settled(scheduler, console);
        }
        let ending = work_through(&self.spec, scheduler, &self.hardware, self.jobs(), terminal);
        if ending.as_ref().is_err_and(|error| error.kind() == ErrorKind::Input) {
            return ending.map(drop);
        }
        results::show(scheduler, console)?;
        conclude(scheduler, ending?, console)
    }
}

/// Trains all that is left of a sweep, in `jobs` workers.
pub fn work_through(
    spec: &Path,
    scheduler: &mut Scheduler,
    hardware: &Hardware,
    jobs: Option<usize>,
    terminal: &Terminal,
) -> Result<PoolEnding> {
    let workers = hardware.divide(jobs, scheduler.options().ranks, scheduler.demand().values().sum());
    terminal.say(scheduler.counts());
    let command = |place| workers.command(place);
    let pool = Pool {
        workers: workers.size,
        command: &command,
        patience: None,
        is_foreground: false,
        monitor: terminal,
    };
    run_pool(&pool, spec, scheduler, terminal)
}

/// Records a submission of `spec`, and lets `pool` work on it until it is done or stopped.
pub(super) fn run_pool(
    pool: &Pool,
    spec: &Path,
    scheduler: &mut Scheduler,
    terminal: &Terminal,
) -> Result<PoolEnding> {
    terminal.stop_gently()?;
    let submission = Submission::begin(spec, scheduler, Launcher::Local)?;
    let ending = pool.run(scheduler, &submission);
    terminal.clear();
    ending
}

/// One line for each run that failed, and why they did.
pub fn causes<'a>(scheduler: &'a Scheduler) -> (Vec<RunInfo<'a>>, Vec<Cause>) {
    let mut failed: Vec<_> =
        scheduler.runs().into_iter().filter(|line| line.status.state == State::Failed).collect();
    failed.sort_by_key(|line| line.job);
    failed.dedup_by_key(|line| line.job);
    let causes = Failure::by_cause(failed.iter().map(|line| {
        line.failure.cloned().unwrap_or_else(|| Failure::recorded(&line.request.dir, line.manifest))
    }));
    (failed, causes)
}

/// Prints the results of a sweep that has no work left.
pub(super) fn show_settled(scheduler: &mut Scheduler, console: &Console) -> Result<()> {
    scheduler.publish(true)?;
    results::show(scheduler, console)?;
    conclude(scheduler, PoolEnding::Done, console)
}

/// The command's error, if anything is short of finished.
fn conclude(scheduler: &Scheduler, ending: PoolEnding, Console { terminal, .. }: &Console) -> Result<()> {
    let (failed, causes) = causes(scheduler);
    if !causes.is_empty() {
        terminal.say(failures(&causes));
    }
    match ending {
        PoolEnding::Interrupted => return Err(Error::interrupted()),
        PoolEnding::Cancelled => {
            return Err(Error::new(ErrorKind::Interrupted, "cancelled").help("repeat the command to resume"));
        }
        PoolEnding::Done | PoolEnding::Idle => {}
    }
    let mut errors = scheduler.obstacles();
    if !failed.is_empty() {
        let is_a_result =
            |line: &RunInfo| line.role == Role::Trial && line.manifest.is_some_and(|it| it.diverged);
        errors.push(Error::failure(scheduler.counts()).help(match failed.iter().all(is_a_result) {
            true => {
                "these trials diverged, so they rank last and are not tried again; the other results are still valid"
            }
            false => "repeating the command tries the failed runs again",
        }));
    }
    let last = errors.pop();
    for error in errors.iter() {
        terminal.say(error);
    }
    last.map_or(Ok(()), Err)
}
