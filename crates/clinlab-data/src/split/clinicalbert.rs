//! The balanced folds of the ClinicalBERT authors' code. Its random draws are pandas's, so the sizes here
//! are the same and the members are not.

use std::ops::Range;

use clinlab_spec::{Component, Problem, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{Part, SplitAssignment, SplitInput, Splitter, shuffle_key};
use crate::{Example, ExampleSchema, TargetKind, ids::plain};

const CHUNK_WORDS: usize = 318;
/// A last chunk of this many words or fewer is dropped.
const SCRAP_WORDS: usize = 10;

/// ClinicalBERT's split: five folds with as many negatives as positives. Each fold is 80% training, 10% validation and
/// 10% test. The split is by stay, so one patient can be in two splits, and the balanced test split inflates precision.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Clinicalbert {
    /// The fold to use, counted from 0.
    #[schemars(range(max = 4))]
    fold: usize,
    /// Whether to add negatives to the training split until both classes have the same number of 318-word chunks.
    #[default(true)]
    balance_chunks: bool,
    /// The random seed for the split. It is separate from the run's `seed`, so runs with different seeds share the same
    /// split.
    seed: u64,
}

impl Component for Clinicalbert {
    const NAME: &'static str = "clinicalbert";
    const SOURCE: &'static str = "Huang et al. 2019, arXiv:1904.05342";
}

fn chunks(example: &Example) -> usize {
    let words = example.text.split_whitespace().count();
    words / CHUNK_WORDS + usize::from(words % CHUNK_WORDS > SCRAP_WORDS)
}

/// The first fold holds out a fifth of a class, and each of the others a quarter of the rest.
fn held_out(size: usize, fold: usize) -> Range<usize> {
    let fifth = (size as f64 / 5.0).round() as usize;
    let end = |fold: usize| fifth + (size - fifth) * fold / 4;
    fold.checked_sub(1).map_or(0, end)..end(fold)
}

impl Splitter for Clinicalbert {
    fn balances_validation(&self) -> bool {
        true
    }

    fn divide(&self, SplitInput { examples, schema, .. }: &SplitInput) -> Result<Vec<SplitAssignment>> {
        let mut order = Vec::from_iter(0..examples.len());
        order.sort_by_cached_key(|&index| shuffle_key(self.seed, plain(&examples[index].id)));
        let class = |index: usize| examples[index].classes(*schema).next();
        let (ours, theirs): (Vec<usize>, Vec<usize>) =
            order.iter().partition(|&&index| class(index) == class(0));
        let (rare, common) = if ours.len() < theirs.len() { (ours, theirs) } else { (theirs, ours) };

        let (held, mut assignments) =
            (held_out(rare.len(), self.fold), vec![Err(super::NOT_DRAWN); examples.len()]);
        let mut training_chunks = [0, 0];
        for (class, chunk_count) in [&rare, &common].into_iter().zip(&mut training_chunks) {
            for (position, &index) in class[..rare.len()].iter().enumerate() {
                assignments[index] = Ok(match held.contains(&position) {
                    true if position - held.start < held.len() / 2 => Part::Valid,
                    true => Part::Test,
                    false => {
                        *chunk_count += chunks(&examples[index]);
                        Part::Train
                    }
                });
            }
        }
        let [wanted, mut have] = training_chunks;
        for &index in common[rare.len()..].iter().filter(|_| self.balance_chunks) {
            if have >= wanted {
                break;
            }
            (assignments[index], have) = (Ok(Part::Train), have + chunks(&examples[index]));
        }
        Ok(assignments)
    }

    fn validate(&self, schema: ExampleSchema) -> Option<Problem> {
        (schema.target != TargetKind::Binary).then(|| {
            Problem::new(
                "type",
                "the `clinicalbert` split needs a binary task",
                "choose `ratio` or `folds`; in pretraining, set `labels.read_as = \"binary\"`",
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_papers_cohort_gives_the_papers_sizes() {
        let held = held_out(2963, 0).len();
        assert_eq!([2963 - held, held / 2, held - held / 2].map(|class| 2 * class), [4740, 592, 594]);
        assert_eq!((0..5).flat_map(|fold| held_out(2963, fold)).collect::<Vec<_>>(), Vec::from_iter(0..2963));
        let counts = [328, 329, 10].map(|words| {
            chunks(&Example::new(String::new(), "a ".repeat(words), Vec::new(), Default::default()))
        });
        assert_eq!(counts, [1, 2, 0]);
    }
}
