//! Applies a cleaning to examples.

use clinlab_spec::Result;
use clinlab_text::lost_numbers;
use rayon::prelude::*;

use crate::{Cleaning, Example, cleaning::Uncleaned, spill::Spiller};

/// How many notes are cleaned before their texts may be spilled.
const BLOCK: usize = 1024;

impl Cleaning {
    /// Cleans each example's text.
    pub fn apply(self, examples: &mut [Example]) -> Result<()> {
        if self == Self::None {
            return Ok(());
        }
        let mut spiller = Spiller::default();
        for start in (0..examples.len()).step_by(BLOCK) {
            let end = examples.len().min(start + BLOCK);
            examples[start..end].par_iter_mut().for_each(|example| self.apply_to_one(example));
            spiller.catch_up(&mut examples[..end])?;
        }
        Ok(())
    }

    fn apply_to_one(self, example: &mut Example) {
        let cleaned = self.clean(&example.text);
        example.dropped_numbers += lost_numbers(&example.text, || &cleaned) as u32;
        example.text = cleaned.into();
        if let Some(text) = example.details_mut().and_then(|details| details.metadata.test_text.as_mut()) {
            *text = self.clean(text).into();
        }
    }

    /// [`Cleaning::apply`], which keeps each text as it was given, for the offsets of spans.
    pub(crate) fn apply_keeping_offsets(self, examples: &mut [Example]) -> Result<()> {
        for example in examples.iter_mut().filter(|_| self != Self::None) {
            example.metadata.uncleaned =
                Some(Uncleaned { cleaning: self, parts: vec![example.text.clone()] });
        }
        self.apply(examples)
    }
}
