//! Which process this is, and whether another is known to be gone.

use std::{
    env, fmt, fs,
    path::PathBuf,
    sync::{LazyLock, Mutex},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

/// A process on some machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Process {
    /// The machine's name.
    pub host: String,
    /// Containers may share a host's name, and not its process ids.
    namespace: String,
    /// The process's id there.
    pub pid: u32,
    /// The Slurm job that the process is in, in the form that names one task of an array and not all.
    pub job: Option<String>,
    /// How often that job has been requeued.
    pub restarts: u32,
}

impl Process {
    /// This one.
    pub fn current() -> &'static Self {
        static CURRENT: LazyLock<Process> = LazyLock::new(|| {
            let slurm = |name: &str| env::var(format!("SLURM_{name}")).ok();
            let task = slurm("ARRAY_JOB_ID").zip(slurm("ARRAY_TASK_ID"));
            Process {
                host: gethostname::gethostname().to_string_lossy().into(),
                namespace: fs::read_link("/proc/self/ns/pid").unwrap_or_default().to_string_lossy().into(),
                pid: std::process::id(),
                job: task.map(|(array, task)| format!("{array}_{task}")).or_else(|| slurm("JOB_ID")),
                restarts: slurm("RESTART_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0),
            }
        });
        &CURRENT
    }

    /// The file that this process runs, even if a rebuild has replaced it since.
    pub fn executable() -> PathBuf {
        env::current_exe().ok().filter(|path| path.exists()).unwrap_or_else(|| "/proc/self/exe".into())
    }

    /// The CPU time that all of this process's threads have used, where the system tells it.
    pub fn cpu_time() -> Option<Duration> {
        static SYSTEM: LazyLock<Mutex<System>> = LazyLock::new(|| System::new().into());
        let (mut system, pid) = (SYSTEM.lock().ok()?, Pid::from_u32(std::process::id()));
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_cpu();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
        Some(Duration::from_millis(system.process(pid)?.accumulated_cpu_time()))
    }

    /// Whether the process's id means the same here.
    pub(crate) fn is_local(&self) -> bool {
        let us = Self::current();
        (&self.host, &self.namespace) == (&us.host, &us.namespace)
    }

    /// Whether the process has certainly ended. Of one on another machine, that is rarely known.
    pub(crate) fn is_gone(&self) -> bool {
        let us = Self::current();
        if self.job.is_some() && self.job == us.job && self.restarts < us.restarts {
            return true;
        }
        if !self.is_local() || !sysinfo::IS_SUPPORTED_SYSTEM {
            return false;
        }
        let (mut system, pid) = (System::new(), Pid::from_u32(self.pid));
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[pid]),
            false,
            ProcessRefreshKind::nothing().without_tasks(),
        );
        system
            .process(pid)
            .is_none_or(|found| matches!(found.status(), ProcessStatus::Zombie | ProcessStatus::Dead))
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.job {
            Some(job) => write!(f, "job {job} on {}", self.host),
            None => write!(f, "process {} on {}", self.pid, self.host),
        }
    }
}
