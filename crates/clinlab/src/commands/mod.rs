//! One file for each command. A command's doc comments are its `--help`.

mod attention;
mod bench;
mod cancel;
mod check;
mod clean;
mod data;
mod describe;
mod evaluate;
mod init;
mod list;
mod notes;
mod predict;
mod run;
mod score;
mod status;
mod timeline;
mod worker;
mod writing;

pub use attention::Attention;
pub use bench::Bench;
pub use cancel::Cancel;
pub use check::Check;
pub use clean::Clean;
pub use data::Data;
pub use describe::Describe;
pub use evaluate::Evaluate;
pub use init::Init;
pub use list::List;
pub use predict::Predict;
pub use run::Run;
pub use score::Score;
pub use status::Status;
pub use worker::{Job, Worker};
