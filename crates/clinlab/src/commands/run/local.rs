//! A sweep on this machine.

use std::path::Path;

use clinlab_spec::{Error, ErrorKind, Result};
use clinlab_sweep::{Board, Cause, Ending, Failure, Launcher, Line, Pool, Role, State, Submission};

use super::{Run, results};
use crate::{cli::Console, hardware::Hardware, output::failures, terminal::Terminal};

impl Run {
    pub(super) fn run_locally(
        &self,
        board: &mut Board,
        console @ Console { terminal, .. }: &Console,
    ) -> Result<()> {
        let is_foreign = |line: &&Line| line.manifest.is_some_and(|manifest| !manifest.is_by_this_build());
        if let count @ 1.. = board.lines().iter().filter(is_foreign).count() {
            let advice = "pass `--force` to train them again with this one";
            terminal.say(format_args!("another build of clinlab worked on {count} of these runs; {advice}"));
        }
        if Submission::is_needless(&self.spec, board)? {
            return show_settled(board, console);
        }
        let ending = work_through(&self.spec, board, &self.hardware, self.jobs(), terminal);
        if ending.as_ref().is_err_and(|error| error.kind() == ErrorKind::Input) {
            return ending.map(drop);
        }
        results::show(board, console)?;
        conclude(board, ending?, console)
    }
}

/// Trains all that is left of `board`, in `jobs` workers.
pub fn work_through(
    spec: &Path,
    board: &mut Board,
    hardware: &Hardware,
    jobs: Option<usize>,
    terminal: &Terminal,
) -> Result<Ending> {
    let crew = hardware.divide(jobs, board.demand().values().sum());
    terminal.say(board.counts());
    terminal.stop_gently()?;
    let submission = Submission::begin(spec, board, Launcher::Local)?;
    let pool =
        Pool { workers: crew.size, command: &|place| crew.command(place), patience: None, monitor: terminal };
    let ending = pool.run(board, &submission);
    terminal.clear();
    ending
}

/// One line for each run that failed, and why they did.
pub fn causes<'a>(board: &'a Board) -> (Vec<Line<'a>>, Vec<Cause>) {
    let mut failed: Vec<_> =
        board.lines().into_iter().filter(|line| line.standing.state == State::Failed).collect();
    failed.sort_by_key(|line| line.job);
    failed.dedup_by_key(|line| line.job);
    let causes = Failure::by_cause(failed.iter().map(|line| {
        line.failure.cloned().unwrap_or_else(|| Failure::recorded(&line.order.dir, line.manifest))
    }));
    (failed, causes)
}

/// Prints the results of a sweep that has no work left.
pub(super) fn show_settled(board: &mut Board, console: &Console) -> Result<()> {
    board.publish(true)?;
    results::show(board, console)?;
    conclude(board, Ending::Done, console)
}

/// The command's error, if anything is short of finished.
fn conclude(board: &Board, ending: Ending, Console { terminal, .. }: &Console) -> Result<()> {
    let (failed, causes) = causes(board);
    if !causes.is_empty() {
        terminal.say(failures(&causes));
    }
    match ending {
        Ending::Interrupted => return Err(Error::interrupted()),
        Ending::Cancelled => {
            return Err(Error::new(ErrorKind::Interrupted, "cancelled").help("repeat the command to resume"));
        }
        Ending::Done | Ending::Idle => {}
    }
    let mut errors = board.obstacles();
    if !failed.is_empty() {
        let is_a_result =
            |line: &Line| line.role == Role::Trial && line.manifest.is_some_and(|it| it.diverged);
        errors.push(Error::failure(board.counts()).help(match failed.iter().all(is_a_result) {
            true => {
                "these trials diverged, so they rank last and are not tried again; the other results stand"
            }
            false => "repeating the command tries the failed runs again",
        }));
    }
    let last = errors.pop();
    errors.iter().for_each(|error| terminal.say(error));
    last.map_or(Ok(()), Err)
}
