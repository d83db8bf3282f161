//! The states that a run is reported in.

use std::fmt;

use serde::Serialize;

/// How far one run has come.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum State {
    Finished,
    Running,
    Pending,
    Interrupted,
    Pruned,
    Failed,
}

/// The number of runs in each [`State`].
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct RunCounts {
    pub finished: usize,
    pub running: usize,
    pub pending: usize,
    pub interrupted: usize,
    pub pruned: usize,
    pub failed: usize,
}

impl FromIterator<State> for RunCounts {
    fn from_iter<I: IntoIterator<Item = State>>(states: I) -> Self {
        let mut counts = Self::default();
        for state in states {
            *match state {
                State::Finished => &mut counts.finished,
                State::Running => &mut counts.running,
                State::Pending => &mut counts.pending,
                State::Interrupted => &mut counts.interrupted,
                State::Pruned => &mut counts.pruned,
                State::Failed => &mut counts.failed,
            } += 1;
        }
        counts
    }
}

impl RunCounts {
    /// The number that may still be worked on.
    pub fn open(&self) -> usize {
        self.running + self.pending + self.interrupted
    }
}

impl fmt::Display for RunCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { finished, running, pending, interrupted, pruned, failed } = *self;
        let named = [
            (finished, "finished"),
            (running, "running"),
            (pending, "pending"),
            (interrupted, "interrupted"),
            (pruned, "pruned"),
            (failed, "failed"),
        ];
        let parts =
            named.iter().filter(|(count, _)| *count > 0).map(|(count, name)| format!("{count} {name}"));
        let total = self.open() + finished + pruned + failed;
        write!(f, "{total} run{}: {}", if total == 1 { "" } else { "s" }, Vec::from_iter(parts).join(", "))
    }
}
