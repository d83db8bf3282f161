//! A flag that is set for the length of a scope.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Clears its flag when it is dropped.
pub struct RaisedFlag<'a>(&'a AtomicBool);

impl<'a> RaisedFlag<'a> {
    pub fn raise(flag: &'a AtomicBool) -> Self {
        flag.store(true, Relaxed);
        Self(flag)
    }
}

impl Drop for RaisedFlag<'_> {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}
