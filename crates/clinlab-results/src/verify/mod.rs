//! Runs recorded results again, and compares.

mod comparison;
mod recorded;
mod verdicts;

pub use comparison::Comparison;
pub use recorded::Recorded;
pub use verdicts::{Differences, Verdicts};
