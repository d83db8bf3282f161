//! One worker process, as its pool sees it.

use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{self, ChildStdin, Command, Stdio},
    sync::mpsc::{self, Sender},
    thread,
    time::Duration,
};

use chrono::Utc;
use clinlab_runs::{Process, Progress, Report, create_private_dir, oom_kills, shutdown};
use clinlab_spec::{Error, Result};

use super::{
    exit::WorkerExit,
    worker::{Instruction, Message},
};
use crate::{WorkerTask, memory::is_sign_of_no_memory};

/// A worker's heartbeat goes on while it saves, so one that is silent for this long cannot obey a stop.
const SILENCE_AFTER_SIGTERM: Duration = Duration::from_secs(4);

pub enum Event {
    Message(Message),
    /// A line that is no message, such as that of a panic.
    Printed(String),
    Exited,
}

impl Event {
    /// What the work has to tell the user, if anything.
    pub fn report(&self) -> Option<Report<'_>> {
        match self {
            Self::Message(message) => message.report(),
            Self::Printed(line) => Some(Report::Note(line)),
            Self::Exited => None,
        }
    }
}

/// The run that a worker has in hand.
pub struct RunningJob {
    pub job: usize,
    pub progress: Progress,
    /// A worker in the foreground has no log.
    pub log_path: Option<PathBuf>,
    log: Option<File>,
}

impl RunningJob {
    pub fn new(job: usize, log_path: Option<PathBuf>) -> Self {
        Self { job, progress: Progress::default(), log_path, log: None }
    }

    /// A log that cannot be written must not fail a run, which has its own files to complain of.
    pub fn log(&mut self, line: impl std::fmt::Display) {
        let Some(path) = &self.log_path else { return };
        if self.log.is_none() && path.parent().is_some_and(|logs| create_private_dir(logs).is_ok()) {
            self.log = File::options().create(true).append(true).open(path).ok();
        }
        let line = format!("{} {line}\n", Utc::now().format("%F %T"));
        if let Some(log) = &mut self.log {
            _ = log.write_all(line.as_bytes());
        }
    }
}

pub struct Child {
    id: u32,
    /// The worker's process, until it has been reaped or killed.
    process: Option<process::Child>,
    stdin: Option<ChildStdin>,
    /// Whether the process is the launcher of several ranks, of which the first is the worker.
    has_ranks: bool,
    /// Whether the worker has sent any message.
    has_started: bool,
    pub assignment: Option<RunningJob>,
    /// Whether the worker was told to stop, and then whether urgently.
    stop_request: Option<bool>,
    /// How long the pool has listened without hearing from it.
    silence: Duration,
    /// The first line that the worker printed outside of any message during this run, and the first on a lack of memory.
    first_error_line: Option<String>,
    memory_complaint: Option<String>,
    /// The kernel's count of OOM kills when it was last known to be alive.
    oom_kills: Option<u64>,
}

impl Child {
    /// The worker's events are sent with its process id.
    pub fn spawn(mut command: Command, has_ranks: bool, events: Sender<(u32, Event)>) -> Result<Self> {
        let mut start = || {
            let (reader, writer) = std::io::pipe()?;
            Ok((command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).spawn()?, reader))
        };
        let (mut process, reader) = start().map_err(|cause: std::io::Error| {
            Error::failure(format!("cannot start a worker: {cause}"))
                .help("lower `--jobs`, then repeat the command")
        })?;
        let id = process.id();
        thread::spawn(move || {
            for line in
                BufReader::new(reader).split(b'\n').map_while(Result::ok).filter(|line| !line.is_empty())
            {
                let printed = |_| Event::Printed(String::from_utf8_lossy(&line).into());
                _ = events.send((id, serde_json::from_slice(&line).map_or_else(printed, Event::Message)));
            }
            _ = events.send((id, Event::Exited));
        });
        Ok(Self {
            id,
            stdin: process.stdin.take(),
            process: Some(process),
            has_ranks,
            has_started: false,
            assignment: None,
            stop_request: None,
            silence: Duration::ZERO,
            first_error_line: None,
            memory_complaint: None,
            oom_kills: oom_kills(),
        })
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn describe(&self) -> String {
        format!("worker {} of {}", self.id(), Process::current())
    }

    /// Whether the worker could take a task.
    pub fn is_free(&self) -> bool {
        self.assignment.is_none() && self.stop_request.is_none()
    }

