//! The worker's side: it reads an instruction from each line of stdin, and writes what happens to stdout.

use std::{
    io::{BufRead, Write, stdin, stdout},
    process,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use clinlab_runs::{
    Lease, Meter, Observer, Outcome, Process, Progress, Report, SharedObserver, oom_kills,
    shutdown::{self, Saving},
};
use clinlab_spec::{Error, Result};
use serde::{Deserialize, Serialize};

use super::stall::{Activity, Stall, StallDetector};
use crate::WorkerTask;

const HEARTBEAT: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
pub enum Instruction {
    /// One run, which is declined if another process has it. A worker in the foreground dies if its command does.
    Run { task: Box<WorkerTask>, is_foreground: bool },
    /// Save the run in hand, and exit.
    Stop { is_urgent: bool },
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// The worker's device is open.
    Ready,
    /// The worker cannot work at all, as when its device is missing.
    Unfit(Error),
    /// Another process has the run.
    Declined,
    Acquired,
    /// Sent on a timer, so that silence means trouble.
    Heartbeat {
        progress: Progress,
        /// The kernel's count of OOM kills, from a moment when this worker was certainly alive.
        oom_kills: Option<u64>,
    },
    Began {
        work: String,
        unit: String,
        done: u64,
        total: u64,
    },
    Advanced(u64),
    PhaseEnded,
    Note(String),
    Notice(String),
    Warning(String),
    /// The worker's work has made no progress for so many seconds, and it is about to exit.
    Hung(u64),
    Ended(Result<Box<Outcome>>),
}

impl Message {
    /// The report that the message passes on from the work, if it does.
    pub fn report(&self) -> Option<Report<'_>> {
        Some(match self {
            Self::Began { work, unit, done, total } => {
                Report::Began { work, unit, done: *done, total: *total }
            }
            Self::Advanced(count) => Report::Advanced(*count),
            Self::PhaseEnded => Report::Ended,
            Self::Note(note) => Report::Note(note),
            Self::Notice(notice) => Report::Notice(notice),
            Self::Warning(warning) => Report::Warning(warning),
            _ => return None,
        })
    }
}

fn send(message: &Message) {
    // With nobody to read it, stdin has ended too, and the work is being saved.
    if let Ok(line) = serde_json::to_string(message) {
        _ = writeln!(stdout().lock(), "\n{line}");
    }
}

/// What is known of the run in hand.
#[derive(Default)]
struct WorkerState {
    meter: Meter,
    /// The progress that the next heartbeat will pass on. A message for each report would slow the work.
    advanced: u64,
    stall: Option<StallDetector>,
}

impl WorkerState {
    fn send_advance(&mut self) {
        if self.advanced > 0 {
            send(&Message::Advanced(std::mem::take(&mut self.advanced)));
        }
    }
}

/// Passes the work's reports to the supervising process.
struct Relay {
    signals: SharedObserver,
    state: Mutex<WorkerState>,
    is_dismissed: AtomicBool,
    /// Whether the work has called its observer since the last heartbeat.
    is_active: AtomicBool,
}

impl Relay {
    fn state(&self) -> MutexGuard<'_, WorkerState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_stopping(&self) -> bool {
        self.is_dismissed.load(Relaxed) || self.signals.stop_requested()
    }

    fn read_instructions(&self, tasks: Sender<(WorkerTask, bool)>) {
        let mut tasks = Some(tasks);
        let mut ends_with_stdin = false;
        for instruction in stdin().lock().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
            match instruction {
                Instruction::Run { task, is_foreground } => {
                    ends_with_stdin = is_foreground;
                    self.state().stall = Some(StallDetector::new(task.request.runs.lease_duration()));
                    if let Some(tasks) = &tasks {
                        _ = tasks.send((*task, is_foreground));
                    }
                }
                Instruction::Stop { is_urgent } => {
                    if is_urgent {
                        shutdown::set_urgent();
                    }
                    self.is_dismissed.store(true, Relaxed);
                    tasks = None;
                }
            }
        }
        if ends_with_stdin {
            process::exit(1);
        }
        self.is_dismissed.store(true, Relaxed);
    }

    fn send_heartbeats(&self) {
        let mut last = Instant::now();
        loop {
            let activity = Activity {
                // Time in which this process was suspended is no stall.
                elapsed: std::mem::replace(&mut last, Instant::now()).elapsed().min(4 * HEARTBEAT),
                has_reported: self.is_active.swap(false, Relaxed),
                is_saving: Saving::is_under_way(),
                awaits_ranks: clinlab_ranks::is_waiting(),
                cpu_time: Process::cpu_time(),
            };
            let mut state = self.state();
            state.send_advance();
            send(&Message::Heartbeat { progress: state.meter.progress(), oom_kills: oom_kills() });
            match state.stall.as_mut().and_then(|stall| stall.observe(activity)) {
                Some(Stall::Slow(quiet)) => send(&Message::Notice(format!(
                    "no progress has been reported for {} s, but the worker is still busy",
                    quiet.as_secs()
                ))),
                Some(Stall::Hung(quiet)) => {
                    send(&Message::Hung(quiet.as_secs()));
                    process::exit(1);
                }
                None => {}
            }
            drop(state);
            thread::sleep(HEARTBEAT);
        }
    }
}

