//! The record of which clusters a submission's jobs went to, since Slurm shows only one cluster's queue at a time.

use std::{path::Path, time::Duration};

use clinlab_runs::{Stored, is_older};
use clinlab_spec::Result;
use serde::{Deserialize, Serialize};

use super::{FROZEN, command::SlurmClusters, frozen::Frozen};

const FILE: &str = "clusters.json";
/// A request that Slurm did not answer can still be carried out, though not after this long.
const LATEST_ARRIVAL: Duration = Duration::from_secs(3600);

#[derive(Default, Serialize, Deserialize)]
pub struct Placement {
    /// The clusters on which sbatch said that it queued jobs.
    pub confirmed: SlurmClusters,
    /// The clusters to which a request went that has had no answer.
    pub unanswered: SlurmClusters,
}

impl Stored for Placement {
    const FORMAT: u32 = 1;
}

impl Placement {
    pub fn record(&self, submission: &Path) -> Result<()> {
        self.save(&submission.join(FILE))
    }

    /// Every cluster that may have a job of the submission in this folder.
    pub fn clusters(submission: &Path) -> Result<SlurmClusters> {
        let frozen = submission.join(FROZEN);
        if !frozen.exists() {
            // Either nothing is queued yet, or `clean` has seen every job end.
            return Ok(SlurmClusters::new());
        }
        Ok(match Self::load_if_any(&submission.join(FILE))? {
            Some(placement) => placement.confirmed.into_iter().chain(placement.unanswered).collect(),
            None => Frozen::load(&frozen)?
                .job_arrays
                .values()
                .flat_map(|job_array| job_array.class.clusters())
                .collect(),
        })
    }

    /// Whether a job of the submission in this folder may yet appear in the queue.
    pub fn awaits_a_job(submission: &Path) -> bool {
        let path = submission.join(FILE);
        Self::load(&path).is_ok_and(|placement| !placement.unanswered.is_empty())
            && !is_older(&path, LATEST_ARRIVAL)
    }
}
