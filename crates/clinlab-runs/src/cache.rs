//! Results that runs share, found by the digest of what they were made from.
//!
//! An entry is renamed into place whole, and ends in its own checksum. Leases only spare two
//! processes the same work.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use clinlab_spec::Result;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Build, Digest, Leases, Observer, Report, SharedObserver, WarningRecorder, entries, files::replace,
    hide_from_git, is_older, observed::Observed, read_ahead,
};

const BUFFER: usize = 1 << 18;
/// A smaller file is read again rather than remembered.
const SMALLEST_REMEMBERED: u64 = 1 << 20;

/// The one kind of entry that every build shares.
const DIGESTS: &str = "digests-1";

fn build_prefix() -> String {
    format!("{}-", Build::current().executable.short())
}

/// The folder `.cache` among the runs.
#[derive(Clone)]
pub struct Cache {
    pub(crate) leases: Leases,
    pub(crate) stores: bool,
    pub(crate) observer: Option<SharedObserver>,
}

impl Cache {
    /// What this build stored for `key`, or else what `make` gives, which is then stored. The warnings
    /// that `make` drew are repeated each time.
    pub fn value<T: Serialize + DeserializeOwned>(
        &self,
        kind: &str,
        key: &impl Serialize,
        observer: &dyn Observer,
        make: impl FnOnce(&dyn Observer) -> Result<T>,
    ) -> Result<T> {
        let path = self.folder().join(kind).join(format!("{}{}", build_prefix(), Digest::of_value(key)));
        let recall = || {
            let (warnings, value): (Vec<String>, T) = read_entry(&path, self.observer.as_ref())?;
            if self.stores {
                note_use(&path);
            }
            for warning in warnings.iter() {
                observer.report(Report::Warning(warning));
            }
            Some(value)
        };
        if let Some(value) = recall() {
            return Ok(value);
        }
        if !self.stores {
            return make(observer);
        }
        let _lease = self.leases.acquire(&path, kind, observer)?;
        if let Some(value) = recall() {
            return Ok(value);
        }
        let recorder = WarningRecorder::new(observer);
        let value = make(&recorder)?;
        let written = write_entry(&path, &(recorder.take_warnings(), &value), self.observer.as_ref());
        written.or_else(|error| observer.check_interrupted().and(Err(error)))?;
        Ok(value)
    }

    /// The digest of a file or a folder. That of a large file is remembered by its inode, size and times.
    pub fn digest(&self, path: &Path) -> Result<Digest> {
        Digest::of_tree(path, &|file| {
            let compute = || Digest::of_observed_file(file, self.observer.as_ref());
            let Some(before) = settled_state(file) else { return compute() };
            let entry = self.folder().join(DIGESTS).join(before.to_string());
            if let Some(digest) = read_entry(&entry, None) {
                return Ok(digest);
            }
            let digest = compute()?;
            if self.stores && settled_state(file) == Some(before) {
                // On a full or read-only disk the digest is still right, and is only computed again next time.
                _ = hide_from_git(self.folder()).and_then(|()| write_entry(&entry, &digest, None));
            }
            Ok(digest)
        })
    }

    /// The cache's folder.
    pub fn folder(&self) -> &Path {
        &self.leases.root
    }

    /// Each entry's file, and whether this build can use it.
    pub fn entries(&self) -> Vec<(PathBuf, bool)> {
        let kinds = entries(self.folder()).into_iter().filter(|kind| *kind != self.leases.folder());
        let is_ours = |entry: &Path| {
            entry.parent().is_some_and(|kind| kind.ends_with(DIGESTS))
                || entry.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&build_prefix()))
        };
        kinds.flat_map(|kind| entries(&kind)).map(|entry| (entry.clone(), is_ours(&entry))).collect()
    }
}

/// `clean` goes by the time of last use, to the hour. One that cannot be noted costs only a later miss.
fn note_use(entry: &Path) {
    if is_older(entry, Duration::from_secs(3600)) {
        _ = File::open(entry).and_then(|file| file.set_modified(SystemTime::now()));
    }
}

/// What any edit of a large file changes. A file edited in the last moments has none, since a further
/// edit might get the same time.
#[cfg(unix)]
fn settled_state(path: &Path) -> Option<Digest> {
    use std::os::unix::fs::MetadataExt;
    let file = fs::metadata(path).ok().filter(|file| file.len() >= SMALLEST_REMEMBERED)?;
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    let state = (fs::canonicalize(path).ok()?.to_string_lossy().into_owned(), file.ino(), file.len(), times);
    (chrono::Utc::now().timestamp() > file.ctime() + 2).then(|| Digest::of_value(&state))
}

#[cfg(not(unix))]
fn settled_state(_: &Path) -> Option<Digest> {
    None
}

/// A writer that hashes what passes through it.
struct Summing<'a>(&'a mut dyn Write, blake3::Hasher);

impl Write for Summing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.update(bytes);
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// The entry is not synced, since its checksum would show what a crash did to it.
fn write_entry(path: &Path, value: &impl Serialize, observer: Option<&SharedObserver>) -> Result<()> {
    replace(path, false, |file| {
        let file = &mut Observed::writing(file, observer);
        let mut content = io::BufWriter::with_capacity(BUFFER, Summing(file, blake3::Hasher::new()));
        rmp_serde::encode::write(&mut content, value).map_err(io::Error::other)?;
        let Summing(file, sum) = content.into_inner().map_err(|failed| failed.into_error())?;
        file.write_all(sum.finalize().as_bytes())
    })
}

/// A reader that fails at its end unless what it gave has the expected checksum.
struct Checking<R>(R, blake3::Hasher, [u8; blake3::OUT_LEN]);

impl<R: Read> Read for Checking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.update(&buffer[..length]);
        let is_damaged = length == 0 && !buffer.is_empty() && self.1.finalize() != self.2;
        if is_damaged { Err(io::ErrorKind::InvalidData.into()) } else { Ok(length) }
    }
}

/// Nothing if the entry is missing or damaged, so that it is made again.
fn read_entry<T: DeserializeOwned>(path: &Path, observer: Option<&SharedObserver>) -> Option<T> {
    let (mut file, mut sum) = (File::open(path).ok()?, [0; blake3::OUT_LEN]);
    let length = file.seek(SeekFrom::End(-(sum.len() as i64))).ok()?;
    file.read_exact(&mut sum).and_then(|()| file.rewind()).ok()?;
    Observed::reading(file.take(length), length, "reading the cache", observer, |file| {
        let mut content = read_ahead(Checking(file, blake3::Hasher::new(), sum), length);
        let value = rmp_serde::from_read(&mut content).ok()?;
        io::copy(&mut content, &mut io::sink()).ok().map(|_| value)
    })
}
