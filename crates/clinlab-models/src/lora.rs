//! The `[lora]` table.

use clinlab_spec::{Problem, Spec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LoraTargets {
    /// Every linear layer of attention and of the feed-forward network.
    #[default]
    All,
    /// The query, key, value and output projections of attention.
    Attention,
}

/// LoRA: freezes a pretrained model, and trains low-rank adapters and any new head (Hu et al. 2021, arXiv:2106.09685).
#[derive(Clone, Copy, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LoraConfig {
    /// The rank of each adapter.
    #[default(8)]
    #[schemars(range(min = 1, max = 1024))]
    pub(crate) rank: usize,
    /// An adapter's output is multiplied by `alpha / rank`.
    #[default(16.0)]
    #[schemars(range(max = 1e6), extend("exclusiveMinimum" = 0))]
    pub(crate) alpha: f64,
    /// The dropout probability for each adapter's input.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    pub(crate) dropout: f64,
    /// The layers that get adapters.
    pub(crate) targets: LoraTargets,
}

impl LoraConfig {
    /// Takes the table from `spec`, if it is there. The encoder must take adapters.
    pub fn assemble(spec: &mut Spec, takes_adapters: bool) -> Option<Self> {
        let lora = spec.optional("lora")?;
        if !takes_adapters {
            let help = "choose a `transformer` encoder with `weights`, or write `unset = \"lora\"`";
            spec.report(Problem::new("lora", "LoRA adapters need a pretrained transformer", help));
        }
        Some(lora)
    }
}
