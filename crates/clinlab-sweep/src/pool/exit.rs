//! Why a worker ended with a run in hand, and whether that run is tried again.

use std::process::ExitStatus;

use clinlab_runs::{Digest, RunFolder, RunRequest, Tensors};
use clinlab_spec::{Error, ErrorKind};

use crate::memory::is_sign_of_no_memory;

/// A run whose worker is killed this often, with no new checkpoint between, is taken to be the cause.
pub const MOST_DEATHS: usize = 5;
/// The same for a worker that hangs, which costs minutes each time.
const MOST_HANGS: usize = 2;
/// The same for a GPU that fails, and yet passes the checks of each new worker.
const MOST_DEVICE_FAILURES: usize = 3;

/// Why a worker ended without reporting its run's outcome.
pub enum WorkerExit {
    /// The worker was told to stop, and was in work that could not.
    Stopped,
    /// The worker exited in good order, as after a signal that reached it alone.
    Quit(String),
    /// With the evidence.
    OutOfMemory(String),
    /// A signal ended the worker, for no known reason.
    Killed(String),
    /// A fault of the worker's own ended it, with the first line that it printed.
    Crashed(String, String),
    /// The worker sent no heartbeat for so many seconds.
    Silent(u64),
    /// The worker's work made no progress for so many seconds.
    Hung(u64),
}

impl WorkerExit {
    /// Whether the worker was given up for making no progress, and did not end by itself.
    pub fn is_stuck(&self) -> bool {
        matches!(self, Self::Silent(_) | Self::Hung(_))
    }

    /// `has_oom_kill` says whether the kernel has killed any process for memory since the worker was last heard.
    pub fn from_status(status: ExitStatus, has_oom_kill: bool, first_error_line: Option<String>) -> Self {
        #[cfg(unix)]
        let signal = std::os::unix::process::ExitStatusExt::signal(&status);
        #[cfg(not(unix))]
        let signal = None::<i32>;
        match (signal, status.code()) {
            (Some(9), _) if has_oom_kill => Self::OutOfMemory("the kernel killed its worker".into()),
            (None, Some(0 | 1)) => Self::Quit(status.to_string()),
            // SIGILL, SIGABRT and SIGSEGV are faults, and a panic exits with 101.
            (Some(4 | 6 | 11) | None, _) => {
                Self::Crashed(status.to_string(), first_error_line.unwrap_or_default())
            }
            (Some(_), _) => Self::Killed(status.to_string()),
        }
    }

    /// The same for the launcher of several ranks, which ends them all when one is lost. Its status does not say how.
    pub fn of_ranks(status: ExitStatus, has_oom_kill: bool, first_error_line: Option<String>) -> Self {
        match first_error_line {
            _ if has_oom_kill => Self::OutOfMemory("the kernel killed one of its ranks".into()),
            Some(line) if line.contains("panicked") || is_sign_of_no_memory(&line) => {
                Self::Crashed(status.to_string(), line)
            }
            _ if status.success() => Self::Quit(status.to_string()),
            _ => Self::Killed("one of its ranks was lost".into()),
        }
    }
}

/// The checksum of the run's latest checkpoint. Its time would not do, since the same state can be saved twice.
fn checkpoint_of(request: &RunRequest) -> Option<Digest> {
    [RunFolder::replacement_of(&request.dir), request.dir.clone()]
        .iter()
        .flat_map(|run| {
            [RunFolder::REFIT_CHECKPOINT_FILE, RunFolder::CHECKPOINT_FILE].map(|file| run.join(file))
        })
        .filter(|file| file.is_file())
        .find_map(|file| Tensors::stored_checksum(&file).ok())
}

/// How often one run has lost its worker since its checkpoint last changed.
#[derive(Default)]
pub struct Retries {
    checkpoint: Option<Digest>,
    deaths: usize,
    hangs: usize,
    device_failures: usize,
}

impl Retries {
    fn forget_if_advanced(&mut self, request: &RunRequest) {
        let checkpoint = checkpoint_of(request);
        if checkpoint != self.checkpoint {
            *self = Self { checkpoint, ..Self::default() };
        }
    }

    /// Counts a failure of the GPU, and says whether the run is tried again.
    pub fn allows_device_failure(&mut self, request: &RunRequest) -> bool {
        self.forget_if_advanced(request);
        self.device_failures += 1;
        self.device_failures < MOST_DEVICE_FAILURES
    }

    /// The error that the attempt ends with. Its kind is `Interrupted` if the run is to be tried again.
    pub fn judge(
        &mut self,
        exit: WorkerExit,
        request: &RunRequest,
        memory_advice: impl FnOnce() -> String,
    ) -> Error {
        self.forget_if_advanced(request);
        let retry =
            |what: String| Error::new(ErrorKind::Interrupted, format!("{what}, so the worker is replaced"));
        match exit {
            WorkerExit::Stopped => Error::interrupted(),
            WorkerExit::OutOfMemory(evidence) => crate::memory::out_of_memory(&evidence, memory_advice()),
            WorkerExit::Crashed(status, first_error_line) => {
                Error::failure(format!("its worker crashed ({status}): {first_error_line}"))
            }
            WorkerExit::Hung(seconds) => {
                self.hangs += 1;
                let what = format!("its worker is hung: it has made no progress for {seconds} s");
                if self.hangs < MOST_HANGS {
                    return retry(what);
                }
                Error::failure(format!("{what}, and the previous worker hung too")).help(
                    "check the device and the storage that it reads; if they are only slow, raise `--replace-after`",
                )
            }
            WorkerExit::Silent(seconds) => {
                self.deaths += 1;
                let what = format!("its worker has been unresponsive for {seconds} s");
                if self.deaths < MOST_DEATHS {
                    return retry(what);
                }
                Error::failure(format!(
                    "{what}, and {MOST_DEATHS} workers were lost without saving a new checkpoint"
                ))
                .help("check what is suspending the workers; if the machine is only slow, raise `--replace-after`")
            }
            WorkerExit::Quit(status) | WorkerExit::Killed(status) => {
                self.deaths += 1;
                if self.deaths < MOST_DEATHS {
                    return retry(format!("its worker ended ({status})"));
                }
                Error::failure(format!(
                    "its worker was killed {MOST_DEATHS} times without saving a new checkpoint ({status})"
                ))
                .help(format!("it may be out of memory: {}", memory_advice()))
            }
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn sigkill_means_out_of_memory_only_if_the_kernel_counted_an_oom_kill() {
        let exit =
            |signal, has_oom_kill| WorkerExit::from_status(ExitStatus::from_raw(signal), has_oom_kill, None);
        assert!(matches!(exit(9, true), WorkerExit::OutOfMemory(_)));
        assert!(matches!(exit(9, false), WorkerExit::Killed(_)));
        assert!(matches!(exit(11, true), WorkerExit::Crashed(..)));
    }
}
