//! From a spec's many runs to finished ones, by processes that share nothing but a folder.
//!
//! 1. A [`SweepPlan`] is a checked sweep, frozen: a resolved spec for each point and each stage.
//! 2. A [`Scheduler`] places its runs, and says which to work on next. It knows only what the run folders
//!    show, so any number of processes can each keep one, and a new one goes on where others stopped.
//! 3. A [`Pool`] hands those runs to worker processes, which lease them. It is the local launcher,
//!    for one run as for many, and also what each [`slurm`] job runs.
//! 4. A [`Submission`] records one command, for [`SweepStatus`] and [`clean`].
//!
//! No component is known here by name. A [`SpecResolver`] checks specs, and workers train them.

mod checker;
pub mod clean;
mod earlier;
mod failure;
mod label;
mod memory;
mod options;
mod planner;
mod point;
mod pool;
mod resolver;
mod run_spec;
mod scheduler;
mod search;
pub mod slurm;
mod state;
mod submission;
mod sweep_plan;
mod sweep_status;

pub use checker::{CheckedSweep, Remarks};
pub use failure::{Cause, Failure};
pub use label::{label, saved_title, title};
pub use options::SchedulerOptions;
pub use point::{Point, point_of};
pub use pool::{Monitor, Pool, PoolEnding, Snapshot, serve};
pub use resolver::{CheckedSpec, SpecResolver};
pub use run_spec::{RunSpec, WorkerTask};
pub use scheduler::{Role, RunInfo, RunStatus, Scheduler};
pub use search::{Domain, Sampler, SearchAxis};
pub use state::{RunCounts, State};
pub use submission::{Launcher, Submission};
pub use sweep_plan::SweepPlan;
pub use sweep_status::{SubmissionSummary, SweepStatus};
