//! What a pool does at each turn: hand out runs, hear from workers, and replace those that are lost.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::ExitStatus,
    sync::mpsc::Sender,
    time::{Duration, Instant, SystemTime},
};

use clinlab_runs::{Order, Report, RunFolder, entries};
use clinlab_spec::{Error, ErrorKind, Result};

use super::{
    Ending, Pool, Snapshot, TICK,
    child::{Assignment, Child, Event},
    worker::Message,
};
use crate::{Board, Failure, Submission};

/// A run whose worker is killed this often, with no checkpoint between, is taken to be the cause.
const MOST_DEATHS: usize = 5;

/// The state of one [`Pool::run`].
pub struct Shift<'a, 'b> {
    pool: &'a Pool<'a>,
    board: &'a mut Board<'b>,
    submission: &'a Submission,
    sender: Sender<(u32, Event)>,
    pub children: Vec<Option<Child>>,
    /// By job, how often its worker was killed since its last checkpoint.
    deaths: BTreeMap<usize, usize>,
    /// By job, how often it was finished and then found not to be.
    undone: BTreeMap<usize, usize>,
    /// The lines that need saying only once, however many runs draw them.
    said: BTreeSet<String>,
    idle_since: Option<Instant>,
    /// When to read the folders again for what other processes have done.
    next_look: Instant,
}

fn checkpointed(order: &Order) -> Option<SystemTime> {
    let folders =
        [order.dir.clone(), RunFolder::replacement_of(&order.dir)].map(|run| run.join(RunFolder::CHECKPOINT));
    folders
        .iter()
        .flat_map(|folder| entries(folder))
        .filter_map(|file| file.metadata().ok()?.modified().ok())
        .max()
}

/// Whether a process was ended from outside, rather than by a fault of its own.
fn was_killed(status: ExitStatus) -> bool {
    #[cfg(unix)]
    let signal = std::os::unix::process::ExitStatusExt::signal(&status);
    #[cfg(not(unix))]
    let signal = None::<i32>;
    // SIGILL, SIGABRT and SIGSEGV are faults. A second Ctrl-C exits with 1, and a panic with 101.
    signal.map_or(matches!(status.code(), Some(0 | 1)), |signal| ![4, 6, 11].contains(&signal))
}

impl<'a, 'b> Shift<'a, 'b> {
    pub fn new(
        pool: &'a Pool<'a>,
        board: &'a mut Board<'b>,
        submission: &'a Submission,
        sender: Sender<(u32, Event)>,
    ) -> Self {
        let (children, (deaths, undone, said)) =
            ((0..pool.workers).map(|_| None).collect(), Default::default());
        Self {
            pool,
            board,
            submission,
            sender,
            children,
            deaths,
            undone,
            said,
            idle_since: None,
            next_look: Instant::now(),
        }
    }

    fn name(&self, job: usize) -> String {
        let order = self.board.order(job);
        let inside = order.runs.inside(&order.dir);
        inside.strip_prefix(&self.board.blueprint().name).unwrap_or(&inside).display().to_string()
    }

    fn say(&self, line: &str) {
        self.pool.monitor.report(Report::Note(line));
    }

    /// Gives work to each free worker. Says why to stop, if there is a reason.
    pub fn hand_out(&mut self) -> Result<Option<Ending>> {
        if self.pool.monitor.stop_requested() {
            return Ok(Some(Ending::Interrupted));
        }
        if Instant::now() < self.next_look {
            return Ok(None);
        }
        // Many jobs may be reading one shared folder.
        self.next_look = Instant::now() + TICK * if self.pool.patience.is_some() { 10 } else { 2 };
        if self.submission.is_cancelled() {
            return Ok(Some(Ending::Cancelled));
        }
        for place in 0..self.children.len() {
            if self.children[place].as_ref().is_none_or(Child::is_free) {
                let Some(job) = self.board.take_next(self.submission)? else { break };
                let (task, spawn) =
                    (self.board.task(job), || Child::spawn((self.pool.command)(place), self.sender.clone()));
                let mut child = self.children[place].take().map_or_else(spawn, Ok)?;
                child.assign(
                    &task,
                    Assignment::new(job, self.submission.log_of(&task.order), checkpointed(&task.order)),
                );
                self.children[place] = Some(child);
            }
        }
        self.board.publish(false)?;
        if self.children.iter().flatten().any(|child| !child.is_free()) {
            self.idle_since = None;
            return Ok(None);
        }
        Ok(self.wait())
    }

    /// With no run in hand: whether to stop.
    fn wait(&mut self) -> Option<Ending> {
        if self.board.is_settled() || (self.pool.patience.is_some() && !self.board.may_need_us()) {
            return Some(Ending::Done);
        }
        if self.idle_since.is_none()
            && let Some(holder) = self.board.holders().next()
        {
            self.say(&format!("waiting for {}, which has {}", holder.process, holder.subject.display()));
        }
        let idle = self.idle_since.get_or_insert_with(Instant::now).elapsed();
        self.pool.patience.is_some_and(|patience| idle >= patience).then_some(Ending::Idle)
    }

