//! How long-running work talks to whoever started it.

use std::{fmt::Display, sync::Mutex};

use clinlab_spec::{Error, Result};

use crate::{CountedWarning, Counts};

/// Something that happened during a run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Report<'a> {
    /// A stretch of work begins, or resumes with some of it done.
    Began {
        /// What the work is.
        work: &'a str,
        /// What is being counted, in the plural.
        unit: &'a str,
        /// How many are done already.
        done: u64,
        /// How many there are at most.
        total: u64,
    },
    /// This many more are done.
    Advanced(u64),
    /// The stretch of work is over.
    Ended,
    /// A line about progress.
    Note(&'a str),
    /// A line about something that was put right. Unlike a note, it is shown in a sweep, and unlike a warning, it
    /// is not kept with the result.
    Notice(&'a str),
    /// A line about something that may make the result wrong.
    Warning(&'a str),
}

/// Receives reports, and can ask for a stop.
pub trait Observer: Sync {
    /// Called from any thread.
    fn report(&self, report: Report);

    /// Is told of a warning that counts notes, which is otherwise reported like any other.
    #[doc(hidden)]
    fn count(&self, counts: Counts) {
        self.report(Report::Warning(&counts.to_string()));
    }

    /// Whether the run should save what it can and stop.
    fn stop_requested(&self) -> bool {
        false
    }

    /// For work that has nothing to save: an error if a stop was requested.
    fn check_interrupted(&self) -> Result<()> {
        if self.stop_requested() { Err(Error::interrupted()) } else { Ok(()) }
    }
}

impl CountedWarning {
    /// Warns of these `numbers`. `set` names the notes' set if they have one, and `first` is the first affected note.
    pub fn warn(
        self,
        numbers: &[usize],
        set: Option<&str>,
        first: Option<&dyn Display>,
        observer: &dyn Observer,
    ) {
        let (numbers, set, first) = (numbers.into(), set.map(String::from), first.map(ToString::to_string));
        observer.count(Counts { warning: self, numbers, set, first });
    }
}

/// An observer that ignores everything.
pub struct Silent;

impl Observer for Silent {
    fn report(&self, _: Report) {}
}

/// Passes reports on, and keeps the warnings.
pub struct WarningRecorder<'a> {
    observer: &'a dyn Observer,
    warnings: Mutex<Vec<String>>,
}

impl<'a> WarningRecorder<'a> {
    /// Stands before `observer`.
    pub fn new(observer: &'a dyn Observer) -> Self {
        Self { observer, warnings: Mutex::default() }
    }

    /// The warnings since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.lock().map(|mut warnings| std::mem::take(&mut *warnings)).unwrap_or_default()
    }
}

impl Observer for WarningRecorder<'_> {
    fn report(&self, report: Report) {
        if let (Report::Warning(warning), Ok(mut warnings)) = (report, self.warnings.lock()) {
            warnings.push(warning.into());
        }
        self.observer.report(report);
    }

    fn stop_requested(&self) -> bool {
        self.observer.stop_requested()
    }
}

/// Holds back the notes of some work, so that they can be stored with its result. All else is passed on.
pub struct NoteRecorder<'a> {
    observer: &'a dyn Observer,
    notes: Mutex<Vec<String>>,
}

impl<'a> NoteRecorder<'a> {
    /// Stands before `observer`.
    pub fn new(observer: &'a dyn Observer) -> Self {
        Self { observer, notes: Mutex::default() }
    }

    /// The notes, in order.
    pub fn into_notes(self) -> Vec<String> {
        self.notes.into_inner().unwrap_or_default()
    }
}

impl Observer for NoteRecorder<'_> {
    fn report(&self, report: Report) {
        match (report, self.notes.lock()) {
            (Report::Note(note), Ok(mut notes)) => notes.push(note.into()),
            _ => self.observer.report(report),
        }
    }

    fn stop_requested(&self) -> bool {
        self.observer.stop_requested()
    }
}
