//! The Slurm launcher. It submits and exits; no process drives the jobs.
//!
//! A job is not one run. It is a pool of one worker, which takes runs of its class until none is left.
//! So a sweep of any size needs few jobs, and searches work as they do on one machine.

mod job;
mod queue;
mod site;
mod submit;

pub(crate) use job::FROZEN;
pub use job::{Host, work};
pub use queue::{Job, Queue};
pub use site::Site;
pub use submit::Request;
pub(crate) use submit::programs;
