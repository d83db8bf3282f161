//! Runs Slurm's own commands.

use std::{
    collections::BTreeSet,
    env,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use clinlab_spec::{Error, Result};

/// The waits before each further try, when the controller is too busy to answer.
pub const PAUSES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];

/// How Slurm says that no answer came. The request may still have been carried out.
const NO_ANSWER: [&str; 9] = [
    "timed out",
    "unable to contact slurm controller",
    "zero bytes were transmitted",
    "communication",
    "connection",
    "message receive failure",
    "transport endpoint",
    "temporarily",
    "standby mode",
];

pub fn is_unanswered(error: &Error) -> bool {
    let message = error.message().to_lowercase();
    NO_ANSWER.iter().any(|sign| message.contains(sign))
}

/// Whether the environment variable `name` must not reach `program`.
fn is_stray(name: &str, program: &str, is_in_job: bool) -> bool {
    let starts_with_any = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    if name == "SLURM_CLUSTERS" {
        // It chooses where jobs go. Later commands are told where they went.
        return program != "sbatch";
    }
    if starts_with_any(&["SLURM_CONF", "SLURM_JWT"]) {
        return false;
    }
    // What a surrounding job set would pass into the new ones. The other SBATCH_ variables are the user's own.
    let is_from_job = starts_with_any(&["SLURM_", "SLURMD_", "SRUN_", "SBATCH_CPU_BIND", "SBATCH_MEM_BIND"]);
    // A user's filters would hide jobs.
    (is_in_job && is_from_job) || starts_with_any(&["SQUEUE_", "SCANCEL_"])
}

/// Runs `program` once, on `cluster` or else the default one, and gives what it printed.
pub fn call(program: &str, cluster: Option<&str>, arguments: &[impl AsRef<str>]) -> Result<String> {
    let mut command = Command::new(program);
    let is_in_job = env::var_os("SLURM_JOB_ID").is_some();
    for (name, _) in env::vars_os() {
        if is_stray(&name.to_string_lossy(), program, is_in_job) {
            command.env_remove(name);
        }
    }
    if let Some(cluster) = cluster {
        command.args(["-M", cluster]);
    }
    command.args(arguments.iter().map(AsRef::as_ref));
    let output = command.stdin(Stdio::null()).output().map_err(|cause| {
        Error::failure(format!("cannot run {program}: {cause}"))
            .help("use a machine from which Slurm takes jobs")
    })?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    let error =
        Error::failure(format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim()));
    Err(if is_unanswered(&error) {
        error.help("Slurm is busy or down; repeat the command later")
    } else {
        error
    })
}

/// [`call`], repeated while Slurm does not answer. It is only for a request that is harmless if it arrives twice.
pub fn call_with_retries(
    program: &str,
    cluster: Option<&str>,
    arguments: &[impl AsRef<str>],
) -> Result<String> {
    for pause in PAUSES {
        match call(program, cluster, arguments) {
            Err(error) if is_unanswered(&error) => thread::sleep(pause),
            answer => return answer,
        }
    }
    call(program, cluster, arguments)
}

/// Names for `-M`. `None` is the default cluster.
pub type SlurmClusters = BTreeSet<Option<String>>;
