//! Slurm's own commands.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsStr,
    process::{Command, Stdio},
};

use clinlab_spec::{Error, Result};
use serde::Serialize;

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

/// Runs one of them, and gives what it printed.
pub fn call(program: &str, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
    let mut command = Command::new(program);
    // What a surrounding job set would pass into the new ones, and a user's SQUEUE_ settings hide jobs.
    let is_in_job = env::var_os("SLURM_JOB_ID").is_some();
    let is_stray = |name: &str| {
        let inherited = ["SLURM_", "SLURMD_", "SRUN_", "SBATCH_"].iter().any(|start| name.starts_with(start));
        (is_in_job && inherited && !name.starts_with("SLURM_CONF"))
            || name.starts_with("SQUEUE_")
            || name.starts_with("SCANCEL_")
    };
    env::vars_os()
        .filter(|(name, _)| is_stray(&name.to_string_lossy()))
        .for_each(|(name, _)| _ = command.env_remove(name));
    let output = command.args(arguments).stdin(Stdio::null()).output().map_err(|cause| {
        Error::failure(format!("cannot run {program}: {cause}"))
            .help("use a machine from which Slurm takes jobs")
    })?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into()),
        false => Err(Error::failure(format!(
            "{program} failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        ))),
    }
}

/// One job, or one task of an array.
#[derive(Clone, Serialize)]
pub struct Job {
    /// In the form that names it alone.
    pub id: String,
    /// Such as `PENDING`.
    pub state: String,
    /// Why it waits.
    pub reason: String,
    /// The name of its class.
    pub class: String,
}

impl Job {
    /// Whether it is running or may yet.
    pub fn is_alive(&self) -> bool {
        !ENDED.contains(&self.state.as_str())
    }
}

/// The user's jobs, by the name of their submission. Slurm forgets a job some minutes after it ends.
///
/// Jobs are found by name, since Slurm reuses ids.
#[derive(Default)]
pub struct Queue(BTreeMap<String, Vec<Job>>);

/// A name as a part of a job's.
pub fn plain(name: &str) -> String {
    name.chars().take(60).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

pub fn job_name(spec: &str, submission: &str, class: &str) -> String {
    format!("{}.{}.{submission}", plain(spec), plain(class))
}

impl Queue {
    /// Asks Slurm, once.
    pub fn read() -> Result<Self> {
        let mut jobs = BTreeMap::<_, Vec<_>>::new();
        for line in call(
            "squeue",
            ["--me", "--all", "--noheader", "--array", "--states=all", "--format=%i|%T|%r|%j"],
        )?
        .lines()
        {
            if let [id, state, reason, name] = line.splitn(4, '|').collect::<Vec<_>>()[..]
                && let [_, class, submission] = name.split('.').collect::<Vec<_>>()[..]
            {
                let job =
                    Job { id: id.into(), state: state.into(), reason: reason.into(), class: class.into() };
                jobs.entry(submission.into()).or_default().push(job);
            }
        }
        Ok(Self(jobs))
    }

    /// The jobs of the submission with this name.
    pub fn of(&self, submission: &str) -> &[Job] {
        self.0.get(submission).map_or(&[], Vec::as_slice)
    }

    /// Cancels the living jobs of a submission, and says how many there were.
    pub fn cancel(&self, submission: &str) -> Result<usize> {
        let ids: Vec<_> =
            self.of(submission).iter().filter(|job| job.is_alive()).map(|job| &job.id).collect();
        if ids.is_empty() { Ok(0) } else { call("scancel", &ids).map(|_| ids.len()) }
    }
}

/// The most tasks in one array, or 0 where there are no arrays.
pub fn largest_array() -> Result<usize> {
    Ok(largest_array_in(&call("scontrol", ["show", "config"])?))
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
