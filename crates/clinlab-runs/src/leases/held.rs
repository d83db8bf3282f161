//! A lease that this process holds: its heartbeat, and the only way to change what it covers.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread,
    time::Duration,
};

use clinlab_spec::{AtPath, Error, ErrorKind, Result};

use super::{GATE, HOLDER, Holder, revoke};
use crate::{Meter, Observer, Report, Stored, create_private_dir, files::sync_folder_of, nonce};

const WORK: &str = "work";
const HEARTBEAT: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Heartbeat {
    meter: Mutex<Meter>,
    is_lost: AtomicBool,
}

/// Released when dropped.
pub struct Lease {
    folder: PathBuf,
    heartbeat: Arc<Heartbeat>,
    /// Dropping this sender ends the heartbeat.
    _alive: Sender<()>,
}

pub(crate) fn replaced() -> Error {
    Error::new(
        ErrorKind::Replaced,
        "this process was unresponsive for so long that another process has taken over its work",
    )
    .help("repeat the command to see the result")
}

impl Lease {
    pub(super) fn hold(folder: PathBuf, mut holder: Holder) -> Self {
        let (heartbeat, gate, (_alive, ended)) =
            (Arc::new(Heartbeat::default()), folder.join(GATE), mpsc::channel());
        let lease = Self { folder, heartbeat: heartbeat.clone(), _alive };
        thread::spawn(move || {
            while ended.recv_timeout(HEARTBEAT.min(holder.lease_duration / 5))
                == Err(RecvTimeoutError::Timeout)
            {
                holder.progress = heartbeat.meter.lock().map(|meter| meter.progress()).unwrap_or_default();
                // A beat that is lost, as on a full disk, can only get this process replaced.
                let beat = gate.join("beat");
                _ = fs::write(&beat, holder.to_json()).and_then(|()| fs::rename(&beat, gate.join(HOLDER)));
                heartbeat.is_lost.fetch_or(!gate.exists(), Ordering::Relaxed);
            }
        });
        lease
    }

    /// The folder that exists for as long as the lease holds. Nothing ever creates it again.
    pub(crate) fn gate(&self) -> PathBuf {
        self.folder.join(GATE)
    }

    /// An error if another process has taken over.
    pub fn check(&self) -> Result<()> {
        if self.gate().exists() { Ok(()) } else { Err(replaced()) }
    }

    /// A private folder that goes with the lease.
    pub fn work_folder(&self) -> Result<PathBuf> {
        let folder = self.folder.join(WORK);
        create_private_dir(&folder).map(|()| folder)
    }

    /// Lets `write` make a file or folder at a private path, and moves that to `path` if the lease still holds.
    pub fn put<T>(&self, path: &Path, write: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let (temporary, in_gate) =
            (self.folder.join(WORK).join(path.file_name().unwrap_or_default()), self.gate().join(nonce()));
        let publish = || {
            self.work_folder()?;
            let made = write(&temporary)?;
            fs::rename(&temporary, &in_gate).writing(path)?;
            if in_gate.is_dir() {
                self.remove(path)?;
            }
            path.parent().map(create_private_dir).transpose()?;
            fs::rename(&in_gate, path).and_then(|()| sync_folder_of(path)).writing(path).map(|()| made)
        };
        publish().or_else(|error| self.check().and(Err(error.moved(&temporary, path))))
    }

    /// Removes a file or folder, if there is one and the lease still holds.
    pub fn remove(&self, path: &Path) -> Result<()> {
        let away = self.gate().join(nonce());
        if path.symlink_metadata().is_err() {
            return Ok(());
        }
        let remove = || if away.is_dir() { fs::remove_dir_all(&away) } else { fs::remove_file(&away) };
        fs::rename(path, &away)
            .and_then(|()| remove())
            .writing(path)
            .or_else(|error| self.check().and(Err(error)))
    }

    /// Stands before `observer`, to show the work's progress to other processes, and to stop it if one takes over.
    pub fn watch<'a>(&self, observer: &'a dyn Observer) -> impl Observer + use<'a> {
        LeaseObserver { observer, heartbeat: self.heartbeat.clone() }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        revoke(&self.folder);
    }
}

struct LeaseObserver<'a> {
    observer: &'a dyn Observer,
    heartbeat: Arc<Heartbeat>,
}

impl Observer for LeaseObserver<'_> {
    fn report(&self, report: Report) {
        if let Ok(mut meter) = self.heartbeat.meter.lock() {
            meter.observe(report);
        }
        self.observer.report(report);
    }

    fn stop_requested(&self) -> bool {
        self.heartbeat.is_lost.load(Ordering::Relaxed) || self.observer.stop_requested()
    }
}
