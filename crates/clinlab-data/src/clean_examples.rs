//! Applies a cleaning to examples.

use clinlab_text::lost_numbers;
use rayon::prelude::*;

use crate::{Cleaning, Example, cleaning::Uncleaned};

impl Cleaning {
    /// Cleans each example's text.
    pub fn apply(self, examples: &mut [Example]) {
        if self == Self::None {
            return;
        }
        let clean = |text: &str| self.clean(text);
        examples.par_iter_mut().for_each(|example| {
            let cleaned = clean(&example.text);
            example.metadata.dropped_numbers += lost_numbers(&example.text, || &cleaned);
            example.text = cleaned;
            example.metadata.test_text = example.metadata.test_text.as_deref().map(clean);
        });
    }

    /// [`Cleaning::apply`], which keeps each text as it was given, for the offsets of spans.
    pub(crate) fn apply_keeping_offsets(self, examples: &mut [Example]) {
        for example in examples.iter_mut().filter(|_| self != Self::None) {
            example.metadata.uncleaned =
                Some(Uncleaned { cleaning: self, parts: vec![example.text.clone()] });
        }
        self.apply(examples);
    }
}
