//! What a pool does at each turn: hand out runs, hear from workers, and replace those that are lost.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::mpsc::Sender,
    time::{Duration, Instant},
};

use clinlab_runs::{Outcome, Report};
use clinlab_spec::{Error, ErrorKind, Result};

use super::{
    Pool, PoolEnding, Snapshot, TICK,
    child::{Child, Event, RunningJob},
    exit::{MOST_DEATHS, Retries, WorkerExit},
    worker::Message,
};
use crate::{Scheduler, Submission, memory::is_sign_of_no_memory};

/// Why an attempt did not finish its run, if it did not.
fn error_of(attempt: &Result<Outcome>) -> Option<Error> {
    match attempt {
        Ok(outcome) => outcome.error.clone(),
        Err(error) => Some(error.clone()),
    }
}

/// The state of one [`Pool::run`].
pub struct Supervisor<'a, 'b> {
    pool: &'a Pool<'a>,
    scheduler: &'a mut Scheduler<'b>,
    submission: &'a Submission,
    sender: Sender<(u32, Event)>,
    pub children: Vec<Option<Child>>,
    /// By place, why its worker could not open its device. Such a place stays empty.
    unfit: BTreeMap<usize, Error>,
    /// Whether any worker has opened its device.
    has_fit_worker: bool,
    /// By job.
    retries: BTreeMap<usize, Retries>,
    /// By job, how often it was finished and then found not to be.
    undone: BTreeMap<usize, usize>,
    /// The lines that need saying only once, however many runs draw them.
    said: BTreeSet<String>,
    /// Whether a worker in the foreground was stopped, which stops the pool too.
    is_interrupted: bool,
    idle_since: Option<Instant>,
    /// When to read the folders again for what other processes have done.
    next_look: Instant,
}

impl<'a, 'b> Supervisor<'a, 'b> {
    pub fn new(
        pool: &'a Pool<'a>,
        scheduler: &'a mut Scheduler<'b>,
        submission: &'a Submission,
        sender: Sender<(u32, Event)>,
    ) -> Self {
        Self {
            pool,
            scheduler,
            submission,
            sender,
            children: (0..pool.workers).map(|_| None).collect(),
            unfit: BTreeMap::new(),
            has_fit_worker: false,
            retries: BTreeMap::new(),
            undone: BTreeMap::new(),
            said: BTreeSet::new(),
            is_interrupted: false,
            idle_since: None,
            next_look: Instant::now(),
        }
    }

    fn say(&self, line: &str) {
        self.pool.monitor.report(Report::Note(line));
    }

    /// Gives work to each free worker. Says why to stop, if there is a reason.
    pub fn assign_jobs(&mut self) -> Result<Option<PoolEnding>> {
        if self.is_interrupted || self.pool.monitor.stop_requested() {
            return Ok(Some(PoolEnding::Interrupted));
        }
        if Instant::now() < self.next_look {
            return Ok(None);
        }
        // Many jobs may be reading one shared folder.
        self.next_look = Instant::now() + TICK * if self.pool.patience.is_some() { 10 } else { 2 };
        if self.submission.is_cancelled() {
            return Ok(Some(PoolEnding::Cancelled));
        }
        for place in 0..self.children.len() {
            if !self.unfit.contains_key(&place) && self.children[place].as_ref().is_none_or(Child::is_free) {
                let Some(job) = self.scheduler.take_next(self.submission)? else { break };
                self.scheduler.save_title(job)?;
                let task = self.scheduler.task(job);
                let log = (!self.pool.is_foreground).then(|| self.submission.log_of(&task.request));
                let assignment = RunningJob::new(job, log);
                // Where Slurm kills a whole job for memory, the run would otherwise take every other job with it.
                if let Some(evidence) = self.pool.monitor.earlier_oom_kill(&task.request) {
                    self.end_attempt(assignment, WorkerExit::OutOfMemory(evidence), None)?;
                    continue;
                }
                let has_ranks = self.scheduler.options().ranks.is_some();
                let spawn = || Child::spawn((self.pool.command)(place)?, has_ranks, self.sender.clone());
                let mut child = self.children[place].take().map_or_else(spawn, Ok)?;
                child.assign(task, assignment, self.pool.is_foreground);
                self.children[place] = Some(child);
            }
        }
        self.scheduler.publish(false)?;
        if self.children.iter().flatten().any(|child| !child.is_free()) {
            self.idle_since = None;
            return Ok(None);
        }
        Ok(self.wait())
    }

    /// With no run in hand: whether to stop.
    fn wait(&mut self) -> Option<PoolEnding> {
        if self.scheduler.is_settled() || (self.pool.patience.is_some() && !self.scheduler.may_need_us()) {
            return Some(PoolEnding::Done);
        }
        if self.idle_since.is_none()
            && let Some(holder) = self.scheduler.holders().next()
        {
            self.say(&format!(
                "waiting for {}, which is working on {}",
                holder.process,
                holder.subject.display()
            ));
        }
        let idle = self.idle_since.get_or_insert_with(Instant::now).elapsed();
        self.pool.patience.is_some_and(|patience| idle >= patience).then_some(PoolEnding::Idle)
    }

