//! Queues each array of a submission exactly once, even if sbatch's answer is lost.

use std::{collections::BTreeSet, thread};

use clinlab_runs::{Observer, Report};
use clinlab_spec::{Error, Result};

use super::{
    command::{PAUSES, SlurmClusters, call, call_with_retries, is_unanswered},
    placement::Placement,
    queue::Queue,
};
use crate::Submission;

/// How often one array is sent while Slurm neither answers nor queues it.
const MOST_TRIES: usize = 3;

/// An array, or a plain job where there are no arrays.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Queued {
    /// The id that Slurm gave it.
    pub id: String,
    /// The job's cluster, unless that is the default one.
    pub cluster: Option<String>,
}

pub struct Submitter<'a> {
    submission: &'a Submission,
    observer: &'a dyn Observer,
    placement: Placement,
    pub queued: Vec<Queued>,
}

impl<'a> Submitter<'a> {
    pub fn new(submission: &'a Submission, observer: &'a dyn Observer) -> Self {
        Self { submission, observer, placement: Placement::default(), queued: Vec::new() }
    }

    /// Calls sbatch with `arguments`, which may send the array to any of `clusters`.
    pub fn submit(&mut self, arguments: &[String], clusters: &SlurmClusters) -> Result<()> {
        // Recorded first, so that the jobs can be found even if this process is killed.
        self.placement.unanswered.clone_from(clusters);
        self.placement.record(self.submission.dir())?;
        let mut tries = 0;
        let array = loop {
            tries += 1;
            let error = match call("sbatch", None, arguments) {
                Ok(printed) => break parse(&printed, clusters)?,
                Err(error) => error,
            };
            if let Some(array) = self.find_after(&error, clusters)? {
                let notice = format!("{}; but job {} is in the queue", error.message(), array.id);
                self.observer.report(Report::Notice(&notice));
                break array;
            }
            if !is_unanswered(&error) {
                if tries == 1 {
                    self.placement.unanswered.clear();
                    self.placement.record(self.submission.dir())?;
                }
                return Err(error);
            }
            if tries == MOST_TRIES {
                return Err(unconfirmed(&error));
            }
            let notice =
                format!("{}; the job is not in the queue, so it is submitted again", error.message());
            self.observer.report(Report::Notice(&notice));
        };
        self.placement.confirmed.insert(array.cluster.clone());
        self.queued.push(array);
        if tries > 1 {
            self.cancel_late_arrivals(clusters)?;
        }
        self.placement.unanswered.clear();
        self.placement.record(self.submission.dir())
    }

    /// The array that sbatch queued although it failed with `error`. A busy controller is given some time to show it.
    fn find_after(&self, error: &Error, clusters: &SlurmClusters) -> Result<Option<Queued>> {
        if !is_unanswered(error) {
            return Ok(self.unknown_arrays(clusters).unwrap_or_default().pop_first());
        }
        let look = || self.unknown_arrays(clusters).map_err(|_| unconfirmed(error));
        for pause in PAUSES {
            if let Some(array) = look()?.pop_first() {
                return Ok(Some(array));
            }
            thread::sleep(pause);
        }
        Ok(look()?.pop_first())
    }

    fn cancel_late_arrivals(&self, clusters: &SlurmClusters) -> Result<()> {
        for Queued { id, cluster } in self.unknown_arrays(clusters)? {
            call_with_retries("scancel", cluster.as_deref(), &[&id])?;
            self.observer
                .report(Report::Notice(&format!("job {id} arrived late, and is cancelled as a duplicate")));
        }
        Ok(())
    }

    /// This submission's arrays in the queue, other than those that are accounted for.
    fn unknown_arrays(&self, clusters: &SlurmClusters) -> Result<BTreeSet<Queued>> {
        let queue = Queue::read(clusters, call_with_retries)?;
        let mut arrays = BTreeSet::new();
        for job in queue.of(&self.submission.name()).iter().filter(|job| job.state != "CANCELLED") {
            let id = job.id.split('_').next().unwrap_or_default();
            // sbatch may name the cluster that squeue was asked about as the default one.
            let is_known =
                |known: &Queued| known.id == id && (job.cluster.is_none() || known.cluster == job.cluster);
            if !self.queued.iter().any(is_known) {
                arrays.insert(Queued { id: id.into(), cluster: job.cluster.clone() });
            }
        }
        Ok(arrays)
    }
}

fn unconfirmed(error: &Error) -> Error {
    Error::failure(error.message()).help(
        "Slurm is busy or down, and may have queued the job; repeat the command later, which adds only the jobs that are missing",
    )
}

/// Reads `JOB` or `JOB;CLUSTER`. A site's wrapper may print other lines around it.
fn parse(printed: &str, clusters: &SlurmClusters) -> Result<Queued> {
    let only_cluster = clusters.first().filter(|_| clusters.len() == 1).cloned().flatten();
    for line in printed.lines().rev().map(str::trim) {
        let line = line.trim_start_matches("Submitted batch job ").replace(" on cluster ", ";");
        let (id, cluster) =
            line.split_once(';').map_or((&*line, None), |(id, cluster)| (id, Some(cluster.into())));
        if id.parse::<u64>().is_ok() {
            return Ok(Queued { id: id.into(), cluster: cluster.or(only_cluster) });
        }
    }
    Err(Error::failure(format!("sbatch printed no job id: {}", printed.trim()))
        .help("`clinlab status` shows whether the job is queued"))
}
