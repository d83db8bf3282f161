//! The sizes of a batch of random examples, on which a training step is timed.

/// The size of one batch.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// The number of notes.
    pub batch: usize,
    /// The length of the longest.
    pub tokens: usize,
    /// Whether the others are shorter.
    pub is_ragged: bool,
    /// The number of labels, unless it is a generator's.
    pub labels: usize,
    /// The number of tokens that it has vectors for.
    pub vocabulary: usize,
}

impl Workload {
    /// The length of each note. Ragged ones fall evenly from the longest towards half of that.
    pub fn lengths(self) -> Vec<usize> {
        let shortening =
            |note: usize| if self.is_ragged { note * (self.tokens - 1) / (2 * self.batch) } else { 0 };
        (0..self.batch).map(|note| self.tokens - shortening(note)).collect()
    }
}
