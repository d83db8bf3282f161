//! A score for each example and label, which need not fit in memory.

use std::{
    fmt,
    ops::{Deref, Range},
    os::unix::fs::FileExt,
    sync::{Arc, OnceLock},
};

use clinlab_mapped::{MOST_BYTES_IN_MEMORY, MappedVec, ScratchFile};
use clinlab_spec::{AtPath, Result};
use rayon::prelude::*;

/// A block of rows holds about this many scores. It is fixed, so that no sum depends on the number of threads.
const BLOCK_SCORES: usize = 1 << 19;
/// The most partial results that [`ScoreMatrix::fold_blocks`] holds at once, since each may be large.
const MOST_FOLDS: usize = 8;
const IS_READABLE: &str = "a scratch file that was written can be read";

type FillRow = dyn Fn(usize, &mut [f64]) + Send + Sync;

enum Source {
    Memory(Vec<f64>),
    Spilled(ScratchFile),
    /// Each row is computed when it is read.
    Derived(Box<FillRow>),
}

/// `[examples, labels]`, row by row. A large matrix lies in a scratch file, or is computed as it is read.
///
/// [`ScoreMatrix::map_rows`] reads a matrix of any size in bounded memory. Using the matrix as a slice makes all of it
/// addressable at once.
#[derive(Clone)]
pub struct ScoreMatrix {
    rows: usize,
    width: usize,
    source: Arc<Source>,
    /// All the scores, once a matrix that is not in memory has been used as a slice.
    whole: Arc<OnceLock<MappedVec<f64>>>,
}

fn fits_in_memory(rows: usize, width: usize) -> bool {
    rows * width * size_of::<f64>() <= MOST_BYTES_IN_MEMORY
}

fn blocks(rows: usize, width: usize) -> Vec<Range<usize>> {
    let size = BLOCK_SCORES.div_ceil(width.max(1));
    (0..rows).step_by(size).map(|start| start..rows.min(start + size)).collect()
}

impl ScoreMatrix {
    fn of(rows: usize, width: usize, source: Source) -> Self {
        Self { rows, width, source: Arc::new(source), whole: Arc::default() }
    }

    /// The matrix whose rows of this `width` are `scores`.
    #[doc(hidden)]
    pub fn in_memory(width: usize, scores: Vec<f64>) -> Self {
        Self::of(scores.len() / width.max(1), width, Source::Memory(scores))
    }

    /// The matrix whose rows `fill` writes, once each and in parallel.
    #[doc(hidden)]
    pub fn compute(
        rows: usize,
        width: usize,
        fill: impl Fn(usize, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Self> {
        let mut writer = ScoreWriter::new(rows, width)?;
        for block in blocks(rows, width) {
            let mut scores = vec![0.0; block.len() * width];
            scores
                .par_chunks_mut(width)
                .zip(block.clone())
                .try_for_each(|(scores, row)| fill(row, scores))?;
            writer.set_rows(block.start, &scores)?;
        }
        Ok(writer.finish())
    }

    /// The matrix whose rows `fill` writes. A large one is never stored, so `fill` should be cheap.
    #[doc(hidden)]
    pub fn derived(
        rows: usize,
        width: usize,
        fill: impl Fn(usize, &mut [f64]) + Send + Sync + 'static,
    ) -> Self {
        let lazy = Self::of(rows, width, Source::Derived(Box::new(fill)));
        if fits_in_memory(rows, width) {
            Self::of(rows, width, Source::Memory(lazy.copy_of(0..rows)))
        } else {
            lazy
        }
    }

    /// The numbers of examples and of labels.
    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.width]
    }

    /// Calls `visit` with the scores of these `rows`, which are copied into `buffer` unless they are in memory.
    fn read<T>(&self, rows: Range<usize>, buffer: &mut Vec<f64>, visit: impl FnOnce(&[f64]) -> T) -> T {
        let (start, count) = (rows.start * self.width, rows.len() * self.width);
        match &*self.source {
            Source::Memory(scores) => return visit(&scores[start..][..count]),
            Source::Spilled(ScratchFile { file, .. }) => {
                buffer.resize(count, 0.0);
                let offset = (start * size_of::<f64>()) as u64;
                file.read_exact_at(bytemuck::cast_slice_mut(buffer), offset).expect(IS_READABLE);
            }
            Source::Derived(fill) => {
                buffer.resize(count, 0.0);
                buffer.chunks_mut(self.width).zip(rows).for_each(|(scores, row)| fill(row, scores));
            }
        }
        visit(buffer)
    }

    fn copy_of(&self, rows: Range<usize>) -> Vec<f64> {
        let mut buffer = Vec::new();
        match &*self.source {
            Source::Memory(_) => return self.read(rows, &mut buffer, <[f64]>::to_vec),
            _ => self.read(rows, &mut buffer, |_| ()),
        }
        buffer
    }

    /// The scores of one example.
    pub fn row(&self, example: usize) -> Vec<f64> {
        self.copy_of(example..example + 1)
    }

    /// What `map` makes of each example's number and scores. The examples are read in parallel.
    pub fn map_rows<T: Send>(&self, map: impl Fn(usize, &[f64]) -> T + Sync) -> Vec<T> {
        let each = self.map_blocks(|first, block| {
            block
                .chunks(self.width)
                .zip(first..)
                .map(|(scores, example)| map(example, scores))
                .collect::<Vec<T>>()
        });
        each.into_iter().flatten().collect()
    }

