//! A run's reports, boiled down to what another process shows of it.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::Report;

/// How far a run has come.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// The last line about the run.
    pub note: String,
    /// The share of the present stretch of work that is done.
    pub share: Option<f64>,
    /// The most that this stretch may still take.
    pub seconds_left: Option<f64>,
}

struct PhaseProgress {
    began: Instant,
    first: u64,
    done: u64,
    total: u64,
}

/// Follows reports.
#[derive(Default)]
pub struct Meter {
    note: String,
    stretch: Option<PhaseProgress>,
}

impl Meter {
    /// Takes one into account.
    pub fn observe(&mut self, report: Report) {
        match report {
            Report::Began { work, done, total, .. } => {
                self.note = work.into();
                self.stretch = Some(PhaseProgress { began: Instant::now(), first: done, done, total });
            }
            Report::Advanced(count) => self.stretch.iter_mut().for_each(|stretch| stretch.done += count),
            Report::Ended => self.stretch = None,
            Report::Note(note) => self.note = note.lines().next().unwrap_or_default().into(),
            Report::Notice(_) | Report::Warning(_) => {}
        }
    }

    /// The progress that the reports so far add up to.
    pub fn progress(&self) -> Progress {
        let left = |PhaseProgress { began, first, done, total }: &PhaseProgress| {
            (done > first).then(|| {
                began.elapsed().as_secs_f64() * total.saturating_sub(*done) as f64 / (done - first) as f64
            })
        };
        let share = self.stretch.as_ref().map(|stretch| stretch.done as f64 / stretch.total.max(1) as f64);
        Progress { note: self.note.clone(), share, seconds_left: self.stretch.as_ref().and_then(left) }
    }
}
