//! How long this process may take to stop once it has been asked to.
//!
//! Work stops by itself between steps, when its observer says so. A library call or a very slow step cannot, so a
//! process exits without it after a grace period. That loses only the work since the last checkpoint, because every
//! file is renamed into place whole.

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

/// The time that work with nothing to save gets.
const GRACE: Duration = Duration::from_secs(2);
/// The time that a training step gets after SIGTERM. Slurm sends SIGKILL after 30 s, and the checkpoint needs the rest.
const STEP_GRACE: Duration = Duration::from_secs(8);
const TICK: Duration = Duration::from_millis(100);

static SAVING: AtomicUsize = AtomicUsize::new(0);
static IS_RESUMABLE: AtomicBool = AtomicBool::new(false);
static IS_URGENT: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// While one of these exists, the process is saving work, or waiting for workers that may be, and is not ended.
#[must_use]
pub struct Saving(());

impl Saving {
    /// Protects what follows, until the value is dropped.
    pub fn begin() -> Self {
        SAVING.fetch_add(1, Relaxed);
        Self(())
    }

    /// Whether any thread is saving.
    pub fn is_under_way() -> bool {
        SAVING.load(Relaxed) > 0
    }
}

impl Drop for Saving {
    fn drop(&mut self) {
        SAVING.fetch_sub(1, Relaxed);
    }
}

/// Says whether the present work saves a checkpoint when it is asked to stop.
pub fn set_resumable(is_resumable: bool) {
    IS_RESUMABLE.store(is_resumable, Relaxed);
}

/// Limits the wait for a training step, as SIGTERM does. Otherwise a step may take as long as it needs.
pub fn set_urgent() {
    IS_URGENT.store(true, Relaxed);
}

/// The flag that [`set_urgent`] sets, for a signal handler.
pub fn urgency() -> Arc<AtomicBool> {
    IS_URGENT.clone()
}

/// Whether [`set_urgent`] was called.
pub fn is_urgent() -> bool {
    IS_URGENT.load(Relaxed)
}

/// Returns once `is_requested` has been true for the whole grace period. The caller then ends the process.
pub fn wait_until_overdue(is_requested: impl Fn() -> bool) {
    let (mut waited, mut was_resumable) = (Duration::ZERO, false);
    loop {
        thread::sleep(TICK);
        let is_resumable = IS_RESUMABLE.load(Relaxed);
        let is_patient = is_resumable && !is_urgent();
        // Training that has just ended gets a moment to record that.
        if !is_requested() || Saving::is_under_way() || is_patient || (was_resumable && !is_resumable) {
            waited = Duration::ZERO;
        } else {
            waited += TICK;
        }
        if waited >= if is_resumable { STEP_GRACE } else { GRACE } {
            return;
        }
        was_resumable = is_resumable;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grace_period_does_not_end_while_a_checkpoint_is_saved() {
        let saving = Saving::begin();
        let waiter = thread::spawn(|| wait_until_overdue(|| true));
        thread::sleep(GRACE + 10 * TICK);
        assert!(!waiter.is_finished());
        drop(saving);
        waiter.join().unwrap();
    }
}
