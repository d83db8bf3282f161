//! Results, which go to stdout.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    io::{ErrorKind, Write, stdout},
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

pub use clinlab_report::columns;
use clinlab_report::printable;
use clinlab_runs::{Progress, Scores, Signatures};
use clinlab_spec::{Error, Result};
use clinlab_sweep::{Cause, saved_title};
use indicatif::HumanDuration;
use serde_json::Value;

pub struct Output {
    pub json: bool,
    is_closed: AtomicBool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, is_closed: AtomicBool::new(false) }
    }

    /// Whether a reader such as `head` has seen enough.
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    pub fn line(&self, line: impl Display) -> Result<()> {
        match writeln!(stdout().lock(), "{line}") {
            Err(cause) if cause.kind() == ErrorKind::BrokenPipe => {
                self.is_closed.store(true, Ordering::Relaxed)
            }
            written => {
                written.map_err(|cause| Error::failure(format!("cannot write the results: {cause}")))?
            }
        }
        Ok(())
    }

    /// Prints whichever form was asked for.
    pub fn either(&self, json: Value, text: impl Display) -> Result<()> {
        if self.json { self.line(json) } else { self.line(text) }
    }
}

/// A count, or a score to four places.
pub fn shown(value: &Value) -> String {
    let places = if value.is_u64() { 0 } else { 4 };
    value.as_f64().map_or("undefined".into(), |value| format!("{value:.places$}"))
}

/// A row for each metric, and a column for each of `results`. A metric that was not computed is blank.
pub fn score_table(results: &[(&str, &Scores)]) -> String {
    let header =
        ["metric"].into_iter().chain(results.iter().map(|(name, _)| *name)).map(String::from).collect();
    let metrics = results.iter().take(1).flat_map(|(_, scores)| scores.keys());
    let row = |metric: &String| {
        [metric.clone()]
            .into_iter()
            .chain(results.iter().map(|(_, scores)| scores.get(metric).map(shown).unwrap_or_default()))
            .collect()
    };
    columns([header].into_iter().chain(metrics.map(row)))
}

/// A line for each way in which metrics read the texts.
pub fn signature_lines<'a>(all: impl IntoIterator<Item = &'a Signatures>) -> Vec<String> {
    let mut metrics = BTreeMap::<_, BTreeSet<_>>::new();
    for (metric, signature) in all.into_iter().flatten() {
        metrics.entry(signature).or_default().insert(metric.as_str());
    }
    metrics
        .into_iter()
        .map(|(signature, names)| format!("{}: {signature}", Vec::from_iter(names).join(", ")))
        .collect()
}

/// A path from the working folder, if it is below that.
pub fn near(path: &Path) -> std::path::Display<'_> {
    std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok()).unwrap_or(path).display()
}

/// A run's folder, after its swept values as they were written if the folder's name does not spell them.
pub fn run_name(dir: &Path) -> String {
    match saved_title(dir) {
        Some(title) => format!("{} ({})", printable(&title), near(dir)),
        None => near(dir).to_string(),
    }
}

/// A run that is being worked on.
pub fn progress_row(name: &str, Progress { note, share, seconds_left, .. }: &Progress) -> Vec<String> {
    let left = seconds_left.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let share = share.map_or(String::new(), |share| format!("{:3.0}%", share * 100.0));
    vec![
        printable(name),
        share,
        left.map_or(String::new(), |left| format!("{:#} left", HumanDuration(left))),
        note.chars().take(60).collect(),
    ]
}

/// Each cause once, with the first few of its runs and their logs.
pub fn failures(causes: &[Cause]) -> String {
    const SHOWN: usize = 3;
    let mut lines = Vec::new();
    for cause in causes {
        lines.push(format!("{} failed: {}", cause.len(), cause[0].error.message()));
        lines.extend(
            Some(cause[0].error.remedy())
                .filter(|help| !help.is_empty())
                .map(|help| format!("  help: {help}")),
        );
        for failure in cause.iter().take(SHOWN) {
            lines.push(format!("  {}", run_name(&failure.run)));
            lines.extend(failure.log.as_deref().map(|log| format!("    log: {}", near(log))));
        }
        lines.extend(
            (cause.len() > SHOWN)
                .then(|| format!("  and {} more, which `clinlab status --json` lists", cause.len() - SHOWN)),
        );
    }
    lines.join("\n")
}