    /// An error stops the whole pool.
    pub fn tick(&mut self, elapsed: Duration) -> Result<()> {
        let lease_duration = self.scheduler.options().runs.lease_duration();
        for place in 0..self.children.len() {
            if let Some(exit) =
                self.children[place].as_mut().and_then(|child| child.check_silence(elapsed, lease_duration))
            {
                self.remove_worker(place, exit)?;
            }
        }
        let assignments = self.children.iter().flatten().filter_map(|child| child.assignment.as_ref());
        let running = assignments.map(|it| (self.scheduler.name(it.job), it.progress.clone())).collect();
        self.pool.monitor.show(&Snapshot { counts: self.scheduler.counts(), running });
        Ok(())
    }

    /// An error stops the whole pool.
    pub fn on_event(&mut self, id: u32, event: Event) -> Result<()> {
        let is_ours = |child: &Option<Child>| child.as_ref().is_some_and(|child| child.id() == id);
        let Some(place) = self.children.iter().position(is_ours) else { return Ok(()) };
        let Some(child) = &mut self.children[place] else { return Ok(()) };
        if let Some(error) = child.launch_failure(&event) {
            return self.retire(place, error);
        }
        if let Some(exit) = child.follow(&event) {
            return self.remove_worker(place, exit);
        }
        if self.pool.is_foreground
            && let Some(report) = event.report()
        {
            self.pool.monitor.report(report);
            return Ok(());
        }
        let worker = child.describe();
        match (event, &mut child.assignment) {
            (Event::Message(Message::Unfit(error)), _) => return self.retire(place, error),
            (Event::Message(Message::Ready), _) => {
                self.has_fit_worker = true;
                self.warn_of_unfit_workers();
            }
            (_, None) => {}
            (Event::Printed(line), Some(assignment)) => assignment.log(line),
            (Event::Message(Message::Acquired), Some(assignment)) => assignment
                .log(format_args!("{worker} takes {}", self.scheduler.request(assignment.job).dir.display())),
            (Event::Message(Message::Heartbeat { progress, .. }), Some(assignment)) => {
                assignment.progress = progress
            }
            (Event::Message(Message::Note(note)), Some(assignment)) => assignment.log(note),
            (Event::Message(Message::Notice(notice)), Some(assignment)) => {
                assignment.log(&notice);
                self.pool
                    .monitor
                    .report(Report::Notice(&format!("{}: {notice}", self.scheduler.name(assignment.job))));
            }
            (Event::Message(Message::Warning(warning)), Some(assignment)) => {
                assignment.log(format_args!("warning: {warning}"));
                let job = assignment.job;
                if self.said.insert(warning.clone()) {
                    self.pool
                        .monitor
                        .report(Report::Warning(&format!("{}: {warning}", self.scheduler.name(job))));
                }
            }
            (Event::Message(Message::Declined), assignment) => {
                if let Some(declined) = assignment.take() {
                    self.scheduler.take_back(declined.job, false, self.submission);
                }
                self.next_look = Instant::now();
            }
            (Event::Message(Message::Ended(outcome)), assignment) => {
                self.next_look = Instant::now();
                let Some(ended) = assignment.take() else { return Ok(()) };
                let attempt = outcome.map(|outcome| *outcome);
                return match error_of(&attempt) {
                    Some(error) if error.kind() == ErrorKind::DeviceFailed && !self.pool.is_foreground => {
                        self.replace_worker(place, ended, error)
                    }
                    Some(error) if attempt.is_err() && is_sign_of_no_memory(error.message()) => {
                        self.end_attempt(ended, WorkerExit::OutOfMemory(error.message().into()), None)
                    }
                    _ => self.conclude(ended, attempt),
                };
            }
            (Event::Message(_) | Event::Exited, Some(_)) => {}
        }
        Ok(())
    }

    /// Gives back the run of a worker that cannot open its device. With no place left for a worker, the pool stops.
    fn retire(&mut self, place: usize, error: Error) -> Result<()> {
        if let Some(mut child) = self.children[place].take() {
            child.kill();
            if let Some(assignment) = child.assignment {
                self.scheduler.take_back(assignment.job, false, self.submission);
            }
        }
        self.next_look = Instant::now();
        self.unfit.insert(place, error.clone());
        if self.unfit.len() == self.children.len() {
            return Err(error);
        }
        self.warn_of_unfit_workers();
        Ok(())
    }

    /// The warning waits for one worker that is fit, since otherwise the pool's own error says the same.
    fn warn_of_unfit_workers(&mut self) {
        for (place, error) in self.unfit.iter().filter(|_| self.has_fit_worker) {
            let warning =
                format!("continuing without worker {}: {}; {}", place + 1, error.message(), error.remedy());
            if self.said.insert(warning.clone()) {
                self.pool.monitor.report(Report::Warning(&warning));
            }
        }
    }

