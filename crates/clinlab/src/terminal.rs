//! Progress, warnings and errors, which go to stderr.

use std::{
    fmt::Display,
    io::{Write, stderr},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use clinlab_runs::{Observer, Report};
use clinlab_spec::{Error, Result};
use clinlab_sweep::{Monitor, Snapshot};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag,
};

use crate::output::{columns, progress_row};

const MOST_ROWS: usize = 32;

/// Draws a bar, or a sweep's table, while work is under way, if stderr is a terminal.
pub struct Terminal {
    bar: ProgressBar,
    stop: Arc<AtomicBool>,
}

impl Default for Terminal {
    fn default() -> Self {
        Self { bar: ProgressBar::hidden(), stop: Arc::default() }
    }
}

impl Terminal {
    /// From now on, Ctrl-C or SIGTERM asks for a checkpoint and a stop, and a second one ends the process.
    /// A scheduler's warning, SIGUSR1 or SIGUSR2, asks the same, and also sets the flag that this gives.
    pub fn stop_gently(&self) -> Result<Arc<AtomicBool>> {
        let (is_warned, is_impatient) = (Arc::<AtomicBool>::default(), Arc::<AtomicBool>::default());
        let listen = || {
            for signal in [SIGINT, SIGTERM] {
                flag::register_conditional_shutdown(signal, 1, is_impatient.clone())?;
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

    pub fn request_stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    /// Takes the bar or the table away.
    pub fn clear(&self) {
        self.bar.finish_and_clear();
        self.bar.set_draw_target(ProgressDrawTarget::hidden());
    }

    /// It may quote a stranger's file, whose control codes must not reach the terminal.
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
                self.bar.reset();
                self.bar.set_style(style());
                self.bar.set_prefix(work.to_owned());
                self.bar.set_message(unit.to_owned());
                self.bar.set_length(total);
                self.bar.set_position(done);
                self.bar.reset_eta();
                self.bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            Report::Advanced(count) => self.bar.inc(count),
            Report::Ended => self.clear(),
            Report::Note(note) => self.say(note),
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
        self.bar.set_message(format!("\n{}\n{counts}", columns(rows)));
    }
}
