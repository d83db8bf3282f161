//! A command's only run, trained in a worker so that this process outlives a crash, an OOM kill or a hang.

use std::{
    process::Command,
    sync::mpsc::{self, Receiver, Sender},
    time::Instant,
};

use clinlab_runs::{Observer, Outcome, Report, shutdown::Saving};
use clinlab_spec::{Error, ErrorKind, Result};

use super::{
    TICK,
    child::{Child, Event},
    exit::{Retries, WorkerExit},
    worker::{Instruction, Message},
};
use crate::{Scheduler, Submission, memory::is_sign_of_no_memory};

/// Supervises the worker of a board's only run, and shows all that it reports.
pub struct SingleRun<'a> {
    scheduler: &'a Scheduler<'a>,
    command: &'a dyn Fn() -> Command,
    observer: &'a dyn Observer,
    child: Child,
    sender: Sender<(u32, Event)>,
    events: Receiver<(u32, Event)>,
    /// The worker keeps to the grace period itself, and this process must outlast it.
    _waiting: Saving,
}

/// What a wait for the worker ends with.
enum Reply {
    Ready,
    Ended(Result<Box<Outcome>>),
    Lost(WorkerExit),
}

impl<'a> SingleRun<'a> {
    /// Starts the worker, and waits until it has opened its device. Nothing is written yet.
    pub fn start(
        scheduler: &'a Scheduler,
        command: &'a dyn Fn() -> Command,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        let (sender, events) = mpsc::channel();
        let child = Child::spawn(command(), sender.clone())?;
        let mut run = Self { scheduler, command, observer, child, sender, events, _waiting: Saving::begin() };
        match run.wait(None) {
            Reply::Ended(Err(error)) => Err(error),
            Reply::Lost(exit) => Err(run.judge(exit, &mut Retries::default())),
            _ => Ok(run),
        }
    }

    /// Carries the run out. An error means that no outcome was recorded.
    pub fn finish(mut self, submission: Option<&Submission>) -> Result<Outcome> {
        let mut retries = Retries::default();
        loop {
            self.child.send(&Instruction::RunAlone(self.scheduler.task(0)));
            let exit = loop {
                match self.wait(submission) {
                    Reply::Ready => {}
                    Reply::Ended(Err(error)) if is_sign_of_no_memory(error.message()) => {
                        break WorkerExit::OutOfMemory(error.message().into());
                    }
                    Reply::Ended(outcome) => return outcome.map(|outcome| *outcome),
                    Reply::Lost(exit) => break exit,
                }
            };
            self.observer.report(Report::Ended);
            let is_stuck = exit.is_stuck();
            let error = self.judge(exit, &mut retries);
            self.child.kill();
            if !is_stuck || error.kind() != ErrorKind::Interrupted {
                return self.scheduler.record_lost_attempt(0, Some(self.child.id()), &error)?.ok_or(error);
            }
            self.observer.report(Report::Notice(&format!("{}: {}", self.scheduler.name(0), error.message())));
            self.child = Child::spawn((self.command)(), self.sender.clone())?;
        }
    }

    /// Unlike in a sweep, a signal to the worker ends the command, as if the two were one process.
    fn judge(&self, exit: WorkerExit, retries: &mut Retries) -> Error {
        let advice = || self.scheduler.memory_advice(0);
        match exit {
            WorkerExit::Quit(_) => Error::interrupted(),
            WorkerExit::Killed(status) => Error::failure(format!("its worker was killed ({status})"))
                .help(format!("repeat the command to resume. It may be out of memory: {}", advice())),
            exit => retries.judge(exit, self.scheduler.request(0), advice),
        }
    }

    fn wait(&mut self, submission: Option<&Submission>) -> Reply {
        let mut ticked = Instant::now();
        loop {
            if self.observer.stop_requested() {
                self.child.dismiss();
            }
            if ticked.elapsed() >= 2 * TICK {
                if submission.is_some_and(Submission::is_cancelled) {
                    self.child.dismiss();
                }
                let elapsed = std::mem::replace(&mut ticked, Instant::now()).elapsed();
                if let Some(exit) =
                    self.child.check_silence(elapsed, self.scheduler.options().runs.lease_duration())
                {
                    return Reply::Lost(exit);
                }
            }
            let Ok((id, event)) = self.events.recv_timeout(TICK) else { continue };
            if id != self.child.id() {
                continue;
            }
            if let Some(exit) = self.child.follow(&event) {
                return Reply::Lost(exit);
            }
            match event {
                Event::Message(Message::Ready) => return Reply::Ready,
                Event::Message(Message::Unfit(error)) => return Reply::Ended(Err(error)),
                Event::Message(Message::Ended(outcome)) => return Reply::Ended(outcome),
                Event::Message(message) => self.show(&message),
                Event::Printed(line) => self.observer.report(Report::Note(&line)),
                Event::Exited => {}
            }
        }
    }

    fn show(&self, message: &Message) {
        self.observer.report(match message {
            Message::Began { work, unit, done, total } => {
                Report::Began { work, unit, done: *done, total: *total }
            }
            Message::Advanced(count) => Report::Advanced(*count),
            Message::PhaseEnded => Report::Ended,
            Message::Note(note) => Report::Note(note),
            Message::Notice(notice) => Report::Notice(notice),
            Message::Warning(warning) => Report::Warning(warning),
            _ => return,
        });
    }
}

impl Drop for SingleRun<'_> {
    /// The worker is idle or lost by now. It is collected, so that its time and memory count as the command's.
    fn drop(&mut self) {
        self.child.kill();
    }
}
