//! The components that `[split]` can choose.

mod auto;
mod clinicalbert;
mod drawn;
mod given;
mod stratify;
mod validation;

use std::collections::BTreeSet;

use clinlab_runs::{Cache, FlowStep, Observer, random};
use clinlab_spec::{Catalog, Kind, Problem, Result, register};
pub use given::part_named;
use rand::Rng;
pub(crate) use validation::VALIDATION;

use crate::{Corpus, Example, ExampleSchema};

/// One of the three splits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// What the model learns from.
    Train,
    /// What chooses the epoch and the threshold.
    Valid,
    /// The examples that the model is finally scored on.
    Test,
}

const PARTS: [Part; 3] = [Part::Train, Part::Valid, Part::Test];

/// Examples that are to be divided.
#[non_exhaustive]
pub struct SplitInput<'a> {
    /// The examples, in the order of their source.
    pub examples: &'a [Example],
    /// What the examples' labels are.
    pub schema: ExampleSchema,
    /// Where costly results are kept.
    pub cache: &'a Cache,
    /// Who is warned.
    pub observer: &'a dyn Observer,
}

/// An example's split, or why it is in none.
pub type SplitAssignment = Result<Part, &'static str>;

/// Why balancing leaves an example out.
pub(crate) const NOT_DRAWN: &str = "not drawn in balancing";

/// A way to divide examples.
pub trait Splitter: Send + Sync {
    /// A verdict for each example.
    fn divide(&self, pool: &SplitInput) -> Result<Vec<SplitAssignment>>;

    /// Whether the splitter cuts the classes of the validation split down to one size.
    fn balances_validation(&self) -> bool {
        false
    }

    /// Why the splitter cannot divide examples with this kind of target, if it cannot.
    fn validate(&self, _: ExampleSchema) -> Option<Problem> {
        None
    }
}

impl Kind for dyn Splitter {
    const NAME: &'static str = "split";
}

pub(crate) fn register(catalog: &mut Catalog) {
    register!(catalog, dyn Splitter: auto::Auto, drawn::Ratio, drawn::Folds, given::ByColumn, given::Lists, given::OrderedSplit);
    register!(catalog, dyn Splitter: validation::Validation, clinicalbert::Clinicalbert);
}

/// A place in a random order that does not depend on the order of the rows.
fn shuffle_key(seed: u64, id: &str) -> u64 {
    random(seed, id, 0).random()
}

/// Moves each of `pool` into its split of `corpus`, unless its source or its verdict leaves it out.
pub(crate) fn distribute(
    mut pool: Vec<Example>,
    assignments: Vec<SplitAssignment>,
    corpus: &mut Corpus,
    stage: &mut FlowStep,
) {
    let held_out = pool
        .iter()
        .zip(&assignments)
        .filter(|(_, assignment)| matches!(assignment, Ok(Part::Valid | Part::Test)));
    let patients: BTreeSet<_> = held_out.filter_map(|(example, _)| example.patient.as_deref()).collect();
    corpus.held_out_patients = patients.into_iter().map(Into::into).collect();
    for reason in pool.iter().filter_map(|example| example.metadata.excluded.as_ref()) {
        stage.exclude(reason, 1);
    }
    // Most examples are for training, and stay where they are, so that the pool is never held twice.
    let mut assignments = assignments.into_iter();
    pool.retain_mut(|example| {
        let assignment = assignments.next().expect("an assignment for each example");
        let test_text = example.details_mut().and_then(|details| details.metadata.test_text.take());
        match (assignment, &example.metadata.excluded_from_test) {
            _ if example.metadata.excluded.is_some() => {}
            (Err(reason), _) => stage.exclude(reason, 1),
            (Ok(Part::Train), _) => return true,
            (Ok(Part::Valid), _) => corpus.valid.push(std::mem::take(example)),
            (Ok(Part::Test), Some(reason)) => stage.exclude(reason, 1),
            (Ok(Part::Test), None) => {
                if let Some(text) = test_text {
                    example.text = text;
                }
                corpus.test.push(std::mem::take(example));
            }
        }
        false
    });
    pool.shrink_to_fit();
    corpus.train = pool;
}
