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

/// Expands one spec into many runs. Every key except `variants` may also be set inside a variant.
#[derive(Default, Deserialize, JsonSchema)]
pub struct SweepConfig {
    /// The seeds to run at each grid point: a list of seeds, or a number N for seeds 0 to N - 1.
    pub seeds: Option<Numbers>,
    /// The values of `split.fold` to run: a list of folds, or a number N for folds 0 to N - 1.
    pub folds: Option<Numbers>,
    /// Named variants of the experiment. Each variant is a table of spec keys that override this spec's keys.
    #[expect(dead_code, reason = "it is read from the layers, which know where each value was written")]
    pub variants: Option<BTreeMap<String, Keys>>,
    /// A list of values for each spec key. Every combination of the values is run.
    #[expect(dead_code, reason = "it is read from the layers")]
    pub grid: Option<Keys>,
    /// Keys whose values change together, instead of in every combination. Each table gives lists of equal length, and
    /// is one axis of the grid.
    pub paired: Option<Vec<Keys>>,
    /// Grid points to leave out. Each table matches points by `variant` and by swept keys, and may give one value or a
    /// list of values for a key.
    #[expect(dead_code, reason = "it is read from the layers")]
    pub exclude: Option<Vec<Keys>>,
    /// A hyperparameter search on the validation split, which runs at each grid point. The best values then run with
    /// every seed.
    pub search: Option<Search>,
    /// If true, adds a row of results for the ensemble of each grid point's seeds.
    pub ensemble: Option<bool>,
    /// The resource class, from the Slurm site file, that the jobs ask for. Defaults to gpu or cpu, depending on the
    /// model.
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
    /// A tree-structured Parzen estimator samples values near the best trials so far.
    #[default]
    Tpe,
    /// Values are sampled at random.
    Random,
    /// Every combination of the listed values is tried, in a shuffled order.
    Grid,
}

/// A search for the values with the best validation score.
#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Search {
    /// How the search chooses the values of each trial.
    #[serde(rename = "type")]
    pub method: Method,
    /// The number of trials. Do not set it for a `grid` search, which tries every combination.
    #[schemars(range(min = 1, max = 10_000))]
    pub trials: Option<usize>,
    /// The search space. For each spec key, give a list of values, or a range: a table with `low` and `high`, and
    /// optionally `log = true` or `step`.
    #[serde(skip_serializing)]
    pub(crate) space: Keys,
    /// The metric that ranks the trials on the validation split. It must be in `eval.metrics`. Defaults to the metric
    /// that chooses the epoch, or else to the first of `eval.metrics`.
    pub metric: Option<String>,
    /// The random seed with which the search samples its trials.
    pub seed: u64,
    /// The number of trials that a `tpe` search samples at random before it starts to learn from the results.
    #[default(10)]
    #[schemars(range(min = 1))]
    pub random_trials: usize,
    /// The number of `tpe` trials that can run at once. Each trial learns only from the trials that are at least this
    /// many places before it.
    #[default(2)]
    #[schemars(range(min = 1))]
    pub parallel: usize,
    /// Stops poor trials early, by asynchronous successive halving (ASHA).
    pub prune: Option<Pruning>,
}

/// When trials are compared for pruning, and how many of them continue.
#[derive(Clone, Copy, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Pruning {
    /// The epoch after which trials are first compared for pruning.
    #[default(1)]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub first_epoch: usize,
    /// The reduction factor of successive halving. With 3, the best third of the trials continue, and are compared
    /// again after 3 times as many epochs.
    #[default(3)]
    #[schemars(range(min = 2, max = 1000))]
    pub reduction: usize,
}

/// The numbers that a search may give a key.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Range {
    /// The lowest value.
    pub low: f64,
    /// The highest value.
    pub high: f64,
    /// Whether values are sampled on a log scale.
    #[serde(default)]
    pub log: bool,
    /// The distance between values, counted from `low`.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub step: Option<f64>,
}
