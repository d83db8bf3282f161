//! The loss of a model's guesses, and how many of them are right.

use std::ops::AddAssign;

use clinlab_kernels::{Matrix, column_sums, surprisal, to_values};
use clinlab_models::{Exercise, Guesses, Pass};
use clinlab_runs::{Observer, Phase};
use clinlab_spec::Result;

use super::Workbook;
use crate::{Language, Scores};

const BATCH_TOKENS: usize = 4096;

/// The logits of each kind of question that is asked, with the right answers.
fn questions(guesses: Guesses, exercises: &[Exercise]) -> [Option<(Matrix, Vec<u32>)>; 2] {
    let answers = exercises.iter().flat_map(|exercise| exercise.answers.iter().copied());
    let unrelated = exercises.iter().filter_map(|exercise| exercise.is_unrelated.map(u32::from));
    [guesses.answers.zip(Some(answers.collect())), guesses.unrelated.zip(Some(unrelated.collect()))]
}

/// These exercises' part of a step's loss, which is the sum of the mean loss of each kind of question. The whole step
/// has `asked_in_step` questions of each kind.
pub fn loss(guesses: Guesses, exercises: &[Exercise], asked_in_step: [usize; 2]) -> Matrix {
    questions(guesses, exercises)
        .into_iter()
        .zip(asked_in_step)
        .filter_map(|(kind, asked)| {
            kind.map(|(logits, answers)| column_sums(surprisal(logits, &answers)) / asked as f32)
        })
        .reduce(|a, b| a + b)
        .expect("something is asked")
}

#[derive(Clone, Copy, Default)]
pub struct Count {
    pub asked: usize,
    right: usize,
    loss: f64,
}

impl Count {
    pub fn accuracy(self) -> f64 {
        self.right as f64 / self.asked as f64
    }

    pub fn loss(self) -> f64 {
        self.loss / self.asked as f64
    }
}

/// For the tokens, and for whether passages are related.
#[derive(Clone, Copy, Default)]
pub struct Tally(pub [Count; 2]);

impl AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            asked: self.asked + other.asked,
            right: self.right + other.right,
            loss: self.loss + other.loss,
        };
    }
}

/// A metric's name, whether more is better, and its value.
pub type Measure = (&'static str, bool, fn(Tally) -> f64);

impl Tally {
    /// One for each of so many `notes`.
    pub fn by_note(
        workbook: &dyn Workbook,
        notes: usize,
        model: Language,
        observer: &dyn Observer,
    ) -> Result<Vec<Self>> {
        let (contents, pass) = (workbook.contents(), Pass::predicting(model.weights));
        let longest = contents.iter().map(|&(_, tokens)| tokens).max().unwrap_or(1);
        let mut tallies = vec![Self::default(); notes];
        let phase = Phase::begin(observer, "scoring", "sequences", contents.len());
        for batch in Vec::from_iter(0..contents.len()).chunks(BATCH_TOKENS.div_ceil(longest)) {
            let exercises = Vec::from_iter(batch.iter().map(|&index| workbook.exercise(index, None)));
            for (kind, asked) in
                questions(model.layer.guess(&pass, &exercises), &exercises).into_iter().enumerate()
            {
                let Some((logits, answers)) = asked else { continue };
                let owners = batch.iter().zip(&exercises).flat_map(|(&index, exercise)| {
                    std::iter::repeat_n(contents[index].0, [exercise.answers.len(), 1][kind])
                });
                let (width, values, losses) =
                    (logits.dims()[1], to_values(&logits), to_values(&surprisal(logits, &answers)));
                for (((note, row), answer), loss) in owners.zip(values.chunks(width)).zip(answers).zip(losses)
                {
                    let (before, own) = (&row[..answer as usize], row[answer as usize]);
                    let is_right =
                        before.iter().all(|&logit| logit < own) && row.iter().all(|&logit| logit <= own);
                    tallies[note].0[kind] += Count { asked: 1, right: is_right.into(), loss: loss.into() };
                }
            }
            phase.advance(batch.len())?;
        }
        Ok(tallies)
    }

    pub fn sum(tallies: &[Self]) -> Self {
        let mut sum = Self::default();
        tallies
            .iter()
            .flat_map(|tally| tally.0.into_iter().enumerate())
            .for_each(|(kind, count)| sum.0[kind] += count);
        sum
    }

    /// What training lowers.
    pub fn loss(self) -> f64 {
        self.0.into_iter().filter(|count| count.asked > 0).map(Count::loss).sum()
    }

    /// A measure of nothing is null.
    pub fn scores(self, measures: &[Measure]) -> Scores {
        measures.iter().map(|&(name, _, value)| (name.into(), value(self).into())).collect()
    }
}
