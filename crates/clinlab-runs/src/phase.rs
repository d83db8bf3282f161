//! Long work that shows its progress and stops when it is asked to.

use std::sync::atomic::{AtomicU64, Ordering};

use clinlab_spec::Result;
use rayon::prelude::*;

use crate::{Observer, Report};

/// The most progress reports in one phase, since a worker sends each through a pipe.
const MOST_REPORTS: u64 = 1000;

/// A stretch of work with a known size. Dropping the phase ends its progress bar.
pub struct Phase<'a> {
    observer: &'a dyn Observer,
    done: AtomicU64,
    units_per_report: u64,
}

impl<'a> Phase<'a> {
    /// Reports that `work` begins, on a `total` number of the plural `unit`.
    pub fn begin(observer: &'a dyn Observer, work: &str, unit: &str, total: usize) -> Self {
        let total = total as u64;
        observer.report(Report::Began { work, unit, done: 0, total });
        Self { observer, done: AtomicU64::new(0), units_per_report: total.div_ceil(MOST_REPORTS).max(1) }
    }

    /// Counts finished units, from any thread. Fails if a stop was requested.
    pub fn advance(&self, count: usize) -> Result<()> {
        let before = self.done.fetch_add(count as u64, Ordering::Relaxed);
        let reports = (before + count as u64) / self.units_per_report - before / self.units_per_report;
        if reports > 0 {
            self.observer.report(Report::Advanced(reports * self.units_per_report));
        }
        self.observer.check_interrupted()
    }
}

impl Drop for Phase<'_> {
    fn drop(&mut self) {
        self.observer.report(Report::Ended);
    }
}

/// Maps `items` in parallel, as one [`Phase`]. The results keep their order.
pub fn map_with_progress<'a, T: Sync, U: Send>(
    items: &'a [T],
    work: &str,
    unit: &str,
    observer: &dyn Observer,
    map: impl Fn(&'a T) -> U + Sync,
) -> Result<Vec<U>> {
    let phase = Phase::begin(observer, work, unit, items.len());
    items
        .par_iter()
        .map(|item| {
            let mapped = map(item);
            phase.advance(1)?;
            Ok(mapped)
        })
        .collect()
}

/// Like [`map_with_progress`], but hands each result to `consume` in order, and holds those of only a few megabytes of
/// items. `bytes` gives the size of an item.
pub fn map_in_blocks<'a, T: Sync, U: Send>(
    mut items: &'a [T],
    bytes: impl Fn(&T) -> usize,
    phase: Phase,
    map: impl Fn(&'a T) -> U + Sync,
    mut consume: impl FnMut(U) -> Result<()>,
) -> Result<()> {
    const BYTES_FOR_EACH_THREAD: usize = 2 << 20;
    const BYTES_FOR_EACH_RESULT: usize = 256;
    let threads = rayon::current_num_threads();
    while !items.is_empty() {
        let mut total = 0;
        let has_room = |item: &&T| {
            total += bytes(item) + BYTES_FOR_EACH_RESULT;
            total <= threads * BYTES_FOR_EACH_THREAD
        };
        let block;
        (block, items) =
            items.split_at(items.iter().take_while(has_room).count().max(threads).min(items.len()));
        let mapped = block.par_iter().map(|item| {
            let mapped = map(item);
            phase.advance(1).map(|()| mapped)
        });
        mapped.collect::<Result<Vec<U>>>()?.into_iter().try_for_each(&mut consume)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use clinlab_spec::ErrorKind;

    use super::*;

    struct StopsAt {
        limit: u64,
        done: AtomicU64,
    }

    impl Observer for StopsAt {
        fn report(&self, report: Report) {
            if let Report::Advanced(count) = report {
                self.done.fetch_add(count, Ordering::Relaxed);
            }
        }

        fn stop_requested(&self) -> bool {
            self.done.load(Ordering::Relaxed) >= self.limit
        }
    }

    #[test]
    fn a_map_counts_its_items_and_ends_early_on_request() {
        let items: Vec<u32> = (0..50_000).collect();
        let patient = StopsAt { limit: u64::MAX, done: 0.into() };
        assert_eq!(map_with_progress(&items, "copying", "items", &patient, |&item| item).unwrap(), items);
        assert_eq!(patient.done.into_inner(), 50_000);

        let impatient = StopsAt { limit: 100, done: 0.into() };
        let error = map_with_progress(&items, "copying", "items", &impatient, |&item| item).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Interrupted);
        assert!(impatient.done.into_inner() < 50_000);
    }
}
