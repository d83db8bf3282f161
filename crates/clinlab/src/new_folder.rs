//! Writes the folder that a command was asked for, whole or not at all.

use std::{fs, path::Path};

use clinlab_runs::{create_private_dir, entries};
use clinlab_spec::{AtPath, Error, Result};

/// Lets `write` fill a temporary folder, whose files reach `target` only if that succeeds.
pub fn write_folder<T>(target: &Path, write: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    if !target.exists() {
        let target = std::path::absolute(target).writing(target)?;
        let parent = target.parent().unwrap_or(&target);
        create_private_dir(parent)?;
        let temporary = tempfile::tempdir_in(parent).writing(parent)?;
        let written = write(temporary.path())?;
        return fs::rename(temporary.path(), &target).writing(&target).map(|()| written);
    }
    if fs::read_dir(target).map_or(true, |mut entries| entries.next().is_some()) {
        return Err(Error::input(format!("{} exists, and is not an empty folder", target.display()))
            .help("name a new folder, or remove this one"));
    }
    // The folder itself stays, since it may be a link, a mount or the working directory.
    let temporary = tempfile::tempdir_in(target).writing(target)?;
    let written = write(temporary.path())?;
    for file in entries(temporary.path()) {
        fs::rename(&file, target.join(file.file_name().unwrap_or_default())).writing(target)?;
    }
    Ok(written)
}
