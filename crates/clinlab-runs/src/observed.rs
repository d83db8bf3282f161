//! A reader or writer of a large file, whose progress an observer sees.

use std::{
    io::{self, Read, Write},
    sync::Arc,
};

use crate::{Observer, Report};

const MIB: u64 = 1 << 20;
/// A smaller file takes too little time to be worth showing.
const SMALLEST_SHOWN: u64 = 64 * MIB;

/// An observer that other threads can keep.
pub type SharedObserver = Arc<dyn Observer + Send>;

pub(crate) struct Observed<F> {
    file: F,
    observer: Option<SharedObserver>,
    bytes: u64,
}

impl<F> Observed<F> {
    /// Does `read`, which reads a file of `size` bytes, as a stretch of work named `work`.
    pub fn reading<T>(
        file: F,
        size: u64,
        work: &str,
        observer: Option<&SharedObserver>,
        read: impl FnOnce(Self) -> T,
    ) -> T {
        let Some(observer) = observer.filter(|_| size >= SMALLEST_SHOWN) else {
            return read(Self { file, observer: None, bytes: 0 });
        };
        observer.report(Report::Began { work, unit: "MiB", done: 0, total: size / MIB });
        let result = read(Self { file, observer: Some(observer.clone()), bytes: 0 });
        observer.report(Report::Ended);
        result
    }

    /// A writer of a cache entry, whose size is not known beforehand.
    pub fn writing(file: F, observer: Option<&SharedObserver>) -> Self {
        Self { file, observer: observer.cloned(), bytes: 0 }
    }
}

impl<F: Read> Read for Observed<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (before, length) = (self.bytes / MIB, self.file.read(buffer)?);
        self.bytes += length as u64;
        if let Some(observer) = &self.observer {
            observer.report(Report::Advanced(self.bytes / MIB - before));
        }
        Ok(length)
    }
}

impl<F: Write> Write for Observed<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const NOTE_EVERY: u64 = 512 * MIB;
        let (before, length) = (self.bytes / NOTE_EVERY, self.file.write(bytes)?);
        self.bytes += length as u64;
        if let Some(observer) = &self.observer {
            // Asking also shows that slow storage is at work, and the worker is not hung.
            observer.check_interrupted().map_err(io::Error::other)?;
            if self.bytes / NOTE_EVERY > before {
                observer.report(Report::Note(&format!("writing to the cache: {} MiB", self.bytes / MIB)));
            }
        }
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
