//! Results that runs share, found by the digest of what they were made from.
//!
//! An entry is renamed into place whole, and ends in its own checksum. Leases only spare two
//! processes the same work.

mod arrays;
mod entry;

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use clinlab_mapped::{ArrayWriter, MappedVec, set_scratch_folder};
use clinlab_spec::Result;
use entry::{read_entry, write_entry};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Build, Digest, Lease, Leases, Observer, Report, SharedObserver, WarningRecorder, create_private_dir,
    entries, hide_from_git, is_older,
};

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
        let read = |path: &Path| read_entry(path, self.observer.as_ref());
        self.find_or_make(kind, key, observer, read, |target, recorder| {
            let value = make(recorder)?;
            if let Some((path, _)) = target {
                let written = write_entry(path, &(recorder.take_warnings(), &value), self.observer.as_ref());
                written.or_else(|error| observer.check_interrupted().and(Err(error)))?;
            }
            Ok(value)
        })
    }

    /// Like [`Cache::value`], where `make` also fills `N` arrays. They come back memory-mapped, so that opening them takes
    /// no time, and all processes share one copy.
    pub fn arrays<T: Serialize + DeserializeOwned, const N: usize>(
        &self,
        kind: &str,
        key: &impl Serialize,
        observer: &dyn Observer,
        make: impl FnOnce(&mut [ArrayWriter; N], &dyn Observer) -> Result<T>,
    ) -> Result<(T, [MappedVec<u8>; N])> {
        self.find_or_make(kind, key, observer, arrays::read, |target, recorder| match target {
            Some((path, lease)) => {
                arrays::write(path, lease, recorder, make).or_else(|error| lease.check().and(Err(error)))
            }
            None => uncached_arrays(|arrays| make(arrays, recorder)),
        })
    }

    /// `make` is given the entry's path and the lease on it, unless nothing may be stored.
    fn find_or_make<T>(
        &self,
        kind: &str,
        key: &impl Serialize,
        observer: &dyn Observer,
        read: impl Fn(&Path) -> Option<(Vec<String>, T)>,
        make: impl FnOnce(Option<(&Path, &Lease)>, &WarningRecorder) -> Result<T>,
    ) -> Result<T> {
        let path = self.folder().join(kind).join(format!("{}{}", build_prefix(), Digest::of_value(key)));
        let recall = || {
            let (warnings, value) = read(&path)?;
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
        let recorder = WarningRecorder::new(observer);
        if !self.stores {
            return make(None, &recorder);
        }
        let lease = self.leases.acquire(&path, kind, observer)?;
        recall().map_or_else(|| make(Some((&path, &lease)), &recorder), Ok)
    }

    /// Puts this process's scratch files beside the cache. The system's temporary folder is often small, or in memory.
    pub fn hold_scratch_files(&self) -> Result<()> {
        if self.stores {
            create_private_dir(self.folder())?;
            set_scratch_folder(self.folder());
        }
        Ok(())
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

/// What [`Cache::arrays`] gives, with nothing stored.
pub fn uncached_arrays<T, const N: usize>(
    make: impl FnOnce(&mut [ArrayWriter; N]) -> Result<T>,
) -> Result<(T, [MappedVec<u8>; N])> {
    let mut writers = std::array::from_fn(|_| ArrayWriter::default());
    Ok((make(&mut writers)?, arrays::finish(writers)?))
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
