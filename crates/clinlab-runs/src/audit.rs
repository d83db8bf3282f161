//! What the manifest records of a run's data.

use std::{fmt, path::Path};

use clinlab_spec::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::{Observer, Report};

/// Things that were read, and why some of them were left out.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FlowStep {
    /// What is counted, in the plural.
    pub what: String,
    /// How many there were.
    pub count: usize,
    /// Each thing counts under the first reason that holds for it.
    pub excluded: Vec<Exclusion>,
}

/// One reason to leave things out.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exclusion {
    /// Why the examples were left out.
    pub reason: String,
    /// How many examples were left out.
    pub count: usize,
}

impl FlowStep {
    /// How the reason begins for which the audit leaves an example out.
    pub const LEAK: &str = "would leak";

    /// A stage that has left nothing out yet.
    pub fn new(what: impl Into<String>, count: usize) -> Self {
        Self { what: what.into(), count, excluded: Vec::new() }
    }

    /// A stage that counts the rows of a file.
    pub fn of_rows(path: &Path, count: usize) -> Self {
        Self::new(format!("rows of {}", path.file_name().unwrap_or(path.as_os_str()).display()), count)
    }

    /// Says what the stage left out, if anything.
    pub fn report(&self, observer: &dyn Observer) {
        if !self.excluded.is_empty() {
            observer.report(Report::Note(&self.to_string()));
        }
    }

    /// Counts more under `reason`.
    pub fn exclude(&mut self, reason: &str, count: usize) {
        match self.excluded.iter_mut().find(|exclusion| exclusion.reason == reason) {
            Some(exclusion) => exclusion.count += count,
            None if count > 0 => self.excluded.push(Exclusion { reason: reason.into(), count }),
            None => {}
        }
    }

    /// Removes the items for which `holds`, and counts them under `reason`.
    pub fn remove<T>(&mut self, items: &mut Vec<T>, reason: &str, mut holds: impl FnMut(&T) -> bool) {
        self.exclude(reason, items.extract_if(.., |item| holds(item)).count());
    }

    /// How many the audit left out.
    pub fn excluded_leaks(&self) -> usize {
        self.excluded.iter().filter(|it| it.reason.starts_with(Self::LEAK)).map(|it| it.count).sum()
    }

    /// How many remain.
    pub fn kept(&self) -> usize {
        self.count - self.excluded.iter().map(|exclusion| exclusion.count).sum::<usize>()
    }
}

impl fmt::Display for FlowStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kept {} of {} {}", self.kept(), self.count, self.what)?;
        self.excluded.iter().try_for_each(|Exclusion { reason, count }| write!(f, "; {reason}: {count}"))
    }
}

/// What crosses from one set to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LeakKind {
    /// A patient.
    Patient,
    /// An example's id.
    Id,
    /// What a text is generated from.
    Input,
    /// A text.
    Text,
    /// Most of a text.
    NearDuplicate,
    /// What was fitted on held-out examples.
    Fitted,
    /// Something of the text that is to be generated.
    Reference,
}

/// A way in which held-out examples are not held out.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Leak {
    /// What crosses.
    pub kind: LeakKind,
    /// The held-out set.
    pub set: String,
    /// The other set, or what was fitted.
    pub other: String,
    /// How many of the held-out examples it touches.
    pub count: usize,
    /// The warning about the leak.
    pub message: String,
}

impl Leak {
    /// Makes one from its fields.
    pub fn new(kind: LeakKind, set: &str, other: &str, count: usize, message: String) -> Self {
        Self { kind, set: set.into(), other: other.into(), count, message }
    }

    /// An error that lists `leaks`, unless there are none.
    pub fn refuse(leaks: &[Self], help: &str) -> Result<()> {
        if leaks.is_empty() {
            return Ok(());
        }
        let messages: Vec<_> = leaks.iter().map(|leak| leak.message.as_str()).collect();
        Err(Error::input(messages.join("\n  ")).help(help))
    }
}
