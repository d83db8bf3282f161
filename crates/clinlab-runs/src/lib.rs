//! What a run leaves on disk: its folder, fingerprints, tensors, caches and TensorBoard events.
//!
//! Events only grow. Every other file is renamed into place, and outside the cache synced first.

mod attempt;
mod audit;
mod cache;
mod cohort;
mod counts;
mod damage;
mod digest;
mod events;
mod files;
mod folder;
mod layout;
mod leases;
mod manifest;
mod memory;
mod observed;
mod observer;
mod phase;
mod plan;
mod process;
mod progress;
mod projector;
mod random;
mod read_ahead;
mod request;
mod results;
mod set_statistics;
pub mod shutdown;
mod stored;
mod tensors;

pub use attempt::{Attempt, Build, Gpu};
pub use audit::{Exclusion, FlowStep, Leak, LeakKind};
pub use cache::{Cache, uncached_arrays};
pub use cohort::{Cohort, GroupSummary, NumberSummary, SetCharacteristics};
pub use counts::{CountTotals, CountedWarning, Counts};
pub use damage::Damage;
pub use digest::Digest;
pub use events::{Events, PrPoint};
pub use files::{
    create_private_dir, entries, hide_from_git, is_older, is_temporary, nonce, write_atomically, write_with,
};
pub use folder::RunFolder;
pub use layout::Runs;
pub use leases::{Holder, Lease, Leases, revoke};
pub use manifest::{DataFingerprint, Fingerprint, Manifest, Preparation, Status};
pub use memory::{check_memory, check_memory_for_vectors, oom_kills};
pub use observed::SharedObserver;
pub use observer::{NoteRecorder, Observer, Report, Silent, WarningRecorder};
pub use phase::{Phase, map_in_blocks, map_with_progress};
pub use plan::Plan;
pub use process::Process;
pub use progress::{Meter, Progress};
pub use projector::Projection;
pub use random::{Random, random};
pub use read_ahead::read_ahead;
pub use request::{Outcome, Profile, RunRequest, Size};
pub use results::{Epoch, History, MonitoredMetric, Results, Scores, Signatures};
pub use set_statistics::SetStatistics;
pub use stored::Stored;
pub use tensors::{Array, Tensors};
