//! The ranks of one worker, and their collective operations.
//!
//! Every rank must make the same calls in the same order. A rank that cannot, because it has failed or was told to stop,
//! calls [`ProcessGroup::end_task`] instead. The others' next call then fails, so none waits for ever.

use std::{
    ops::Range,
    sync::{
        Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use bytemuck::{cast_slice, cast_slice_mut};
use clinlab_spec::{Error, Result};
use serde::{Serialize, de::DeserializeOwned};

use crate::{flag::RaisedFlag, mpi::Mpi};

/// How many values one exchange sums. Its buffers then stay in the processor's cache.
const SUMMED_AT_ONCE: usize = 1 << 20;
const IS_OPEN: &str = "no call follows `finalize`";

static GROUP: OnceLock<ProcessGroup> = OnceLock::new();

struct Connection {
    /// Nothing once it has been finalized.
    mpi: Option<Mpi>,
    /// Why the present task has ended, if a rank has ended it.
    ending: Option<Error>,
}

/// This process's place among the ranks.
pub struct ProcessGroup {
    connection: Mutex<Connection>,
    rank: usize,
    size: usize,
    version: String,
    /// Whether all ranks are in the same work, and so share its batches.
    is_together: AtomicBool,
}

/// Consecutive ranges of these `lengths`.
fn end_to_end(lengths: impl IntoIterator<Item = usize>) -> Vec<Range<usize>> {
    let next = |end: &mut usize, length| {
        *end += length;
        Some(*end - length..*end)
    };
    lengths.into_iter().scan(0, next).collect()
}

impl ProcessGroup {
    /// Joins the `size` ranks that the launcher has started. A process calls it once.
    pub fn join(size: usize) -> Result<&'static Self> {
        let mpi = Mpi::initialise()?;
        if mpi.size != size {
            return Err(Error::input(format!(
                "{size} ranks were started, and {} sees {}, so it does not belong to the launcher",
                mpi.version, mpi.size
            ))
            .help("name the launcher's own library in `CLINLAB_MPI_LIBRARY`, or the library's launcher in `CLINLAB_MPIEXEC`"));
        }
        let (rank, version) = (mpi.rank, mpi.version.clone());
        let connection = Mutex::new(Connection { mpi: Some(mpi), ending: None });
        Ok(GROUP.get_or_init(|| Self { connection, rank, size, version, is_together: false.into() }))
    }

    /// The group, while its ranks are in [`ProcessGroup::together`].
    pub fn current() -> Option<&'static Self> {
        GROUP.get().filter(|group| group.is_together.load(Relaxed))
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The name and the version of MPI.
    pub fn mpi_version(&self) -> &str {
        &self.version
    }

    /// This process's number among the ranks of its machine. It is a collective operation.
    pub fn local_rank(&self) -> Result<usize> {
        let hosts = self.all_gather(&gethostname::gethostname())?;
        Ok(hosts[..self.rank].iter().filter(|&host| *host == hosts[self.rank]).count())
    }

    /// The `error` of one rank, as the others report it.
    pub fn error_of_rank(rank: usize, error: &Error) -> Error {
        Error::new(error.kind(), format!("rank {rank}: {}", error.message())).help(error.remedy())
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does `work`, which every other rank does too. Training and scoring within it are shared out.
    pub fn together<T>(&self, work: impl FnOnce() -> T) -> T {
        // A GPU's failure unwinds through here, and the process lives on.
        let _together = RaisedFlag::raise(&self.is_together);
        work()
    }

    /// Each rank's value, or the reason why one of them has ended the task.
    fn exchange<T: Serialize + DeserializeOwned>(&self, own: Result<&T, &Error>) -> Result<Vec<T>> {
        let Connection { mpi, ending } = &mut *self.connection();
        if let Some(error) = ending {
            return Err(error.clone());
        }
        let (mpi, own) =
            (mpi.as_mut().expect(IS_OPEN), rmp_serde::to_vec_named(&own).map_err(Error::failure)?);
        let mut lengths = vec![0usize; self.size];
        let parts = end_to_end(vec![size_of::<usize>(); self.size]);
        mpi.all_gather(&own.len().to_ne_bytes(), cast_slice_mut(&mut lengths), &parts);
        let total: usize = lengths.iter().sum();
        if total > Mpi::MOST_BYTES {
            let error =
                Error::failure("the ranks' batches give over 2 GiB of results, the limit for one exchange");
            return Err(ending.insert(error.help("lower `train.batch_size`, or `--ranks`")).clone());
        }
        let (mut all, parts) = (vec![0; total], end_to_end(lengths));
        mpi.all_gather(&own, &mut all, &parts);
        let read = |(rank, part): (usize, Range<usize>)| {
            let out_of_step = |_| {
                Error::failure("the ranks are out of sync")
                    .help("check that all nodes run the same build of clinlab")
            };
            let value: Result<T> = rmp_serde::from_slice(&all[part]).map_err(out_of_step)?;
            value.map_err(|error| Self::error_of_rank(rank, &error))
        };
        let values: Result<Vec<T>> = parts.into_iter().enumerate().map(read).collect();
        values.inspect_err(|error| *ending = Some(error.clone()))
    }

    /// Every rank's value, in the order of the ranks.
    pub fn all_gather<T: Serialize + DeserializeOwned>(&self, own: &T) -> Result<Vec<T>> {
        self.exchange(Ok(own))
    }

    /// The value of rank 0. The other ranks pass none.
    pub fn broadcast<T: Serialize + DeserializeOwned>(&self, value: Option<T>) -> Result<Option<T>> {
        Ok(self.all_gather(&value)?.swap_remove(0))
    }

    /// Ends the present task on every rank, and makes the group ready for the next. `error` is why this rank leaves early.
    pub fn end_task(&self, error: Option<&Error>) {
        _ = self.exchange::<()>(Err(error.unwrap_or(&Error::interrupted())));
        self.connection().ending = None;
    }

    /// Adds the `terms` of the ranks that `has_terms` marks to `sum`, one rank after another, so that it is rounded as on one
    /// process. Each rank adds up one slice. Without a `sum`, the first terms begin it.
    ///
    /// It must follow an [`all_gather`](Self::all_gather) with nothing between that could fail, as it hears of no ending.
    pub fn add_in_order(
        &self,
        sum: Option<Vec<f32>>,
        terms: &[f32],
        has_terms: &[bool],
        length: usize,
    ) -> Vec<f32> {
        let Connection { mpi, .. } = &mut *self.connection();
        let (mpi, has_sum) = (mpi.as_mut().expect(IS_OPEN), sum.is_some());
        let (mut sum, mut received, mut own_sum) =
            (sum.unwrap_or_else(|| vec![0.0; length]), Vec::<f32>::new(), Vec::new());
        for (start, sum) in (0..).step_by(SUMMED_AT_ONCE).zip(sum.chunks_mut(SUMMED_AT_ONCE)) {
            let slice = |rank: usize| rank * sum.len() / self.size..(rank + 1) * sum.len() / self.size;
            let own = slice(self.rank);
            let slices = end_to_end((0..self.size).map(|rank| slice(rank).len() * size_of::<f32>()));
            let (sent, sent_parts) = match has_terms[self.rank] {
                true => (&terms[start..][..sum.len()], slices.clone()),
                false => (terms, vec![0..0; self.size]),
            };
            let parts =
                end_to_end(has_terms.iter().map(|&has| usize::from(has) * own.len() * size_of::<f32>()));
            received.resize(parts[self.size - 1].end / size_of::<f32>(), 0.0);
            mpi.all_to_all((cast_slice(sent), &sent_parts), (cast_slice_mut(&mut received), &parts));

            let mut each =
                has_sum.then(|| &sum[own.clone()]).into_iter().chain(received.chunks(own.len().max(1)));
            each.next().unwrap_or_default().clone_into(&mut own_sum);
            each.for_each(|terms| own_sum.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term));
            mpi.all_gather(cast_slice(&own_sum), cast_slice_mut(sum), &slices);
        }
        sum
    }

    /// Leaves MPI. Every rank calls it last, or else the launcher takes the rank's exit for a failure.
    pub fn finalize(&self) {
        if let Some(mpi) = self.connection().mpi.take() {
            mpi.finalize();
        }
    }
}

/// Calls `consume` with each of `batches` and what `compute` makes of it, in order. Where ranks work together, each batch is
/// computed by one of them.
pub fn share_out<B, T: Serialize + DeserializeOwned>(
    batches: &[B],
    mut compute: impl FnMut(&B) -> Result<T>,
    mut consume: impl FnMut(&B, T) -> Result<()>,
) -> Result<()> {
    let Some(group) = ProcessGroup::current() else {
        return batches.iter().try_for_each(|batch| consume(batch, compute(batch)?));
    };
    for round in batches.chunks(group.size) {
        let results = group.all_gather(&round.get(group.rank).map(&mut compute).transpose()?)?;
        round
            .iter()
            .zip(results.into_iter().flatten())
            .try_for_each(|(batch, result)| consume(batch, result))?;
    }
    Ok(())
}
