//! The texts that a vocabulary or word vectors are fitted on.

use clinlab_runs::Digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The texts that may be fitted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Split {
    /// The training split.
    Train,
    /// The data's unlabelled notes, if it has any.
    Unlabelled,
    /// The validation split, which the audit reports as a leak.
    Valid,
    /// The test split, which the audit reports as a leak.
    Test,
}

/// A data set's texts, by split.
pub trait SplitTexts {
    /// The texts of these splits, in an order that does not depend on how they are listed.
    fn texts(&self, splits: &[Split]) -> Vec<&str>;

    /// A digest of those texts, as the key of what is fitted on them.
    fn digest(&self, splits: &[Split]) -> Digest {
        Digest::of_texts(&self.texts(splits))
    }
}