    /// A process whose GPU has failed cannot use it again. The next worker in its place checks the GPU anew.
    fn replace_worker(&mut self, place: usize, assignment: RunningJob, error: Error) -> Result<()> {
        if let Some(mut child) = self.children[place].take() {
            child.kill();
        }
        let job = assignment.job;
        if !self.retries.entry(job).or_default().allows_device_failure(self.scheduler.request(job)) {
            return self.conclude(assignment, Err(error));
        }
        let given_back = format!("{}, so the run is queued again", error.message());
        self.say(&format!("{}: {given_back}", self.scheduler.name(job)));
        self.conclude(assignment, Err(Error::new(ErrorKind::Interrupted, given_back)))
    }

    /// Gives the run back to the scheduler, and acts on how its `attempt` ended.
    fn conclude(&mut self, mut assignment: RunningJob, mut attempt: Result<Outcome>) -> Result<()> {
        let job = assignment.job;
        self.scheduler.take_back(job, attempt.as_ref().is_ok_and(|outcome| !outcome.reused), self.submission);
        if error_of(&attempt).is_none() && self.scheduler.is_open(job) {
            // Two commands that evaluate one run in different ways could undo each other's work for ever.
            let undone = self.undone.entry(job).or_default();
            *undone += 1;
            if *undone >= MOST_DEATHS {
                attempt = Err(Error::failure("its results keep being replaced")
                    .help("wait for other commands on this spec to end"));
            }
        }
        let error = error_of(&attempt);
        self.pool.monitor.on_attempt_end(attempt);
        if self.pool.is_foreground {
            return self.conclude_in_foreground(job, error);
        }

        let name = self.scheduler.name(job);
        let Some(error) = error else {
            assignment.log("finished");
            let score = self.scheduler.score(job).map_or(String::new(), |score| format!("  {score}"));
            self.say(&format!("finished {name}{score}"));
            return Ok(());
        };
        match error.kind() {
            ErrorKind::Pruned | ErrorKind::Interrupted | ErrorKind::Replaced => {
                assignment.log(error.message())
            }
            ErrorKind::DiskFull => {
                assignment.log(&error);
                return Err(Error::new(error.kind(), format!("the sweep is paused: {}", error.message()))
                    .help(error.remedy()));
            }
            _ => {
                assignment.log(&error);
                let log: String =
                    assignment.log_path.iter().map(|path| format!("\n  log: {}", path.display())).collect();
                self.say(&format!("failed {name}: {}{log}", error.message()));
                self.scheduler.give_up(job, error, assignment.log_path, self.submission)?;
            }
        }
        Ok(())
    }

    /// The command prints the result itself, and whatever stopped the worker stops the command too.
    fn conclude_in_foreground(&mut self, job: usize, error: Option<Error>) -> Result<()> {
        let Some(error) = error else { return Ok(()) };
        match error.kind() {
            ErrorKind::Interrupted | ErrorKind::Replaced | ErrorKind::DeviceFailed => {
                self.is_interrupted = true
            }
            ErrorKind::DiskFull => return Err(error),
            _ => self.scheduler.give_up(job, error, None, self.submission)?,
        }
        Ok(())
    }

    /// Deals with a worker that has ended or was killed, and with any run that it had in hand.
    fn remove_worker(&mut self, place: usize, exit: WorkerExit) -> Result<()> {
        self.next_look = Instant::now();
        let Some(mut child) = self.children[place].take() else { return Ok(()) };
        child.assignment.take().map_or(Ok(()), |lost| self.end_attempt(lost, exit, Some(child.id())))
    }

    /// Ends an attempt whose worker, the process `pid` if it was ours, recorded no outcome.
    fn end_attempt(&mut self, mut lost: RunningJob, exit: WorkerExit, pid: Option<u32>) -> Result<()> {
        let job = lost.job;
        let (is_dismissed, is_stuck) = (matches!(exit, WorkerExit::Stopped), exit.is_stuck());
        let advice = || self.scheduler.memory_advice(job);
        let error = match exit {
            WorkerExit::Quit(_) if self.pool.is_foreground => Error::interrupted(),
            WorkerExit::Killed(status) if self.pool.is_foreground => {
                Error::failure(format!("its worker was killed ({status})"))
                    .help(format!("repeat the command to resume. It may be out of memory: {}", advice()))
            }
            exit => self.retries.entry(job).or_default().judge(exit, self.scheduler.request(job), advice),
        };
        self.pool.monitor.report(Report::Ended);
        let is_retried =
            error.kind() == ErrorKind::Interrupted && !is_dismissed && (is_stuck || !self.pool.is_foreground);
        if !is_retried {
            let outcome = self.scheduler.record_lost_attempt(job, pid, &error)?;
            return self.conclude(lost, outcome.ok_or(error));
        }
        if is_stuck {
            self.say(&format!("{}: {}", self.scheduler.name(job), error.message()));
        }
        lost.log(error.message());
        self.scheduler.take_back(job, false, self.submission);
        Ok(())
    }
}
