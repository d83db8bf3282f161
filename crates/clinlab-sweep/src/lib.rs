//! From a spec's many runs to finished ones, by processes that share nothing but a folder.
//!
//! 1. A [`Blueprint`] is a checked sweep, frozen: a resolved spec for each point and each stage.
//! 2. A [`Board`] places its runs, and says which to work on next. It knows only what the run folders
//!    show, so any number of processes can each keep one, and a new one goes on where others stopped.
//! 3. A [`Pool`] hands those runs to worker processes, which claim them. It is the local launcher, and
//!    also what each [`slurm`] job runs.
//! 4. A [`Submission`] records one command, for [`Survey`] and [`clean`].
//!
//! No component is known here by name. A [`Trainer`] checks specs, and workers train them.

mod blueprint;
mod board;
mod checker;
pub mod clean;
mod earlier;
mod failure;
mod label;
mod memory;
mod planner;
mod pool;
mod search;
pub mod slurm;
mod state;
mod submission;
mod survey;

pub use blueprint::{Blueprint, Checked, Point, Trainer, point_of};
pub use board::{Board, Line, Options, Role, Standing, Task};
pub use checker::{Remarks, Review};
pub use failure::{Cause, Failure};
pub use label::{label, saved_title, title};
pub use pool::{Ending, Monitor, Pool, SingleRun, Snapshot, serve};
pub use search::{Axis, Domain, Sampler};
pub use state::{Counts, State};
pub use submission::{Launcher, Submission};
pub use survey::{Summary, Survey};
