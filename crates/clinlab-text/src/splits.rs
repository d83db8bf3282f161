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
    /// The validation split. The audit reports its use as data leakage.
    Valid,
    /// The test split. The audit reports its use as data leakage.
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
