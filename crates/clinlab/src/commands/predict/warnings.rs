//! Gathers the warnings of many batches, so that each is said once, with the counts of all.

use std::{
    collections::HashSet,
    sync::{Mutex, PoisonError},
};

use clinlab_runs::{CountTotals, Counts, Observer, Report};

use crate::terminal::Terminal;

/// Follows one batch. It shows no progress, since a batch is short.
#[derive(Default)]
pub struct BatchObserver {
    counts: Mutex<Vec<Counts>>,
    others: Mutex<Vec<String>>,
}

impl Observer for BatchObserver {
    fn report(&self, report: Report) {
        if let Report::Warning(warning) = report {
            self.others.lock().unwrap_or_else(PoisonError::into_inner).push(warning.into());
        }
    }

    fn count(&self, counts: Counts) {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner).push(counts);
    }
}

pub struct Warnings<'a> {
    terminal: &'a Terminal,
    totals: CountTotals,
    said: HashSet<String>,
    /// The counted warnings as they were last said.
    counted: Vec<String>,
}

impl<'a> Warnings<'a> {
    pub fn new(terminal: &'a Terminal) -> Self {
        Self { terminal, totals: CountTotals::default(), said: HashSet::new(), counted: Vec::new() }
    }

    /// Takes the warnings of a batch of so many `notes`.
    pub fn add(&mut self, BatchObserver { counts, others }: BatchObserver, notes: usize) {
        self.totals.add(counts.into_inner().unwrap_or_else(PoisonError::into_inner), notes);
        for warning in others.into_inner().unwrap_or_else(PoisonError::into_inner) {
            if self.said.insert(warning.clone()) {
                self.terminal.warn(warning);
            }
        }
    }

    /// Says the counts so far if one is of a new kind, since a pipe may stay open for days.
    pub fn say_new_kinds(&mut self) {
        if self.totals.warnings().count() > self.counted.len() {
            self.say_counts();
        }
    }

    /// Says the counts that have changed.
    pub fn say_counts(&mut self) {
        let now: Vec<_> = self.totals.warnings().map(|counts| counts.to_string()).collect();
        now.iter()
            .filter(|&warning| !self.counted.contains(warning))
            .for_each(|warning| self.terminal.warn(warning));
        self.counted = now;
    }
}
