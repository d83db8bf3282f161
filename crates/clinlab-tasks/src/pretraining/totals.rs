//! The loss of a model's guesses, and how many of them are right.

use std::ops::{AddAssign, Range};

use clinlab_kernels::{Matrix, column_sums, cross_entropy, to_values};
use clinlab_models::{LmLogits, LmSample};
use clinlab_nn::Pass;
use clinlab_ranks::share_out;
use clinlab_runs::{Observer, Phase, Scores};
use clinlab_spec::Result;

use super::LmDataset;
use crate::Language;

const BATCH_TOKENS: usize = 4096;

/// The logits of each kind of question that is asked, with the right answers.
fn questions(logits: LmLogits, samples: &[LmSample]) -> [Option<(Matrix, Vec<u32>)>; 2] {
    let answers = samples.iter().flat_map(|sample| sample.answers.iter().copied());
    let unrelated = samples.iter().filter_map(|sample| sample.is_unrelated.map(u32::from));
    [logits.answers.zip(Some(answers.collect())), logits.unrelated.zip(Some(unrelated.collect()))]
}

/// These samples' part of a step's loss, which is the sum of the mean loss of each kind of question. The whole step
/// has `asked_in_step` questions of each kind.
pub fn loss(logits: LmLogits, samples: &[LmSample], asked_in_step: [usize; 2]) -> Matrix {
    questions(logits, samples)
        .into_iter()
        .zip(asked_in_step)
        .filter_map(|(kind, asked)| {
            kind.map(|(logits, answers)| column_sums(cross_entropy(logits, &answers)) / asked as f32)
        })
        .reduce(|a, b| a + b)
        .expect("something is asked")
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub asked: usize,
    right: usize,
    loss: f64,
}

impl Totals {
    pub fn accuracy(self) -> f64 {
        self.right as f64 / self.asked as f64
    }

    pub fn loss(self) -> f64 {
        self.loss / self.asked as f64
    }
}

/// For the tokens, and for whether passages are related.
#[derive(Clone, Copy, Default)]
pub struct LmTotals(pub [Totals; 2]);

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            asked: self.asked + other.asked,
            right: self.right + other.right,
            loss: self.loss + other.loss,
        };
    }
}

/// A metric's name, whether more is better, and its value.
pub type Measure = (&'static str, bool, fn(LmTotals) -> f64);

impl LmTotals {
    /// One for each of so many `notes`.
    pub fn by_note(
        dataset: &dyn LmDataset,
        notes: usize,
        model: Language,
        observer: &dyn Observer,
    ) -> Result<Vec<Self>> {
        let (count, pass) = (dataset.samples(), Pass::predicting(model.weights));
        let size = BATCH_TOKENS.div_ceil((0..count).map(|index| dataset.length(index)).max().unwrap_or(1));
        let batches: Vec<_> = (0..count).step_by(size).map(|start| start..count.min(start + size)).collect();
        // Each guess, with its note and its kind of question.
        let guess = |batch: &Range<usize>| {
            let samples: Vec<_> = batch.clone().map(|index| dataset.sample(index, None)).collect();
            let mut guesses = Vec::new();
            for (kind, asked) in
                questions(model.backbone.lm_logits(&pass, &samples), &samples).into_iter().enumerate()
            {
                let Some((logits, answers)) = asked else { continue };
                let owners = batch.clone().zip(&samples).flat_map(|(index, sample)| {
                    std::iter::repeat_n(dataset.note(index), [sample.answers.len(), 1][kind])
                });
                let (width, values, losses) =
                    (logits.dims()[1], to_values(&logits), to_values(&cross_entropy(logits, &answers)));
                for (((note, row), answer), loss) in owners.zip(values.chunks(width)).zip(answers).zip(losses)
                {
                    let (before, own) = (&row[..answer as usize], row[answer as usize]);
                    let is_right =
                        before.iter().all(|&logit| logit < own) && row.iter().all(|&logit| logit <= own);
                    guesses.push((note, kind, is_right, loss));
                }
            }
            Ok(guesses)
        };
        let (mut all_totals, phase) =
            (vec![Self::default(); notes], Phase::begin(observer, "scoring", "sequences", count));
        share_out(&batches, guess, |batch, guesses| {
            for (note, kind, is_right, loss) in guesses {
                all_totals[note].0[kind] += Totals { asked: 1, right: is_right.into(), loss: loss.into() };
            }
            phase.advance(batch.len())
        })?;
        Ok(all_totals)
    }

    pub fn sum(all_totals: &[Self]) -> Self {
        let mut sum = Self::default();
        for (kind, count) in all_totals.iter().flat_map(|totals| totals.0.into_iter().enumerate()) {
            sum.0[kind] += count;
        }
        sum
    }

    /// What training lowers.
    pub fn loss(self) -> f64 {
        self.0.into_iter().filter(|count| count.asked > 0).map(Totals::loss).sum()
    }

    /// A measure of nothing is null.
    pub fn scores(self, measures: &[Measure]) -> Scores {
        measures.iter().map(|&(name, _, value)| (name.into(), value(self).into())).collect()
    }
}
