//! Writing files so that a crash leaves the old one or the new one, and versioning their formats.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use clinlab_spec::{AtPath, Error, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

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

#[derive(Serialize)]
struct Versioned<'a, T> {
    format: u32,
    #[serde(flatten)]
    content: &'a T,
}

#[derive(Deserialize)]
struct Header {
    format: u32,
}

/// A JSON object that is stored with the version of its format, under the key `format`.
pub trait Stored: Serialize + DeserializeOwned {
    /// The version that this build writes.
    const FORMAT: u32;
    /// Whether it is laid out for people to read.
    const IS_INDENTED: bool = true;

    /// The text to store.
    fn to_json(&self) -> String {
        let write = if Self::IS_INDENTED { serde_json::to_string_pretty } else { serde_json::to_string };
        write(&Versioned { format: Self::FORMAT, content: self }).expect("keys are strings") + "\n"
    }

    /// Reads text that came from `path`.
    fn from_json(text: &str, path: &Path) -> Result<Self> {
        let Header { format } = serde_json::from_str(text).map_err(|cause| damaged(path, cause))?;
        if format != Self::FORMAT {
            let message =
                format!("{} has format {format}, and this build reads {}", path.display(), Self::FORMAT);
            return Err(Error::input(message).help("upgrade clinlab"));
        }
        let mut fields: serde_json::Map<_, _> =
            serde_json::from_str(text).map_err(|cause| damaged(path, cause))?;
        fields.shift_remove("format");
        serde_json::from_value(fields.into()).map_err(|cause| damaged(path, cause))
    }

    /// Writes the file at `path`.
    fn save(&self, path: &Path) -> Result<()> {
        write_atomically(path, self.to_json())
    }

    /// Reads the file at `path`.
    fn load(path: &Path) -> Result<Self> {
        Self::from_json(&fs::read_to_string(path).reading(path)?, path)
    }

    /// Reads the file at `path`, if there is one.
    fn load_if_any(path: &Path) -> Result<Option<Self>> {
        match fs::read_to_string(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            text => Self::from_json(&text.reading(path)?, path).map(Some),
        }
    }

    /// Writes the file at `path` unless another process has, and gives what it then holds.
    fn save_first(&self, path: &Path) -> Result<Self> {
        let draft = path.with_file_name(format!("{TEMPORARY}{}", nonce()));
        self.save(&draft)?;
        // Unlike a rename, a link never replaces a file, on NFS either.
        let linked = fs::hard_link(&draft, path);
        fs::remove_file(&draft).writing(&draft)?;
        if path.exists() { Ok(()) } else { linked.writing(path) }?;
        Self::load(path)
    }
}

pub(crate) fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::input(format!("{} is damaged: {cause}", path.display()))
        .help("restore it from a copy, or make it again with `clinlab run --force`")
}
