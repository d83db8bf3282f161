//! Progress, warnings and errors, which go to stderr.

use std::{
    fmt::Display,
    io::{IsTerminal, Write, stderr},
    process,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use clinlab_runs::{Observer, Report, SharedObserver, shutdown};
use clinlab_spec::{Error, Result};
use clinlab_sweep::{Monitor, Snapshot};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag,
};

use crate::output::{columns, progress_row};

const MOST_ROWS: usize = 32;
/// Where stderr is a file or a pipe, long work gets a line after the first of these times, and then at the second.
const FIRST_LINE: Duration = Duration::from_secs(5);
const NEXT_LINE: Duration = Duration::from_secs(30);

/// Shows work that is under way: as a bar or a sweep's table if stderr is a terminal, and otherwise as a line now and then.
#[derive(Clone)]
pub struct Terminal {
    bar: ProgressBar,
    stop: Arc<AtomicBool>,
    /// When the next line of progress is due, if stderr is no terminal.
    next_line: Option<Arc<Mutex<Instant>>>,
}

impl Default for Terminal {
    fn default() -> Self {
        let next_line = (!stderr().is_terminal()).then(|| Arc::new(Mutex::new(Instant::now() + FIRST_LINE)));
        Self { bar: ProgressBar::hidden(), stop: Arc::default(), next_line }
    }
}

impl Terminal {
    /// The same terminal, for other threads to keep.
    pub fn shared(&self) -> SharedObserver {
        Arc::new(self.clone())
    }

    /// [`Terminal::listen`], and the process exits if its work has not stopped within the grace period.
    pub fn stop_gently(&self) -> Result<Arc<AtomicBool>> {
        let (is_warned, terminal) = (self.listen()?, self.clone());
        let is_only_warned = is_warned.clone();
        thread::spawn(move || {
            // A job that was warned of its time limit must live to requeue itself.
            shutdown::wait_until_overdue(|| {
                shutdown::is_urgent()
                    || (terminal.stop_requested() && !is_only_warned.load(Ordering::Relaxed))
            });
            terminal.fail(&Error::interrupted());
            process::exit(1);
        });
        Ok(is_warned)
    }

    /// From now on, Ctrl-C or SIGTERM asks for a checkpoint and a stop, and a second Ctrl-C ends the process.
    /// A scheduler's warning, SIGUSR1 or SIGUSR2, asks the same, and also sets the flag that this gives.
    pub fn listen(&self) -> Result<Arc<AtomicBool>> {
        let (is_warned, is_impatient) = (Arc::<AtomicBool>::default(), Arc::<AtomicBool>::default());
        let listen = || {
            // A second SIGTERM does no more than the first, since `timeout` and schedulers may send two.
            flag::register_conditional_shutdown(SIGINT, 1, is_impatient.clone())?;
            flag::register(SIGTERM, shutdown::urgency())?;
            for signal in [SIGINT, SIGTERM] {
                flag::register(signal, is_impatient.clone())?;
                flag::register(signal, self.stop.clone())?;
            }
            #[cfg(unix)]
            {
                use signal_hook::consts::{SIGUSR1, SIGUSR2, SIGXFSZ};
                for signal in [SIGUSR1, SIGUSR2] {
                    flag::register(signal, is_warned.clone())?;
                    flag::register(signal, self.stop.clone())?;
                }
                // A write past a limit on file size then fails, as on a full disk, rather than kills.
                flag::register(SIGXFSZ, Arc::default())?;
            }
            Ok(())
        };
        listen()
            .map_err(|cause: std::io::Error| Error::failure(format!("cannot listen for Ctrl-C: {cause}")))?;
        Ok(is_warned)
    }

    /// Whether a line of progress is due. If so, the next one is put off.
    fn take_line(&self) -> bool {
        let Some(Ok(mut due)) = self.next_line.as_ref().map(|due| due.lock()) else { return false };
        let is_due = Instant::now() >= *due;
        if is_due {
            *due = Instant::now() + NEXT_LINE;
        }
        is_due
    }

    fn advance(&self, count: u64) {
        self.bar.inc(count);
        if self.take_line() {
            let (work, unit) = (self.bar.prefix(), self.bar.message());
            let (done, total) = (self.bar.position(), self.bar.length().unwrap_or_default());
            self.say(format_args!("{work}: {done} of {total} {unit}"));
        }
    }

    /// Takes the bar or the table away.
    pub fn clear(&self) {
        self.bar.finish_and_clear();
        self.bar.set_draw_target(ProgressDrawTarget::hidden());
    }

    /// Prints a message. It may quote a stranger's file, whose control codes must not reach the terminal.
    pub fn say(&self, line: impl Display) {
        let line = line.to_string().replace(|it: char| it.is_control() && !it.is_whitespace(), "\u{FFFD}");
        self.bar.suspend(|| _ = writeln!(stderr(), "{line}"));
    }

    pub fn warn(&self, warning: impl Display) {
        self.say(format_args!("warning: {warning}"));
    }

    pub fn fail(&self, error: &Error) {
        self.clear();
        self.say(error);
    }
}

fn style() -> ProgressStyle {
    let rate =
        |state: &ProgressState, line: &mut dyn std::fmt::Write| _ = write!(line, "{:.0}", state.per_sec());
    let template = "{prefix} [{bar:24}] {percent}%  {rate} {msg}/s  at most {eta} left";
    ProgressStyle::with_template(template)
        .expect("a valid template")
        .with_key("rate", rate)
        .progress_chars("=> ")
}

impl Observer for Terminal {
    fn report(&self, report: Report) {
        match report {
            Report::Began { work, unit, done, total } => {
                if let Some(Ok(mut due)) = self.next_line.as_ref().map(|due| due.lock()) {
                    *due = Instant::now() + FIRST_LINE;
                }
                self.bar.reset();
                self.bar.set_style(style());
                self.bar.set_prefix(work.to_owned());
                self.bar.set_message(unit.to_owned());
                self.bar.set_length(total);
                self.bar.set_position(done);
                self.bar.reset_eta();
                self.bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            Report::Advanced(count) => self.advance(count),
            Report::Ended => self.clear(),
            Report::Note(note) | Report::Notice(note) => self.say(note),
            Report::Warning(warning) => self.warn(warning),
            _ => {}
        }
    }

    fn stop_requested(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

impl Monitor for Terminal {
    fn show(&self, Snapshot { counts, running }: &Snapshot) {
        if self.bar.is_hidden() {
            self.bar.reset();
            self.bar.set_style(ProgressStyle::with_template("{msg}").expect("a valid template"));
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        let rows = running.iter().take(MOST_ROWS).map(|(name, progress)| progress_row(name, progress));
        let table = format!("{}\n{counts}", columns(rows));
        if !running.is_empty() && self.take_line() {
            self.say(&table);
        }
        self.bar.set_message(format!("\n{table}"));
    }
}
