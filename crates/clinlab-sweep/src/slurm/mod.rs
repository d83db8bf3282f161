//! The Slurm launcher. It submits and exits; no process drives the jobs.
//!
//! A job is not one run. It is a pool of one worker, which takes runs of its class until none is left.
//! So a sweep of any size needs few jobs, and searches work as they do on one machine.

mod class;
mod command;
mod frozen;
mod job;
mod oom;
mod options;
mod placement;
mod queue;
mod sbatch;
mod site;
mod submit;

pub(crate) use frozen::FROZEN;
pub use job::{JobHost, work};
pub(crate) use oom::killed_runs;
pub(crate) use placement::Placement;
pub use queue::{Queue, SlurmJob};
pub use sbatch::Queued;
pub use site::Site;
pub use submit::SubmitRequest;
pub(crate) use submit::programs;
