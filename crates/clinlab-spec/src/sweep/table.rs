//! The `[sweep]` table as users write it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smart_default::SmartDefault;

type Keys = BTreeMap<String, Value>;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Numbers {
    Count(#[schemars(range(min = 1, max = 100_000))] u64),
    List(#[schemars(length(min = 1))] Vec<u64>),
}

impl Numbers {
    pub fn all(&self) -> Vec<u64> {
        match self {
            Self::Count(count) => (0..*count).collect(),
            Self::List(numbers) => numbers.clone(),
        }
    }
}

/// The runs that one spec stands for. All keys but `variants` may also stand inside a variant.
#[derive(Default, Deserialize, JsonSchema)]
pub struct SweepConfig {
    /// How many seeds each point runs with, counted from 0, or a list of them.
    pub seeds: Option<Numbers>,
    /// How many values `split.fold` takes, counted from 0, or a list of them.
    pub folds: Option<Numbers>,
    /// Named specs, each laid over this one.
    #[expect(dead_code, reason = "it is read from the layers, which know where each value was written")]
    pub variants: Option<BTreeMap<String, Keys>>,
    /// A list of values for each key. Every combination runs.
    #[expect(dead_code, reason = "it is read from the layers")]
    pub grid: Option<Keys>,
    /// Tables of lists of one length, whose keys change together.
    pub paired: Option<Vec<Keys>>,
    /// Points to leave out, each named by `variant` and by a value, or a list of them, for swept keys.
    #[expect(dead_code, reason = "it is read from the layers")]
    pub exclude: Option<Vec<Keys>>,
    /// Chooses values on the validation split, at each point. The winner then runs with every seed.
    pub search: Option<Search>,
    /// True adds a row for the ensemble of each point's seeds.
    pub ensemble: Option<bool>,
    /// The class of the site file that Slurm jobs ask for. Unset, it is gpu or cpu, as the model needs.
    pub resources: Option<String>,
}

impl SweepConfig {
    /// The keys that a variant hands to its own `[sweep]`.
    pub const OF_VARIANTS: [&str; 7] =
        ["seeds", "folds", "grid", "paired", "search", "ensemble", "resources"];
}

/// How a search chooses its trials.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Near the best trials so far, with a tree-structured Parzen estimator.
    #[default]
    Tpe,
    /// At random.
    Random,
    /// Every combination of the listed values, in a shuffled order.
    Grid,
}

/// A search for the values with the best validation score.
#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Search {
    /// How trials are chosen.
    #[serde(rename = "type")]
    pub method: Method,
    /// The number of trials. A grid takes none.
    #[schemars(range(min = 1, max = 10_000))]
    pub trials: Option<usize>,
    /// For each key, a list of values, or a range: low and high, and optionally log = true or step.
    #[serde(skip_serializing)]
    pub(crate) space: Keys,
    /// One of eval.metrics, on the validation split. Unset, it is the one that chooses the epoch, or else the first.
    pub metric: Option<String>,
    /// The source of the search's own random draws.
    pub seed: u64,
    /// How many of TPE's first trials are drawn at random.
    #[default(10)]
    #[schemars(range(min = 1))]
    pub random_trials: usize,
    /// How many TPE trials can run at once: each learns from those at least this far before it.
    #[default(2)]
    #[schemars(range(min = 1))]
    pub parallel: usize,
    /// Stops poor trials early, by asynchronous successive halving (ASHA).
    pub prune: Option<Pruning>,
}

/// When trials are judged, and how many go on.
#[derive(Clone, Copy, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Pruning {
    /// The epoch after which trials are first judged.
    #[default(1)]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub first_epoch: usize,
    /// One trial in this many goes on, to be judged again after this many times the epochs.
    #[default(3)]
    #[schemars(range(min = 2, max = 1000))]
    pub reduction: usize,
}

/// The numbers that a search may give a key.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Range {
    /// The least.
    pub low: f64,
    /// The greatest.
    pub high: f64,
    /// Whether each power of ten is as likely as another.
    #[serde(default)]
    pub log: bool,
    /// The distance between values, counted from `low`.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub step: Option<f64>,
}
