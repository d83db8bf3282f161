//! Metrics of generated text.

mod bleu;
mod faithfulness;
mod numbers;
mod rouge;
mod tokenize;

use clinlab_spec::{Catalog, register};
pub use numbers::numbers;

use crate::{Metric, Target};

/// One generated text, with what it is judged by.
#[derive(Clone, Debug, Default)]
pub struct Generated<'a> {
    /// What was written.
    pub prediction: &'a str,
    /// What might have been.
    pub references: Vec<&'a str>,
    /// The names that the text should mention.
    pub entities: Vec<&'a str>,
    /// Every keyword, entity and relation that it was written from.
    pub input: Vec<&'a str>,
}

const TEXT: &[Target] = &[Target::Generation];

pub(crate) fn register(catalog: &mut Catalog) {
    use bleu::Bleu;
    use faithfulness::*;
    register!(catalog, dyn Metric: Bleu<1>, Bleu<2>, Bleu<3>, Bleu<4>, rouge::RougeL, EntityCoverage, Repetition, UnsupportedNumbers);
}