    /// Like [`ScoreMatrix::map_rows`], but hands each result to `consume` in order, and holds only a few blocks' at a time.
    pub(crate) fn for_each_row<T: Send>(
        &self,
        map: impl Fn(&[f64]) -> T + Sync,
        mut consume: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut buffers = vec![Vec::new(); rayon::current_num_threads().min(MOST_FOLDS)];
        for blocks in blocks(self.rows, self.width).chunks(buffers.len()) {
            let one = |(rows, buffer): (&Range<usize>, &mut Vec<f64>)| {
                self.read(rows.clone(), buffer, |block| {
                    block.chunks(self.width).map(&map).collect::<Vec<T>>()
                })
            };
            let mapped: Vec<_> = blocks.par_iter().zip(&mut buffers).map(one).collect();
            mapped.into_iter().flatten().try_for_each(&mut consume)?;
        }
        Ok(())
    }

    /// What `map` makes of each block of rows, given the number of its first.
    pub(crate) fn map_blocks<T: Send>(&self, map: impl Fn(usize, &[f64]) -> T + Sync) -> Vec<T> {
        let one = |buffer: &mut Vec<f64>, rows: Range<usize>| {
            self.read(rows.clone(), buffer, |block| map(rows.start, block))
        };
        blocks(self.rows, self.width).into_par_iter().map_init(Vec::new, one).collect()
    }

    /// Adds each block of rows to one of a few copies of `start`, which `merge` then combines. How the blocks are shared
    /// out depends on the threads, so `add` must not round.
    pub(crate) fn fold_blocks<T: Copy + Send + Sync>(
        &self,
        start: Vec<T>,
        add: impl Fn(&mut [T], &[f64]) + Sync,
        merge: impl Fn(T, T) -> T,
    ) -> Vec<T> {
        let blocks = blocks(self.rows, self.width);
        let share = blocks.len().div_ceil(rayon::current_num_threads().min(MOST_FOLDS)).max(1);
        let fold = |blocks: &[Range<usize>]| {
            let (mut sums, mut buffer) = (start.clone(), Vec::new());
            for rows in blocks {
                self.read(rows.clone(), &mut buffer, |block| add(&mut sums, block));
            }
            sums
        };
        let merged =
            blocks.par_chunks(share).map(fold).collect::<Vec<_>>().into_iter().reduce(|mut sums, more| {
                sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = merge(*sum, more));
                sums
            });
        merged.unwrap_or(start)
    }

    /// The number of the first example with a score that fails `test`.
    #[doc(hidden)]
    pub fn first_row_failing(&self, test: impl Fn(f64) -> bool + Sync) -> Option<usize> {
        let passes = self.map_rows(|_, scores| scores.iter().fold(true, |all, &score| all & test(score)));
        passes.into_iter().position(|passes| !passes)
    }
}

impl Default for ScoreMatrix {
    fn default() -> Self {
        Self::in_memory(0, Vec::new())
    }
}

impl Deref for ScoreMatrix {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        match &*self.source {
            Source::Memory(scores) => scores,
            Source::Spilled(it) => {
                self.whole.get_or_init(|| MappedVec::map(&it.file).expect(IS_READABLE).cast())
            }
            Source::Derived(_) => self.whole.get_or_init(|| self.copy_of(0..self.rows).into()),
        }
    }
}

impl<'a> IntoIterator for &'a ScoreMatrix {
    type Item = &'a f64;
    type IntoIter = std::slice::Iter<'a, f64>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl fmt::Debug for ScoreMatrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ScoreMatrix{:?}", self.shape())
    }
}

/// Fills a [`ScoreMatrix`], in any order of its rows.
pub struct ScoreWriter {
    rows: usize,
    width: usize,
    memory: Vec<f64>,
    scratch: Option<ScratchFile>,
}

impl ScoreWriter {
    /// A matrix of zeros.
    pub fn new(rows: usize, width: usize) -> Result<Self> {
        if fits_in_memory(rows, width) {
            return Ok(Self { rows, width, memory: vec![0.0; rows * width], scratch: None });
        }
        let scratch = ScratchFile::new()?;
        scratch.file.set_len((rows * width * size_of::<f64>()) as u64).writing(&scratch.folder)?;
        Ok(Self { rows, width, memory: Vec::new(), scratch: Some(scratch) })
    }

    /// Sets the row `first`, and those after it that `scores` also holds.
    pub fn set_rows(&mut self, first: usize, scores: &[f64]) -> Result<()> {
        let start = first * self.width;
        let Some(ScratchFile { file, folder }) = &self.scratch else {
            self.memory[start..][..scores.len()].copy_from_slice(scores);
            return Ok(());
        };
        file.write_all_at(bytemuck::cast_slice(scores), (start * size_of::<f64>()) as u64).writing(folder)
    }

    /// The matrix.
    pub fn finish(self) -> ScoreMatrix {
        ScoreMatrix::of(
            self.rows,
            self.width,
            self.scratch.map_or(Source::Memory(self.memory), Source::Spilled),
        )
    }
}