    pub fn tick(&mut self, elapsed: Duration) {
        for place in 0..self.children.len() {
            self.children[place].iter_mut().for_each(|child| child.silence += elapsed);
            let lease = self.board.options().runs.lease();
            if let Some(mut child) = self.children[place].take_if(|child| child.silence > lease) {
                self.say(&format!(
                    "{} has been silent for {} s, and is replaced",
                    child.describe(),
                    lease.as_secs()
                ));
                child
                    .assignment
                    .take()
                    .inspect(|lost| self.board.take_back(lost.job, false, self.submission));
                child.abandon();
            }
        }
        let assignments = self.children.iter().flatten().filter_map(|child| child.assignment.as_ref());
        let running = assignments.map(|it| (self.name(it.job), it.progress.clone())).collect();
        self.pool.monitor.show(&Snapshot { counts: self.board.counts(), running });
    }

    /// An error stops the whole pool.
    pub fn hear(&mut self, id: u32, event: Event) -> Result<()> {
        let Some(place) =
            self.children.iter_mut().find(|child| child.as_ref().is_some_and(|it| it.id() == id))
        else {
            return Ok(());
        };
        let Some(child) = place else { return Ok(()) };
        child.silence = Duration::ZERO;
        let worker = child.describe();
        match (event, &mut child.assignment) {
            (Event::Exited, _) => {
                let (status, assignment) = (child.collect(), child.assignment.take());
                (*place, self.next_look) = (None, Instant::now());
                return assignment.map_or(Ok(()), |lost| self.mourn(lost, status));
            }
            (Event::Said(Message::Unfit(error)), _) => return Err(error),
            (_, None) => {}
            (Event::Printed(line), Some(assignment)) => {
                assignment.log(&line);
                assignment.complaint.get_or_insert(line);
            }
            (Event::Said(Message::Claimed), Some(assignment)) => assignment
                .log(format_args!("{worker} takes {}", self.board.order(assignment.job).dir.display())),
            (Event::Said(Message::Pulse(progress)), Some(assignment)) => assignment.progress = progress,
            (Event::Said(Message::Note(note)), Some(assignment)) => assignment.log(note),
            (Event::Said(Message::Warning(warning)), Some(assignment)) => {
                assignment.log(format_args!("warning: {warning}"));
                let job = assignment.job;
                if self.said.insert(warning.clone()) {
                    self.pool.monitor.report(Report::Warning(&format!("{}: {warning}", self.name(job))));
                }
            }
            (Event::Said(Message::Declined), assignment) => {
                assignment.take().inspect(|it| self.board.take_back(it.job, false, self.submission));
                self.next_look = Instant::now();
            }
            (Event::Said(Message::Ended { trained, error }), assignment) => {
                self.next_look = Instant::now();
                return assignment.take().map_or(Ok(()), |ended| self.conclude(ended, trained, error));
            }
        }
        Ok(())
    }

    fn conclude(&mut self, mut assignment: Assignment, trained: bool, error: Option<Error>) -> Result<()> {
        let (job, name) = (assignment.job, self.name(assignment.job));
        self.board.take_back(job, trained, self.submission);
        // Two commands that evaluate one run in different ways could undo each other's work for ever.
        let undone = self.undone.entry(job).or_default();
        *undone += usize::from(error.is_none() && self.board.is_open(job));
        let rivalry = || {
            Error::failure("its results keep being replaced")
                .help("wait for other commands on this spec to end")
        };
        let Some(error) = error.or_else(|| (*undone >= MOST_DEATHS).then(rivalry)) else {
            assignment.log("finished");
            self.say(&format!(
                "finished {name}{}",
                self.board.score(job).map_or(String::new(), |score| format!("  {score}"))
            ));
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
                self.say(&format!(
                    "failed {name}: {}\n  log: {}",
                    error.message(),
                    assignment.log_path.display()
                ));
                let failure = Failure { run: Default::default(), error, log: Some(assignment.log_path) };
                self.board.give_up(job, failure, self.submission)?;
            }
        }
        Ok(())
    }

    /// Deals with a worker that ended with a run in hand.
    fn mourn(&mut self, mut lost: Assignment, status: Option<ExitStatus>) -> Result<()> {
        let ended = status.map_or("lost".into(), |status| status.to_string());
        let has_advanced = checkpointed(self.board.order(lost.job)) != lost.checkpointed;
        let deaths = self.deaths.entry(lost.job).or_default();
        *deaths = if has_advanced { 1 } else { *deaths + 1 };
        let error = match (status.is_none_or(was_killed), lost.complaint.take()) {
            (true, _) if *deaths < MOST_DEATHS => Error::new(
                ErrorKind::Interrupted,
                format!("its worker ended ({ended}), so it is taken up again"),
            ),
            (true, _) => Error::failure(format!(
                "its worker was killed {MOST_DEATHS} times without a checkpoint between ({ended})"
            ))
            .help("it may be out of memory: give it more, or lower `--jobs` or `train.batch_size`"),
            (false, complaint) => {
                Error::failure(format!("its worker crashed ({ended}): {}", complaint.unwrap_or_default()))
                    .help("see its log")
            }
        };
        self.conclude(lost, false, Some(error))
    }
}
