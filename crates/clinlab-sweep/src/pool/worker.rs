//! The worker's side: it reads a task from each line of stdin, and writes what happens to stdout.

use std::{
    io::{BufRead, Write, stdin, stdout},
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use clinlab_runs::{Claim, Meter, Observer, Outcome, Progress, Report};
use clinlab_spec::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::Task;

const PULSE: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// It cannot work at all, as when its device is missing.
    Unfit(Error),
    /// Another process has the run.
    Declined,
    Claimed,
    /// Sent on a timer, so that silence means trouble.
    Pulse(Progress),
    Note(String),
    Warning(String),
    Ended {
        trained: bool,
        error: Option<Error>,
    },
}

fn send(message: &Message) {
    // With nobody to read it, stdin has ended too, and the work is being saved.
    _ = serde_json::to_string(message).map(|line| writeln!(stdout().lock(), "\n{line}"));
}

static METER: Mutex<Option<Meter>> = Mutex::new(None);
static IS_DISMISSED: AtomicBool = AtomicBool::new(false);

struct Relay<'a> {
    signals: &'a dyn Observer,
}

impl Observer for Relay<'_> {
    fn report(&self, report: Report) {
        _ = METER.lock().map(|mut meter| meter.get_or_insert_default().observe(report));
        match report {
            Report::Note(note) => send(&Message::Note(note.into())),
            Report::Warning(warning) => send(&Message::Warning(warning.into())),
            _ => {}
        }
    }

    fn stop_requested(&self) -> bool {
        IS_DISMISSED.load(Ordering::Relaxed) || self.signals.stop_requested()
    }
}

/// Makes this process a worker, until its stdin ends or `signals` asks for a stop. Either way, it saves
/// the run in hand first. `prepare` gives what carries out a task.
pub fn serve<F>(signals: &dyn Observer, prepare: impl FnOnce() -> Result<F>)
where
    F: Fn(&Task, Claim, &dyn Observer) -> Result<Outcome>,
{
    let (sender, tasks) = mpsc::channel::<Task>();
    thread::spawn(move || {
        let read = stdin().lock().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
        read.for_each(|task| _ = sender.send(task));
        IS_DISMISSED.store(true, Ordering::Relaxed);
    });
    thread::spawn(|| {
        while let Ok(progress) = METER.lock().map(|meter| meter.as_ref().map(Meter::progress)) {
            send(&Message::Pulse(progress.unwrap_or_default()));
            thread::sleep(PULSE);
        }
    });
    let (relay, execute) = match prepare() {
        Ok(execute) => (Relay { signals }, execute),
        Err(error) => return send(&Message::Unfit(error)),
    };
    for task in tasks.iter().take_while(|_| !relay.stop_requested()) {
        let outcome = match task.order.runs.claims(&task.order.dir).try_claim(&task.order.dir) {
            Ok(Some(claim)) => {
                send(&Message::Claimed);
                execute(&task, claim, &relay)
            }
            Ok(None) => {
                thread::sleep(PULSE / 10);
                send(&Message::Declined);
                continue;
            }
            Err(error) => Err(error),
        };
        _ = METER.lock().map(|mut meter| meter.take());
        send(&match outcome {
            Ok(outcome) => Message::Ended { trained: !outcome.reused, error: outcome.error },
            Err(error) => Message::Ended { trained: false, error: Some(error) },
        });
    }
}
