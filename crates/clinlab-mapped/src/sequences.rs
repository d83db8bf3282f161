//! Many sequences of token ids, end to end.

use std::ops::Index;

use clinlab_spec::Result;

use crate::{ArrayWriter, MappedVec};

/// Sequences of token ids, in memory or in a mapped file.
#[derive(Clone, Default)]
pub struct Sequences {
    ids: MappedVec<u32>,
    /// The start and the end of each among the ids.
    bounds: MappedVec<[usize; 2]>,
}

impl Sequences {
    /// Those that [`SequencesWriter`] wrote into these arrays.
    pub fn from_arrays([ids, bounds]: [&MappedVec<u8>; 2]) -> Self {
        Self { ids: ids.cast(), bounds: bounds.cast() }
    }

    /// The sequences that `fill` writes. They are spilled to scratch files if they are many.
    pub fn write(fill: impl FnOnce(&mut SequencesWriter) -> Result<()>) -> Result<Self> {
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
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u32]> + Clone {
        self.bounds.iter().map(|&[start, end]| &self.ids[start..end])
    }

    /// The sequences with these numbers, which may repeat. No id is copied.
    #[must_use]
    pub fn select(&self, numbers: impl Iterator<Item = usize>) -> Self {
        let bounds: Vec<_> = numbers.map(|number| self.bounds[number]).collect();
        Self { ids: self.ids.clone(), bounds: bounds.into() }
    }
}

impl Index<usize> for Sequences {
    type Output = [u32];

    fn index(&self, number: usize) -> &[u32] {
        let [start, end] = self.bounds[number];
        &self.ids[start..end]
    }
}

impl<S: AsRef<[u32]>> FromIterator<S> for Sequences {
    fn from_iter<I: IntoIterator<Item = S>>(sequences: I) -> Self {
        let (mut ids, mut bounds) = (Vec::new(), Vec::new());
        for sequence in sequences {
            bounds.push([ids.len(), ids.len() + sequence.as_ref().len()]);
            ids.extend_from_slice(sequence.as_ref());
        }
        Self { ids: ids.into(), bounds: bounds.into() }
    }
}

/// Writes [`Sequences`] into two arrays.
pub struct SequencesWriter<'a> {
    ids: &'a mut ArrayWriter,
    bounds: &'a mut ArrayWriter,
}

impl<'a> SequencesWriter<'a> {
    /// A writer into two empty arrays.
    pub fn new([ids, bounds]: [&'a mut ArrayWriter; 2]) -> Self {
        Self { ids, bounds }
    }

    /// Adds one sequence.
    pub fn push(&mut self, sequence: &[u32]) -> Result<()> {
        let start = self.ids.bytes() / size_of::<u32>();
        self.ids.extend(sequence)?;
        self.bounds.push([start, start + sequence.len()])
    }
}
