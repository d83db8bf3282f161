//! `statistics/SET.json`: what a report resamples and plots.

use std::collections::BTreeMap;

use clinlab_metrics::{Histogram, Statistics};
use serde::{Deserialize, Serialize};

use crate::{Digest, Stored};

/// A model's results on one set, example by example, in the order of its predictions.
#[derive(Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sample {
    /// The digest of the examples' ids, patients and answers. Two runs can be paired where it is the same.
    pub examples: Digest,
    /// Each example's patient, numbered from 0. One of no known patient has a number to itself.
    pub patients: Vec<u32>,
    /// By metric, for those that have them.
    pub metrics: BTreeMap<String, Statistics>,
    /// A classifier's scores.
    pub histogram: Option<Histogram>,
}

impl Sample {
    /// The folder of a run that holds them.
    pub const FOLDER: &str = "statistics";

    /// Its path in a run's folder.
    pub fn file(set: &str) -> String {
        format!("{}/{set}.json", Self::FOLDER)
    }
}

impl Stored for Sample {
    const FORMAT: u32 = 1;
    const IS_INDENTED: bool = false;
}
