//! Files with no name, which the system removes when the process ends, however it ends.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use clinlab_spec::{AtPath, Result};

/// An array of more bytes than this is spilled to a scratch file.
pub const MOST_BYTES_IN_MEMORY: usize = 32 << 20;

static FOLDER: Mutex<Option<PathBuf>> = Mutex::new(None);

/// Puts this process's scratch files in `folder`, which must exist. Until then they go to the system's temporary folder.
pub fn set_scratch_folder(folder: &Path) {
    *FOLDER.lock().unwrap_or_else(PoisonError::into_inner) = Some(folder.into());
}

/// A file that only this process can open.
pub struct ScratchFile {
    /// The open file.
    pub file: File,
    /// The folder on whose disk it lies, for errors.
    pub folder: PathBuf,
}

impl ScratchFile {
    /// An empty one.
    pub fn new() -> Result<Self> {
        let folder = FOLDER.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let folder = folder.filter(|folder| folder.is_dir()).unwrap_or_else(std::env::temp_dir);
        Ok(Self { file: tempfile::tempfile_in(&folder).writing(&folder)?, folder })
    }
}
