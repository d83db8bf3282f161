//! What a search leaves on disk.

use std::path::{Path, PathBuf};

use clinlab_runs::{MonitoredMetric, Stored};
use clinlab_spec::{Error, Result};
use serde::{Deserialize, Serialize};

use super::Sampler;
use crate::Point;

/// The values of a trial that depends on earlier results. The first process to choose them binds all others.
#[derive(Clone, Serialize, Deserialize)]
pub struct Proposal {
    pub point: Point,
}

impl Stored for Proposal {
    const FORMAT: u32 = 1;
}

impl Proposal {
    /// The recorded values, unless someone has edited them into others than `sampler` can give.
    pub fn checked(self, sampler: &Sampler, path: &Path) -> Result<Point> {
        let damaged =
            || Error::input(format!("{} is not a trial of this search", path.display())).help("remove it");
        sampler.holds(&self.point).then_some(self.point).ok_or_else(damaged)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TrialDecision {
    Open,
    Finished,
    Pruned,
    Failed,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TrialRecord {
    pub point: Point,
    /// The trial's folder, from the runs folder. A trial whose values make no valid spec has none.
    pub run: Option<PathBuf>,
    pub decision: TrialDecision,
    /// The epoch after which the trial was pruned.
    pub epoch: Option<usize>,
    /// The trial's validation score: the best by that epoch, or that of its finished model.
    pub score: Option<f64>,
}

/// `search-ID.json`: every decision so far.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SearchRecord {
    #[serde(flatten)]
    #[serde(rename = "yardstick")]
    pub monitored_metric: MonitoredMetric,
    /// The number of runs still to be chosen, the winner's repeats included.
    pub unchosen: usize,
    /// The number of the best trial, once all have ended.
    pub winner: Option<usize>,
    /// The winner's run with each seed.
    pub repeats: Vec<PathBuf>,
    pub trials: Vec<TrialRecord>,
}

impl SearchRecord {
    /// Grows as the search goes on.
    pub fn extent(&self) -> usize {
        self.trials.len()
            + self.trials.iter().filter(|trial| trial.decision != TrialDecision::Open).count()
            + self.repeats.len()
    }
}

impl Stored for SearchRecord {
    const FORMAT: u32 = 1;
}
