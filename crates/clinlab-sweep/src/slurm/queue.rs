//! The jobs that Slurm has.

use std::collections::BTreeMap;

use clinlab_spec::Result;
use serde::Serialize;

use super::{
    command::{SlurmClusters, call, call_with_retries},
    placement::Placement,
};
use crate::{Launcher, Submission};

/// Any state that is not among these is taken to be alive, since Slurm keeps adding more.
const ENDED: [&str; 9] = [
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
];

/// One job, or one task of an array.
#[derive(Clone, Serialize)]
pub struct SlurmJob {
    /// In the form that names it alone.
    pub id: String,
    /// Such as `PENDING`.
    pub state: String,
    /// Why the job waits.
    pub reason: String,
    /// The name of the job's class.
    pub class: String,
    /// The job's cluster, unless that is the default one.
    pub cluster: Option<String>,
}

impl SlurmJob {
    /// Whether the job is running or may yet.
    pub fn is_alive(&self) -> bool {
        !ENDED.contains(&self.state.as_str())
    }

    /// Whether the job may start the program again. Slurm shows a job as preempted for a moment before it requeues it.
    pub(crate) fn may_need_the_program(&self) -> bool {
        self.is_alive() || self.state == "PREEMPTED"
    }
}

/// The user's jobs, by the name of their submission. Slurm forgets a job some minutes after it ends.
///
/// Jobs are found by name, since Slurm reuses ids.
#[derive(Default)]
pub struct Queue(BTreeMap<String, Vec<SlurmJob>>);

/// A name as a part of a job's.
pub fn plain(name: &str) -> String {
    name.chars().take(60).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

pub fn job_name(spec: &str, submission: &str, class: &str) -> String {
    format!("{}.{}.{submission}", plain(spec), plain(class))
}

impl Queue {
    /// Asks each cluster that may have a job of one of `submissions`, once.
    pub fn of_submissions<'a>(submissions: impl IntoIterator<Item = &'a Submission>) -> Result<Self> {
        let mut clusters = SlurmClusters::new();
        for submission in submissions.into_iter().filter(|it| it.record.launcher == Launcher::Slurm) {
            clusters.extend(Placement::clusters(submission.dir())?);
        }
        Self::read(&clusters, call)
    }

    /// Asks each of `clusters`, through `call` or a function like it.
    pub(super) fn read(
        clusters: &SlurmClusters,
        call: impl Fn(&str, Option<&str>, &[&'static str]) -> Result<String>,
    ) -> Result<Self> {
        const ARGUMENTS: [&str; 6] =
            ["--me", "--all", "--noheader", "--array", "--states=all", "--format=%i|%T|%r|%j"];
        let mut jobs = BTreeMap::<_, Vec<SlurmJob>>::new();
        for asked in clusters {
            let mut cluster = asked.clone();
            for line in call("squeue", asked.as_deref(), &ARGUMENTS)?.lines() {
                if let Some(name) = line.strip_prefix("CLUSTER: ") {
                    cluster = Some(name.trim().into());
                } else if let [id, state, reason, name] = line.splitn(4, '|').collect::<Vec<_>>()[..]
                    && let [_, class, submission] = name.split('.').collect::<Vec<_>>()[..]
                {
                    let known = jobs.entry(submission.into()).or_default();
                    // The default cluster comes first, and may also have been asked for by its name.
                    known.retain(|job| job.id != id || (job.cluster.is_some() && job.cluster != cluster));
                    let (id, state, reason, class) = (id.into(), state.into(), reason.into(), class.into());
                    known.push(SlurmJob { id, state, reason, class, cluster: cluster.clone() });
                }
            }
        }
        Ok(Self(jobs))
    }

    /// The jobs of the submission with this name.
    pub fn of(&self, submission: &str) -> &[SlurmJob] {
        self.0.get(submission).map_or(&[], Vec::as_slice)
    }

    /// Cancels the living jobs of a submission, and says how many there were.
    pub fn cancel(&self, submission: &str) -> Result<usize> {
        let mut ids = BTreeMap::<_, Vec<_>>::new();
        for job in self.of(submission).iter().filter(|job| job.is_alive()) {
            ids.entry(job.cluster.as_deref()).or_default().push(&job.id);
        }
        for (cluster, ids) in &ids {
            call_with_retries("scancel", *cluster, ids)?;
        }
        Ok(ids.values().map(Vec::len).sum())
    }
}

/// The most tasks in one array on any of `clusters`, or 0 where there are no arrays.
pub fn largest_array(clusters: &SlurmClusters) -> Result<usize> {
    let mut largest = usize::MAX;
    for cluster in clusters {
        // scontrol takes only one cluster.
        let cluster = cluster.as_deref().filter(|&name| name != "all");
        largest =
            largest.min(largest_array_in(&call_with_retries("scontrol", cluster, &["show", "config"])?));
    }
    Ok(largest)
}

fn largest_array_in(config: &str) -> usize {
    let number_after = |name: &str| {
        let rest = config.split_once(name)?.1.trim_start_matches([' ', '=']);
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    };
    ["MaxArraySize", "max_array_tasks"].into_iter().filter_map(number_after).min().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_lower_of_two_array_limits_holds() {
        let config = "MaxArraySize            = 1001\nSchedulerParameters     = bf_continue,max_array_tasks=50,defer\n";
        assert_eq!(super::largest_array_in(config), 50);
        assert_eq!(super::largest_array_in("MaxArraySize = 0\n"), 0);
    }
}
