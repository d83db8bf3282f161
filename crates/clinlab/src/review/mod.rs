//! What joins sweeps to reports: their runs as a record, and their specs in a form that can travel.

mod gather;
mod packing;
mod unpacking;

pub use gather::{Gathered, Key, LoadedSweep};
pub use packing::pack;
pub use unpacking::{Unpacked, locate, unpack};

/// How a packed spec's paths begin.
const DATA: &str = "${CLINLAB_DATA}/";