impl Observer for Relay {
    fn report(&self, report: Report) {
        self.is_active.store(true, Relaxed);
        let mut state = self.state();
        state.meter.observe(report);
        if let Some(stall) = &mut state.stall {
            stall.follow(report);
        }
        let message = match report {
            Report::Advanced(count) => {
                state.advanced += count;
                return;
            }
            Report::Began { work, unit, done, total } => {
                Message::Began { work: work.into(), unit: unit.into(), done, total }
            }
            Report::Ended => Message::PhaseEnded,
            Report::Note(note) => Message::Note(note.into()),
            Report::Notice(notice) => Message::Notice(notice.into()),
            Report::Warning(warning) => Message::Warning(warning.into()),
            _ => return,
        };
        state.send_advance();
        send(&message);
    }

    fn stop_requested(&self) -> bool {
        // Many threads ask in tight loops, and would contend if each wrote.
        if !self.is_active.load(Relaxed) {
            self.is_active.store(true, Relaxed);
        }
        self.is_stopping()
    }
}

/// Has the kernel kill this process with its parent, so that nothing is written after the command has ended.
/// Elsewhere than on Linux, the end of stdin does so a moment later.
fn die_with_parent() {
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "the standard library has no prctl")]
    // SAFETY: this option takes one integer, and touches no memory.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
    }
}

/// Makes this process a worker, until it is told to stop, its stdin ends or `signals` asks for a stop. It saves
/// the run in hand first. `prepare` gives what carries out a task.
pub fn serve<F>(signals: SharedObserver, prepare: impl FnOnce() -> Result<F>)
where
    F: Fn(&WorkerTask, Lease, &dyn Observer) -> Result<Outcome>,
{
    let (sender, tasks) = mpsc::channel();
    let relay = Arc::new(Relay {
        signals,
        state: Mutex::default(),
        is_dismissed: false.into(),
        is_active: false.into(),
    });
    let [reader, heartbeat, watchdog] = [(); 3].map(|()| relay.clone());
    thread::spawn(move || reader.read_instructions(sender));
    thread::spawn(move || heartbeat.send_heartbeats());
    thread::spawn(move || {
        shutdown::wait_until_overdue(|| watchdog.is_stopping());
        process::exit(1);
    });
    let execute = match prepare() {
        Ok(execute) => execute,
        Err(error) => return send(&Message::Unfit(error)),
    };
    send(&Message::Ready);
    for (mut task, is_foreground) in tasks.iter().take_while(|_| !relay.is_stopping()) {
        task.request.runs = task.request.runs.observed_by(relay.clone());
        if is_foreground {
            die_with_parent();
        }
        let dir = &task.request.dir;
        let message = match task.request.runs.leases(dir).try_acquire(dir) {
            Ok(Some(lease)) => {
                send(&Message::Acquired);
                Message::Ended(execute(&task, lease, &*relay).map(Box::new))
            }
            Ok(None) => {
                thread::sleep(HEARTBEAT / 10);
                Message::Declined
            }
            Err(error) => Message::Ended(Err(error)),
        };
        *relay.state() = WorkerState::default();
        send(&message);
    }
}
