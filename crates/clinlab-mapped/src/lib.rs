//! Arrays and texts that may be larger than memory.
//!
//! They lie in files that are mapped read-only, so every process shares one copy, and the system keeps in memory only
//! the pages that are in use.

mod scratch;
mod sequences;
mod text;
mod vec;
mod writer;

pub use scratch::{MOST_BYTES_IN_MEMORY, ScratchFile, set_scratch_folder};
pub use sequences::{Sequences, SequencesIter, SequencesWriter};
pub use text::{Text, TextWriter, TextsInFile};
pub use vec::MappedVec;
pub use writer::ArrayWriter;
