//! One run over several processes, which are called ranks.
//!
//! Every rank runs the same code on the same data, and computes only its share of each step's batches. Rank 0 alone writes
//! the run's files. MPI starts the ranks and carries their messages. It is loaded at run time, so no build depends on it.

mod flag;
mod group;
mod launcher;
mod mpi;

pub use group::{ProcessGroup, share_out};
pub use launcher::Launcher;
pub use mpi::is_waiting;
