//! One worker process, as its pool sees it.

use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{self, ChildStdin, Command, ExitStatus, Stdio},
    sync::mpsc::Sender,
    thread,
    time::{Duration, SystemTime},
};

use chrono::Utc;
use clinlab_runs::{Process, Progress, create_private_dir};
use clinlab_spec::{Error, Result};

use super::worker::Message;
use crate::Task;

pub enum Event {
    Said(Message),
    /// A line that is no message, such as that of a panic.
    Printed(String),
    Exited,
}

/// The run that a worker has in hand.
pub struct Assignment {
    pub job: usize,
    pub progress: Progress,
    /// When its checkpoint was last written, as the task was given.
    pub checkpointed: Option<SystemTime>,
    /// The first line that it printed outside of any message.
    pub complaint: Option<String>,
    pub log_path: PathBuf,
    log: Option<File>,
}

impl Assignment {
    pub fn new(job: usize, log_path: PathBuf, checkpointed: Option<SystemTime>) -> Self {
        Self { job, progress: Progress::default(), checkpointed, complaint: None, log_path, log: None }
    }

    /// A log that cannot be written must not fail a run, which has its own files to complain of.
    pub fn log(&mut self, line: impl std::fmt::Display) {
        if self.log.is_none() && self.log_path.parent().is_some_and(|logs| create_private_dir(logs).is_ok()) {
            self.log = File::options().create(true).append(true).open(&self.log_path).ok();
        }
        let line = format!("{} {line}\n", Utc::now().format("%F %T"));
        _ = self.log.as_mut().map(|log| log.write_all(line.as_bytes()));
    }
}

pub struct Child {
    process: process::Child,
    stdin: Option<ChildStdin>,
    pub assignment: Option<Assignment>,
    /// How long the pool has listened without hearing from it.
    pub silence: Duration,
}

impl Child {
    /// Its events are sent with its process id.
    pub fn spawn(mut command: Command, events: Sender<(u32, Event)>) -> Result<Self> {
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
                _ = events.send((id, serde_json::from_slice(&line).map_or_else(printed, Event::Said)));
            }
            _ = events.send((id, Event::Exited));
        });
        Ok(Self { stdin: process.stdin.take(), process, assignment: None, silence: Duration::ZERO })
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn describe(&self) -> String {
        format!("worker {} of {}", self.id(), Process::current())
    }

    /// Whether it could take a task.
    pub fn is_free(&self) -> bool {
        self.assignment.is_none() && self.stdin.is_some()
    }

    pub fn assign(&mut self, task: &Task, assignment: Assignment) {
        // If it has died, its exit is on the way, and hands the task back.
        let line = serde_json::to_string(task).expect("paths that were read from TOML") + "\n";
        _ = self.stdin.as_mut().map(|stdin| stdin.write_all(line.as_bytes()));
        self.assignment = Some(assignment);
    }

    /// Asks it to save its work and exit.
    pub fn dismiss(&mut self) {
        self.stdin = None;
    }

    /// Collects one that has exited.
    pub fn collect(&mut self) -> Option<ExitStatus> {
        self.process.wait().ok()
    }

    /// Kills it without waiting, since one that is stuck on a dead mount may take long to go.
    pub fn abandon(mut self) {
        _ = self.process.kill();
        thread::spawn(move || self.collect());
    }
}
