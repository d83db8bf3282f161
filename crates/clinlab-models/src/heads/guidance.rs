//! The options by which spans and titles guide a label attention.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The options of the heads that have a query for each label.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AttentionGuidance {
    /// The weight of a loss that draws each true label's attention to its evidence spans. At 1, that counts as much as
    /// the label's own term of the loss. Unset, spans are not read.
    #[schemars(range(min = 0, max = 1e6))]
    pub attention_supervision: Option<f64>,
    /// True starts each label's query from its title, as the untrained network reads that. Unset, queries start at random.
    pub title_queries: Option<bool>,
}

impl AttentionGuidance {
    /// Whether the queries start from the titles.
    pub fn starts_from_titles(self) -> bool {
        self.title_queries == Some(true)
    }
}
