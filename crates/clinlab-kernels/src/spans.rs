//! Where each sequence lies in a packed matrix.

use std::{ops::Range, sync::Arc};

use burn::tensor::Device;

use crate::{Matrix, RowMap, matrix};

/// The row ranges of consecutive, non-empty sequences.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spans {
    offsets: Arc<[usize]>,
}

impl Spans {
    /// Lays sequences of these lengths end to end.
    ///
    /// # Panics
    /// If a length is zero.
    pub fn new(lengths: impl IntoIterator<Item = usize>) -> Self {
        let mut offsets = vec![0];
        for length in lengths {
            assert!(length > 0, "a sequence needs at least one position");
            offsets.push(offsets[offsets.len() - 1] + length);
        }
        Self { offsets: offsets.into() }
    }

    /// The number of sequences.
    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The number of rows in all sequences together.
    pub fn rows(&self) -> usize {
        self.offsets[self.count()]
    }

    /// The length of the longest sequence.
    pub fn longest(&self) -> usize {
        self.iter().map(|span| span.len()).max().unwrap_or(0)
    }

    /// The rows of each sequence.
    pub fn iter(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        self.offsets.windows(2).map(|pair| pair[0]..pair[1])
    }

    /// Picks the first row of each sequence.
    pub fn first_rows(&self) -> RowMap {
        RowMap::picking(self.rows(), self.iter().map(|span| span.start))
    }

    /// Maps packed rows to `count * longest` rows, with zeros after each sequence.
    #[doc(hidden)]
    pub fn padding(&self) -> RowMap {
        RowMap::picking(self.rows(), self.padded_rows())
    }

    /// Undoes [`Spans::padding`].
    #[doc(hidden)]
    pub fn unpadding(&self) -> RowMap {
        let longest = self.longest();
        let rows = self.iter().enumerate().flat_map(|(index, span)| (index * longest..).take(span.len()));
        RowMap::picking(self.count() * longest, rows)
    }

    /// `[count, longest]`: zero at a real position and minus infinity at padding.
    #[doc(hidden)]
    pub fn padding_penalty(&self, device: &Device) -> Matrix {
        let penalties = self.padded_rows().map(|row| row.map_or(f32::NEG_INFINITY, |_| 0.0));
        matrix(penalties.collect(), [self.count(), self.longest()], device)
    }

    fn padded_rows(&self) -> impl Iterator<Item = Option<usize>> + '_ {
        let longest = self.longest();
        self.iter().flat_map(move |span| {
            (span.start..span.start + longest).map(move |row| (row < span.end).then_some(row))
        })
    }
}
