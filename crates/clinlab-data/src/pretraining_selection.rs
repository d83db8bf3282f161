//! The positions of the notes that may be pretrained on, as the cache holds them.

use clinlab_runs::Digest;
use serde::{Deserialize, Serialize};

/// A position counts through the training notes, and then through the unlabelled ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PretrainingSelection {
    /// The rising positions of the notes that share a patient or a text with a held-out example.
    pub barred: Vec<u32>,
    /// The other notes that have a word, patient by patient, in an order that no seed bears on.
    pub by_patient: Vec<u32>,
    /// Where each patient's notes begin in that list.
    pub patient_starts: Vec<u32>,
    /// The digest of the texts that are not barred, in the training, unlabelled, validation and test splits.
    pub split_digests: [Digest; 4],
}
