//! Keeps worker processes busy with the runs of a scheduler.

mod child;
mod exit;

mod stall;
mod supervisor;
mod worker;

use std::{
    process::Command,
    sync::mpsc,
    time::{Duration, Instant},
};

use child::Child;
use clinlab_runs::{Observer, Outcome, Progress, RunRequest, shutdown::Saving};
use clinlab_spec::Result;
use supervisor::Supervisor;
pub use worker::serve;

use crate::{RunCounts, Scheduler, Submission};

const TICK: Duration = Duration::from_millis(100);

/// How a sweep stands, for a live table.
pub struct Snapshot {
    /// The number of the sweep's runs in each state.
    pub counts: RunCounts,
    /// The name and the progress of each worker's run.
    pub running: Vec<(String, Progress)>,
}

/// Follows a pool. Its reports are whole lines, on runs that ended and on what they warned of.
pub trait Monitor: Observer {
    /// Called several times a second.
    fn show(&self, _: &Snapshot) {}

    /// Called when an attempt at a run has ended. An error means that the attempt recorded no outcome.
    fn on_attempt_end(&self, _: Result<Outcome>) {}

    /// The evidence, if the process that last had the run was killed for memory, along with whatever supervised it.
    fn earlier_oom_kill(&self, _: &RunRequest) -> Option<String> {
        None
    }
}

/// Why a pool stopped.
#[derive(Clone, Copy, PartialEq)]
pub enum PoolEnding {
    /// Nothing is left for the pool to do.
    Done,
    /// All that is left waits for other processes, and its patience ran out.
    Idle,
    /// The monitor asked for a stop.
    Interrupted,
    /// The submission was cancelled.
    Cancelled,
}

/// The workers of one process.
pub struct Pool<'a> {
    /// The most that work at once.
    pub workers: usize,
    /// The command for a worker, which must call [`serve`], given its place among them. With several ranks, it is their
    /// launcher.
    pub command: &'a dyn Fn(usize) -> Result<Command>,
    /// How long the pool may wait with nothing to do. Unset, it stays until every run has ended, whoever has it.
    pub patience: Option<Duration>,
    /// Whether the worker acts as a part of this command, as it does for a spec of one run. The monitor then gets all of
    /// its reports in place of a log file, and the two processes end together.
    pub is_foreground: bool,
    /// Who is told of progress, and may ask for a stop.
    pub monitor: &'a dyn Monitor,
}

impl Pool<'_> {
    /// Works until there is a reason to stop, and then until every worker has saved its run.
    pub fn run(&self, scheduler: &mut Scheduler, submission: &Submission) -> Result<PoolEnding> {
        // The workers keep to the grace period themselves, and this process must outlast them.
        let _waiting = Saving::begin();
        let (sender, events) = mpsc::channel();
        let mut supervisor = Supervisor::new(self, scheduler, submission, sender);
        let (mut ending, mut ticked) = (None, Instant::now());
        while ending.is_none() || supervisor.children.iter().any(Option::is_some) {
            if ending.is_none() {
                ending = supervisor.assign_jobs().transpose();
            }
            if ending.is_some() {
                supervisor.children.iter_mut().flatten().for_each(Child::request_stop);
            }
            let is_empty = supervisor.children.iter().all(Option::is_none);
            if let Ok((id, event)) =
                events.recv_timeout(if is_empty && ending.is_some() { Duration::ZERO } else { TICK })
                && let Err(error) = supervisor.on_event(id, event)
            {
                ending = ending.filter(Result::is_err).or(Some(Err(error)));
            }
            if ticked.elapsed() >= 2 * TICK
                && let Err(error) = supervisor.tick(std::mem::replace(&mut ticked, Instant::now()).elapsed())
            {
                ending = ending.filter(Result::is_err).or(Some(Err(error)));
            }
        }
        let conclude = |ending| {
            scheduler.catch_up(submission)?;
            scheduler.publish(true)?;
            if scheduler.is_settled() {
                submission.settle()?;
            }
            Ok(ending)
        };
        ending.unwrap_or(Ok(PoolEnding::Done)).and_then(conclude).inspect_err(|error| submission.pause(error))
    }
}
