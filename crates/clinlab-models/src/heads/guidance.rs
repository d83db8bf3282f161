//! The options by which spans and titles guide a label attention.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The options of the heads that have a query for each label.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AttentionGuidance {
    /// The weight of an extra loss that pulls each true label's attention towards its evidence spans. At 1, this loss
    /// counts as much as the label's own term of the main loss. If unset, spans are not read.
    #[schemars(range(min = 0, max = 1e6))]
    pub attention_supervision: Option<f64>,
    /// If true, each label's query is initialised from the untrained network's encoding of the label's title. By
    /// default, queries are initialised at random.
    pub title_queries: Option<bool>,
}

impl AttentionGuidance {
    /// Whether the queries start from the titles.
    pub fn starts_from_titles(self) -> bool {
        self.title_queries == Some(true)
    }
}
