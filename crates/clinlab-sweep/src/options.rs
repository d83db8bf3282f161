//! The options of a scheduler.

use std::time::Duration;

use clinlab_runs::Runs;
use serde::{Deserialize, Serialize};

/// Choices that change no result.
#[derive(Clone, Serialize, Deserialize)]
pub struct SchedulerOptions {
    /// Where the runs go.
    pub runs: Runs,
    /// The name of a request to train them again. Stages are left as they are.
    pub force: Option<String>,
    /// Whether runs that an earlier version made stand for the planned ones.
    #[serde(default)]
    pub reuse_earlier: bool,
    /// The longest stretch of training that a crash may lose.
    pub checkpoint_every: Duration,
    /// The number of processes that train each run, if there are several.
    #[serde(default)]
    pub ranks: Option<usize>,
}
