//! What a submission stores for its jobs.

use std::collections::{BTreeMap, BTreeSet};

use clinlab_runs::Stored;
use serde::{Deserialize, Serialize};

use super::class::Class;
use crate::{SchedulerOptions, SweepPlan, planner::InputDigests};

pub const FROZEN: &str = "frozen.json";

/// The jobs of one class.
#[derive(Serialize, Deserialize)]
pub struct JobArray {
    pub class: Class,
    /// The classes of resources that the array's runs ask for.
    pub serves: BTreeSet<String>,
}

/// All that a job reads instead of the spec and the site file.
#[derive(Serialize, Deserialize)]
pub struct Frozen {
    #[serde(rename = "blueprint")]
    pub sweep_plan: SweepPlan,
    pub options: SchedulerOptions,
    pub digests: InputDigests,
    #[serde(rename = "teams")]
    pub job_arrays: BTreeMap<String, JobArray>,
}

impl Stored for Frozen {
    const FORMAT: u32 = 1;
}
