//! What joins sweeps to reports: their runs as a record, their specs in a pack that can travel, and the verification of
//! either.

mod gather;
mod packing;
mod unpacking;
mod verify;

pub use gather::{Gathered, LoadedSweep, RunKey};
pub use packing::pack;
pub use unpacking::{Unpacked, unpack};
pub use verify::{Comparison, Differences, Recorded, Verdicts};

/// How a packed spec's paths begin.
const DATA: &str = "${CLINLAB_DATA}/";
