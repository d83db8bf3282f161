//! Which rows of a matrix are picked or summed.

/// For each output row, the input rows that are summed into it.
#[derive(Clone, Debug)]
pub struct RowMap {
    pub(crate) input_rows: usize,
    pub(crate) offsets: Vec<u32>,
    pub(crate) sources: Vec<u32>,
}

impl RowMap {
    /// Each output row is the sum of one group of the `input_rows` rows.
    ///
    /// # Panics
    /// If a row is out of range.
    pub fn summing(
        input_rows: usize,
        groups: impl IntoIterator<Item = impl IntoIterator<Item = usize>>,
    ) -> Self {
        let (mut offsets, mut sources) = (vec![0], Vec::new());
        for group in groups {
            for row in group {
                assert!(row < input_rows, "row {row} of {input_rows}");
                sources.push(row as u32);
            }
            offsets.push(sources.len() as u32);
        }
        Self { input_rows, offsets, sources }
    }

    /// Each output row is one input row, or zeros for `None`.
    pub fn picking(input_rows: usize, rows: impl IntoIterator<Item = impl Into<Option<usize>>>) -> Self {
        Self::summing(input_rows, rows.into_iter().map(Into::into))
    }

    /// The input rows that the map reads, in rising order, and the same map from those alone.
    pub fn compacted(mut self) -> (Vec<usize>, Self) {
        let mut used = self.sources.clone();
        used.sort_unstable();
        used.dedup();
        self.sources.iter_mut().for_each(|source| *source = used.partition_point(|row| row < source) as u32);
        self.input_rows = used.len();
        (used.into_iter().map(|row| row as usize).collect(), self)
    }

    pub(crate) fn output_rows(&self) -> usize {
        self.offsets.len() - 1
    }

    pub(crate) fn sources_of(&self, row: usize) -> &[u32] {
        &self.sources[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }

    /// The map that carries gradients back. Gathering by it needs no atomics, so it is repeatable.
    pub(crate) fn transposed(&self) -> Self {
        let mut offsets = vec![0u32; self.input_rows + 1];
        for &source in &self.sources {
            offsets[source as usize + 1] += 1;
        }
        for row in 0..self.input_rows {
            offsets[row + 1] += offsets[row];
        }
        let mut next = offsets.clone();
        let mut sources = vec![0; self.sources.len()];
        for row in 0..self.output_rows() {
            for &source in self.sources_of(row) {
                sources[next[source as usize] as usize] = row as u32;
                next[source as usize] += 1;
            }
        }
        Self { input_rows: self.output_rows(), offsets, sources }
    }
}