    fn send(&mut self, instruction: &Instruction) {
        let line = serde_json::to_string(instruction).expect("paths that were read from TOML") + "\n";
        if let Some(stdin) = &mut self.stdin {
            // If it has died, its exit is on the way, and hands the task back.
            _ = stdin.write_all(line.as_bytes());
        }
    }

    pub fn assign(&mut self, task: WorkerTask, assignment: RunningJob, is_foreground: bool) {
        self.send(&Instruction::Run { task: task.into(), is_foreground });
        self.assignment = Some(assignment);
    }

    /// Asks the worker to save its work and exit. It is told again if SIGTERM has come since.
    pub fn request_stop(&mut self) {
        let is_urgent = shutdown::is_urgent();
        if self.stop_request.replace(is_urgent) != Some(is_urgent) {
            self.send(&Instruction::Stop { is_urgent });
        }
    }

    /// Why the launcher could not start the ranks, if `event` is its exit before they did.
    pub fn launch_failure(&self, event: &Event) -> Option<Error> {
        let has_failed = self.has_ranks
            && !self.has_started
            && self.stop_request.is_none()
            && matches!(event, Event::Exited);
        has_failed.then(|| {
            Error::input(format!(
                "the ranks could not be started: {}",
                self.first_error_line.as_deref().unwrap_or("no reason is given")
            ))
            .help("`clinlab doctor --ranks 2` checks MPI, and shows all that its launcher says")
        })
    }

    /// Takes note of one of its events. If that shows it to be lost, it is ended, and this says why.
    pub fn follow(&mut self, event: &Event) -> Option<WorkerExit> {
        self.silence = Duration::ZERO;
        self.has_started |= matches!(event, Event::Message(_));
        match event {
            Event::Message(Message::Acquired) => {
                (self.first_error_line, self.memory_complaint) = (None, None)
            }
            Event::Message(Message::Heartbeat { oom_kills, .. }) => self.oom_kills = *oom_kills,
            Event::Message(Message::Hung(seconds)) => return Some(self.give_up(WorkerExit::Hung(*seconds))),
            Event::Message(_) => {}
            Event::Printed(line) => {
                // A launcher frames its messages in rules.
                if line.contains(char::is_alphabetic) {
                    self.first_error_line.get_or_insert_with(|| line.clone());
                }
                if is_sign_of_no_memory(line) {
                    self.memory_complaint.get_or_insert_with(|| line.clone());
                }
            }
            Event::Exited => return Some(self.collect()),
        }
        None
    }

    /// Counts time without an event. If it has been silent for too long, it is killed, and this says so.
    pub fn check_silence(&mut self, elapsed: Duration, lease_duration: Duration) -> Option<WorkerExit> {
        // Time in which this process was itself suspended is no silence of the worker's.
        self.silence += elapsed.min(Duration::from_secs(1));
        let limit = if self.stop_request == Some(true) {
            lease_duration.min(SILENCE_AFTER_SIGTERM)
        } else {
            lease_duration
        };
        (self.silence > limit).then(|| self.give_up(WorkerExit::Silent(limit.as_secs())))
    }

    fn give_up(&mut self, exit: WorkerExit) -> WorkerExit {
        self.kill();
        if self.stop_request.is_some() { WorkerExit::Stopped } else { exit }
    }

    fn collect(&mut self) -> WorkerExit {
        let Some(Ok(status)) = self.process.take().map(|mut process| process.wait()) else {
            return WorkerExit::Killed("lost".into());
        };
        let has_oom_kill = self.oom_kills.zip(oom_kills()).is_some_and(|(before, now)| now > before);
        let first_error_line = self.first_error_line.take();
        let exit = if self.has_ranks {
            WorkerExit::of_ranks(status, has_oom_kill, first_error_line)
        } else {
            WorkerExit::from_status(status, has_oom_kill, first_error_line)
        };
        match (exit, self.memory_complaint.take()) {
            (WorkerExit::Crashed(..), Some(first_error_line)) => WorkerExit::OutOfMemory(first_error_line),
            (WorkerExit::Quit(_) | WorkerExit::Killed(_), _) if self.stop_request.is_some() => {
                WorkerExit::Stopped
            }
            (exit, _) => exit,
        }
    }

    /// Kills the worker, and waits only a moment, since one that is stuck on a dead mount may take long to go.
    pub fn kill(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        _ = process.kill();
        let (sender, collected) = mpsc::channel();
        thread::spawn(move || _ = sender.send(process.wait()));
        _ = collected.recv_timeout(Duration::from_secs(1));
    }
}
