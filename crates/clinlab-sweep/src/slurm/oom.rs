//! Runs whose whole job Slurm killed for memory, so that no process of the job could record it.

use clinlab_runs::{Process, RunRequest, Runs};

use super::Queue;
use crate::{Failure, Submission, memory};

const STATE: &str = "OUT_OF_MEMORY";

/// The evidence, if `process` was in one of the submission's jobs that ran out of memory.
fn evidence(process: &Process, submission: &Submission, queue: &Queue) -> Option<String> {
    let id = process.job.as_ref()?;
    let was_killed = queue.of(&submission.name()).iter().any(|job| job.id == *id && job.state == STATE);
    was_killed.then(|| format!("Slurm killed job {id}"))
}

/// The evidence, if the process that last held the run of `request` died so. Slurm is asked only about a dead holder.
pub fn killed_last_holder(submission: &Submission, request: &RunRequest) -> Option<String> {
    let process = request.runs.leases(&request.dir).last_holder(&request.dir)?;
    evidence(&process, submission, &Queue::of_submissions([submission]).ok()?)
}

/// A failure for each of the submission's runs whose last holder died so.
pub fn killed_runs(submission: &Submission, runs: &Runs, queue: &Queue) -> Vec<Failure> {
    let mut failures = Vec::new();
    if queue.of(&submission.name()).iter().any(|job| job.state == STATE) {
        for run in submission.runs(runs).unwrap_or_default().0.into_keys() {
            if let Some(process) = runs.leases(&run).last_holder(&run)
                && let Some(evidence) = evidence(&process, submission, queue)
            {
                let error = memory::out_of_memory(&evidence, memory::advice(&[]));
                failures.push(Failure { run, error, log: None });
            }
        }
    }
    failures
}
