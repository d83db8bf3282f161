//! What a pretrained model stores beside its weights.

use std::collections::BTreeMap;

use clinlab_data::Example;
use clinlab_runs::{Digest, Scores, Stored};
use serde::{Deserialize, Serialize};

pub const RECORD: &str = "pretraining.json";

/// `pretraining.json`.
#[derive(Default, Serialize, Deserialize)]
pub struct PretrainingRecord {
    /// What the model's guesses are among, if that is not its vocabulary.
    pub words: Vec<String>,
    /// The scores of the model's initial weights, by the digest of the notes that they are on.
    pub before: BTreeMap<String, Scores>,
}

impl Stored for PretrainingRecord {
    const FORMAT: u32 = 1;
}

pub fn digest(notes: &[Example]) -> String {
    Digest::of_texts(&notes.iter().map(|note| note.text.as_str()).collect::<Vec<_>>()).to_string()
}

pub fn before(metric: &str) -> String {
    format!("{metric}_before")
}

impl PretrainingRecord {
    pub fn scores_before(&self, notes: &[Example]) -> impl Iterator<Item = (String, serde_json::Value)> {
        self.before
            .get(&digest(notes))
            .into_iter()
            .flatten()
            .map(|(metric, value)| (before(metric), value.clone()))
    }
}
