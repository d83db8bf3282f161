//! Keeps the texts of a large corpus out of memory while it is read.

use clinlab_mapped::{MOST_BYTES_IN_MEMORY, Text};
use clinlab_spec::Result;

use crate::Example;

/// A growing list of examples, whose texts move to scratch files as they add up.
#[derive(Default)]
pub struct SpillingExamples {
    examples: Vec<Example>,
    spiller: Spiller,
}

impl SpillingExamples {
    /// Adds one example.
    pub fn push(&mut self, example: Example) -> Result<()> {
        self.examples.push(example);
        self.spiller.catch_up(&mut self.examples)
    }

    /// All that were added.
    pub fn finish(self) -> Vec<Example> {
        self.examples
    }
}

/// Follows work that goes through a list of examples from its start.
#[derive(Default)]
pub(crate) struct Spiller {
    spilled: usize,
    counted: usize,
    bytes: usize,
}

impl Spiller {
    /// Spills the texts that are new among the `finished` examples, once they are large enough.
    pub fn catch_up(&mut self, finished: &mut [Example]) -> Result<()> {
        let new = finished[self.counted..].iter_mut().flat_map(Example::texts_mut);
        self.bytes += new.map(|text| text.owned_bytes()).sum::<usize>();
        self.counted = finished.len();
        if self.bytes > MOST_BYTES_IN_MEMORY {
            Text::spill(finished[self.spilled..].iter_mut().flat_map(Example::texts_mut))?;
            (self.spilled, self.bytes) = (finished.len(), 0);
        }
        Ok(())
    }
}
