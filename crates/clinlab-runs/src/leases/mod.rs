//! Sole charge of a run or a cache entry, among processes that share only a folder.
//!
//! No file lock is used. A lease is the folder `SLOT/NONCE`, which is renamed into place with its
//! slot; that fails while the slot holds another. Its holder renames everything that it publishes out
//! of `SLOT/NONCE/gate`. To replace a holder, a process moves that folder away, so one that was only
//! asleep finds that it can publish nothing more. A wrong guess at a death thus costs time, and no result.

mod held;

use std::{
    fs,
    io::ErrorKind::{AlreadyExists, DirectoryNotEmpty},
    path::{Path, PathBuf},
    time::Duration,
};

use clinlab_spec::{AtPath, Result};
pub use held::Lease;
pub(crate) use held::replaced;
use serde::{Deserialize, Serialize};

use crate::{
    Digest, Observer, Process, Progress, Report, Stored, create_private_dir, entries, files::TEMPORARY,
    hide_from_git, is_older, is_temporary, nonce,
};

const GATE: &str = "gate";
const HOLDER: &str = "holder.json";

/// Who holds a lease, as of its last heartbeat.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Holder {
    /// What is leased, as a path from the folder that the leases belong to.
    pub subject: PathBuf,
    /// The process.
    pub process: Process,
    /// How far the holder has come.
    pub progress: Progress,
    /// How long the holder may be silent before it is presumed dead.
    #[serde(rename = "lease")]
    lease_duration: Duration,
}

impl Stored for Holder {
    const FORMAT: u32 = 1;
}

/// The leases on what is in one folder.
#[derive(Clone)]
pub struct Leases {
    pub(crate) root: PathBuf,
    pub(crate) lease_duration: Duration,
}

impl Leases {
    /// The usual time after which a silent holder is replaced. Shared file systems can lag by a minute.
    pub const LEASE_SECONDS: u64 = 180;

    /// Where the leases are kept.
    pub fn folder(&self) -> PathBuf {
        self.root.join(".claims")
    }

    fn subject<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    fn slot(&self, path: &Path) -> PathBuf {
        self.folder().join(&Digest::of_value(&self.subject(path).to_string_lossy()).to_string()[..24])
    }

    /// Whether a process died with a lease on `path`.
    pub fn is_abandoned(&self, path: &Path) -> bool {
        entries(&self.slot(path)).iter().any(|lease| living(lease).is_none())
    }

    /// The living holder of `path`.
    pub fn holder(&self, path: &Path) -> Option<Holder> {
        entries(&self.slot(path)).iter().find_map(|lease| living(lease))
    }

    /// The process that last held `path` and has not released it, whether or not that process is alive.
    pub fn last_holder(&self, path: &Path) -> Option<Process> {
        entries(&self.slot(path)).iter().find_map(|lease| holder_of(lease)).map(|holder| holder.process)
    }

    /// Ends the lease on `path` of this machine's process `pid`, which was killed and may be slow to go.
    pub fn revoke_from(&self, path: &Path, pid: u32) {
        for lease in entries(&self.slot(path)) {
            if holder_of(&lease).is_some_and(|holder| holder.process.pid == pid && holder.process.is_local())
            {
                revoke(&lease);
            }
        }
    }

    /// The folders of all leases, each with its holder if that is alive.
    pub fn all(&self) -> Vec<(PathBuf, Option<Holder>)> {
        let slots = entries(&self.folder()).into_iter().filter(|slot| !is_temporary(slot));
        slots.flat_map(|slot| entries(&slot)).map(|lease| (lease.clone(), living(&lease))).collect()
    }

    /// Takes charge of `path`, unless a living process has it.
    pub fn try_acquire(&self, path: &Path) -> Result<Option<Lease>> {
        let slot = self.slot(path);
        for lease in entries(&slot) {
            if living(&lease).is_some() {
                return Ok(None);
            }
            revoke(&lease);
        }
        hide_from_git(&self.root)?;
        let (process, progress, name) = (Process::current().clone(), Progress::default(), nonce());
        let holder = Holder {
            subject: self.subject(path).into(),
            process,
            progress,
            lease_duration: self.lease_duration,
        };
        let bid = self.folder().join(format!("{TEMPORARY}{name}"));
        let (gate, ours) = (bid.join(&name).join(GATE), slot.join(&name));
        let renamed = create_private_dir(&gate)
            .and_then(|()| fs::write(gate.join(HOLDER), holder.to_json()).writing(&gate))
            .map(|()| fs::rename(&bid, &slot));
        // On NFS a rename can succeed and yet report a failure.
        if ours.exists() {
            return Ok(Some(Lease::hold(ours, holder)));
        }
        _ = fs::remove_dir_all(&bid);
        match renamed? {
            Err(cause) if !matches!(cause.kind(), DirectoryNotEmpty | AlreadyExists) && !slot.exists() => {
                Err(cause).writing(&slot)
            }
            _ => Ok(None),
        }
    }

    /// Takes charge of `path`, waiting for as long as a living process has it.
    pub fn acquire(&self, path: &Path, what: &str, observer: &dyn Observer) -> Result<Lease> {
        let mut is_told = false;
        loop {
            if let Some(lease) = self.try_acquire(path)? {
                return Ok(lease);
            }
            if let Some(Holder { process, .. }) = self.holder(path).filter(|_| !is_told) {
                observer.report(Report::Note(&format!(
                    "waiting for {process}, which is working on the same {what}"
                )));
                is_told = true;
            }
            observer.check_interrupted()?;
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

fn holder_of(lease: &Path) -> Option<Holder> {
    let path = lease.join(GATE).join(HOLDER);
    // Over NFS, a read can fail just as a heartbeat replaces the file.
    Holder::load(&path).or_else(|_| Holder::load(&path)).ok()
}

fn living(lease: &Path) -> Option<Holder> {
    let (holder, path) = (holder_of(lease)?, lease.join(GATE).join(HOLDER));
    (!is_older(&path, holder.lease_duration) && !holder.process.is_gone()).then_some(holder)
}

/// Ends a lease, in one step, and then removes what it held.
pub fn revoke(lease: &Path) {
    let Some(slot) = lease.parent() else { return };
    let away = slot.with_file_name(format!("{TEMPORARY}{}", nonce()));
    // Each step may find that another process has taken it already, which does as well.
    _ = fs::rename(lease, &away);
    _ = fs::remove_dir_all(away);
    _ = fs::remove_dir(slot);
}

#[cfg(test)]
mod tests {
    use clinlab_spec::ErrorKind;

    use super::*;
    use crate::write_atomically;

    #[test]
    fn a_replaced_holder_publishes_and_removes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (leases, file) = (
            Leases { root: folder.path().into(), lease_duration: Duration::from_secs(60) },
            folder.path().join("run/file"),
        );
        let first = leases.try_acquire(&file).unwrap().unwrap();
        first.put(&file, |path| write_atomically(path, "first")).unwrap();
        assert!(leases.try_acquire(&file).unwrap().is_none());

        let mut second = None;
        let late = first.put(&file, |path| {
            revoke(&leases.all()[0].0);
            second = leases.try_acquire(&file).unwrap();
            write_atomically(path, "late")
        });
        assert_eq!(late.unwrap_err().kind(), ErrorKind::Replaced);
        assert_eq!(first.remove(&file).unwrap_err().kind(), ErrorKind::Replaced);
        assert_eq!(fs::read_to_string(&file).unwrap(), "first");

        drop(first);
        second.take().unwrap().put(&file, |path| write_atomically(path, "second")).unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "second");
        assert!(entries(&leases.folder()).is_empty());
    }
}
