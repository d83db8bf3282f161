//! A document as the input of a linear model.

use clinlab_models::linear::SparseRow;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WordFeatures {
    /// How often each word occurs.
    #[default]
    Counts,
    /// Whether the word occurs.
    Presence,
}

impl WordFeatures {
    /// The value of each token of `document` other than the `unknown` one, in the order of their ids.
    pub fn row(self, document: &[u32], unknown: u32) -> SparseRow {
        let mut known: Vec<u32> = document.iter().copied().filter(|&token| token != unknown).collect();
        known.sort_unstable();
        let value = |count: usize| if matches!(self, Self::Counts) { count as f32 } else { 1.0 };
        let mut row: SparseRow =
            known.chunk_by(|a, b| a == b).map(|run| (run[0], value(run.len()))).collect();
        row.shrink_to_fit();
        row
    }
}
