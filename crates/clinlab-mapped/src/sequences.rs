//! Many sequences of ids, end to end.

use std::{fmt, ops::Index};

use bytemuck::Pod;
use clinlab_spec::Result;

use crate::{ArrayWriter, MappedVec};

/// Sequences of token ids or of labels, in memory or in a mapped file. It is read like a list of slices.
#[derive(Clone, Default)]
pub struct Sequences<T = u32> {
    ids: MappedVec<T>,
    /// The start and the end of each among the ids.
    bounds: MappedVec<[usize; 2]>,
}

impl<T: Pod> Sequences<T> {
    /// Those that a [`SequencesWriter`] wrote into these arrays.
    #[doc(hidden)]
    pub fn from_arrays([ids, bounds]: [&MappedVec<u8>; 2]) -> Self {
        Self { ids: ids.cast(), bounds: bounds.cast() }
    }

    /// The sequences that `fill` writes. They are spilled to scratch files if they are many.
    #[doc(hidden)]
    pub fn write(fill: impl FnOnce(&mut SequencesWriter<T>) -> Result<()>) -> Result<Self> {
        let (mut ids, mut bounds) = (ArrayWriter::default(), ArrayWriter::default());
        fill(&mut SequencesWriter::new([&mut ids, &mut bounds]))?;
        Ok(Self::from_arrays([&ids.finish()?, &bounds.finish()?]))
    }

    /// The number of sequences.
    pub fn len(&self) -> usize {
        self.bounds.len()
    }

    /// Whether there is no sequence.
    pub fn is_empty(&self) -> bool {
        self.bounds.is_empty()
    }

    /// Each sequence.
    pub fn iter(&self) -> SequencesIter<'_, T> {
        SequencesIter { ids: &self.ids, bounds: self.bounds.iter() }
    }

    /// The sequences with these numbers, which may repeat. No id is copied.
    #[must_use]
    #[doc(hidden)]
    pub fn select(&self, numbers: impl Iterator<Item = usize>) -> Self {
        let bounds: Vec<_> = numbers.map(|number| self.bounds[number]).collect();
        Self { ids: self.ids.clone(), bounds: bounds.into() }
    }
}

/// What [`Sequences::iter`] gives.
#[derive(Clone)]
pub struct SequencesIter<'a, T> {
    ids: &'a [T],
    bounds: std::slice::Iter<'a, [usize; 2]>,
}

impl<'a, T> Iterator for SequencesIter<'a, T> {
    type Item = &'a [T];

    fn next(&mut self) -> Option<&'a [T]> {
        self.bounds.next().map(|&[start, end]| &self.ids[start..end])
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.bounds.size_hint()
    }
}

impl<T> ExactSizeIterator for SequencesIter<'_, T> {}

impl<'a, T: Pod> IntoIterator for &'a Sequences<T> {
    type Item = &'a [T];
    type IntoIter = SequencesIter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: Pod> Index<usize> for Sequences<T> {
    type Output = [T];

    fn index(&self, number: usize) -> &[T] {
        let [start, end] = self.bounds[number];
        &self.ids[start..end]
    }
}

impl<T: Pod + PartialEq, S: AsRef<[T]>> FromIterator<S> for Sequences<T> {
    fn from_iter<I: IntoIterator<Item = S>>(sequences: I) -> Self {
        let (mut ids, mut bounds, mut start) = (Vec::new(), Vec::new(), 0);
        for sequence in sequences {
            if ids[start..] != *sequence.as_ref() {
                start = ids.len();
                ids.extend_from_slice(sequence.as_ref());
            }
            bounds.push([start, ids.len()]);
        }
        Self { ids: ids.into(), bounds: bounds.into() }
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for Sequences<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}

/// Writes [`Sequences`] into two arrays. A sequence that repeats the one before it is not written again.
pub struct SequencesWriter<'a, T = u32> {
    ids: &'a mut ArrayWriter,
    bounds: &'a mut ArrayWriter,
    last: Vec<T>,
}

impl<'a, T: Pod> SequencesWriter<'a, T> {
    /// A writer into two empty arrays.
    pub fn new([ids, bounds]: [&'a mut ArrayWriter; 2]) -> Self {
        Self { ids, bounds, last: Vec::new() }
    }

    /// Adds one sequence.
    pub fn push(&mut self, sequence: Vec<T>) -> Result<()>
    where
        T: PartialEq,
    {
        if sequence != self.last {
            self.ids.extend(&sequence)?;
            self.last = sequence;
        }
        let end = self.ids.bytes() / size_of::<T>();
        self.bounds.push([end - self.last.len(), end])
    }
}
