//! Writing files so that a crash leaves the old one or the new one.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use clinlab_spec::{AtPath, Result};

/// Creates `path` and its parents, unreadable to other users: what derives from notes is sensitive.
pub fn create_private_dir(path: &Path) -> Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).writing(path)
}

/// Lets `fill` write a private temporary file, syncs it, and renames it to `path`.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    replace(path, true, fill)
}

pub(crate) fn replace(
    path: &Path,
    sync: bool,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let folder = folder_of(path);
    // Such as /dev/stdout, which a rename would replace.
    if folder == Path::new("/dev") || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir()) {
        return File::options().append(true).open(path).and_then(|mut file| fill(&mut file)).writing(path);
    }
    create_private_dir(folder)?;
    let write = || -> io::Result<()> {
        let mut file = BufWriter::new(tempfile::Builder::new().prefix(TEMPORARY).tempfile_in(folder)?);
        fill(&mut file)?;
        let file = file.into_inner()?;
        if sync {
            file.as_file().sync_all()?;
        }
        file.persist(path)?;
        if sync { sync_folder_of(path) } else { Ok(()) }
    };
    write().writing(path)
}

/// How the name of a file that is still being written starts.
pub(crate) const TEMPORARY: &str = ".tmp";

/// Whether `path` is something that was still being written, or being removed.
pub fn is_temporary(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(TEMPORARY.as_bytes()))
}

/// Whether `path` exists, and was last written at least this long ago.
pub fn is_older(path: &Path, age: Duration) -> bool {
    let written = path.symlink_metadata().and_then(|file| file.modified()).ok();
    written.and_then(|time| time.elapsed().ok()).is_some_and(|elapsed| elapsed >= age)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes a rename to `path` survive a power cut.
pub(crate) fn sync_folder_of(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder_of(path))?.sync_all() } else { Ok(()) }
}

/// What `folder` holds, in order. One that cannot be listed holds nothing.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    paths
}

/// A name that no other call gives, in any process.
pub fn nonce() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{:016x}", RandomState::new().hash_one(SystemTime::now()))
}

/// [`write_with`] for bytes that are at hand.
pub fn write_atomically(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, |file| file.write_all(bytes.as_ref()))
}

/// Keeps all that is in `folder` out of git, unless it has rules of its own.
pub fn hide_from_git(folder: &Path) -> Result<()> {
    let ignore = folder.join(".gitignore");
    if ignore.exists() { Ok(()) } else { write_atomically(&ignore, "*\n") }
}
