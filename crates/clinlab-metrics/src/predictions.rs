//! What every metric reads.

use std::fmt;

use clinlab_mapped::Sequences;
use clinlab_spec::Result;

use crate::ScoreMatrix;

/// The form of an example's true answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// Yes or no, held as a single label that is present or absent.
    Binary,
    /// Exactly one label.
    Multiclass,
    /// Any number of labels.
    Multilabel,
    /// A text.
    Generation,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Binary => "binary",
            Self::Multiclass => "multiclass",
            Self::Multilabel => "multilabel",
            Self::Generation => "generation",
        })
    }
}

/// A model's scores and decisions on a set of examples, beside the truth.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Predictions {
    /// The form of the answers.
    pub target: Target,
    /// The number of labels that the model scores.
    pub labels: usize,
    /// `[examples, labels]`, row by row. An omitted score is minus infinity.
    pub scores: ScoreMatrix,
    /// Each example's true labels, sorted. One numbered `labels` or higher is unknown to the model.
    pub truth: Vec<Vec<usize>>,
    /// Each example's predicted labels, sorted.
    pub decisions: Sequences<usize>,
    /// Each example's place in its set, from which others may have been left out.
    #[doc(hidden)]
    pub places: Vec<usize>,
    /// Each example's labels whose evidence is right, if the model gives evidence and the examples have spans.
    #[doc(hidden)]
    pub evidence: Option<Vec<Vec<usize>>>,
}

impl Predictions {
    /// Predictions with no label decided on yet.
    ///
    /// # Panics
    /// If `scores` does not hold a row for each of `truth`, or if there are no labels.
    pub fn new(target: Target, labels: usize, scores: Vec<f64>, truth: Vec<Vec<usize>>) -> Self {
        assert!(labels > 0 && scores.len() == labels * truth.len());
        Self::of_matrix(target, ScoreMatrix::in_memory(labels, scores), truth)
    }

    /// [`Predictions::new`], for scores that need not be in memory.
    #[doc(hidden)]
    pub fn of_matrix(target: Target, scores: ScoreMatrix, truth: Vec<Vec<usize>>) -> Self {
        let [examples, labels] = scores.shape();
        assert!(labels > 0 && examples == truth.len());
        let (decisions, places) = (truth.iter().map(|_| []).collect(), (0..truth.len()).collect());
        Self { target, labels, scores, truth, decisions, places, evidence: None }
    }

    /// Predicts each label that scores above `threshold`; of exclusive classes, the first best one.
    #[must_use]
    pub fn decided(self, threshold: f64) -> Self {
        let decisions = self.map_rows(|scores, _| self.decide(scores, threshold)).into_iter().collect();
        Self { decisions, ..self }
    }

    /// [`Predictions::decided`] in bounded memory, however many labels are predicted. It may write a scratch file.
    #[doc(hidden)]
    pub fn try_decided(self, threshold: f64) -> Result<Self> {
        let decisions = Sequences::write(|writer| {
            self.scores.for_each_row(|scores| self.decide(scores, threshold), |labels| writer.push(labels))
        })?;
        Ok(Self { decisions, ..self })
    }

    fn decide(&self, scores: &[f64], threshold: f64) -> Vec<usize> {
        let labels = 0..scores.len();
        match self.target {
            Target::Multiclass => {
                vec![labels.fold(0, |best, label| if scores[label] > scores[best] { label } else { best })]
            }
            _ => labels.filter(|&label| scores[label] > threshold).collect(),
        }
    }

    /// What `map` makes of each example's scores and true labels. It runs in parallel, and in bounded memory.
    pub fn map_rows<T: Send>(&self, map: impl Fn(&[f64], &[usize]) -> T + Sync) -> Vec<T> {
        self.scores.map_rows(|example, scores| map(scores, &self.truth[example]))
    }

    /// Each example's scores, with its true labels. With thousands of labels, [`Predictions::map_rows`] needs less memory.
    pub fn rows(&self) -> impl Iterator<Item = (&[f64], &[usize])> + Clone {
        self.scores.chunks(self.labels).zip(self.truth.iter().map(Vec::as_slice))
    }

    /// Every score, with whether its label is true.
    pub fn pairs(&self) -> impl Iterator<Item = (f64, bool)> + Clone {
        self.rows().flat_map(|(scores, truth)| {
            let mut truth = truth.iter().peekable();
            scores.iter().enumerate().map(move |(label, &score)| (score, truth.next_if_eq(&&label).is_some()))
        })
    }

    /// How many true and false pairs each of so many `bins` has, and the sum of their scores.
    pub(crate) fn bin_pairs(&self, bins: usize, bin_of: impl Fn(f64) -> usize + Sync) -> Vec<[f64; 3]> {
        let each = self.scores.map_blocks(|first, block| {
            let mut sums = vec![[0.0; 3]; bins];
            for &score in block {
                let bin = &mut sums[bin_of(score)];
                (bin[1], bin[2]) = (bin[1] + 1.0, bin[2] + score);
            }
            for (scores, truth) in block.chunks_exact(self.labels).zip(&self.truth[first..]) {
                for &score in truth.iter().filter_map(|&label| scores.get(label)) {
                    let bin = &mut sums[bin_of(score)];
                    (bin[0], bin[1]) = (bin[0] + 1.0, bin[1] - 1.0);
                }
            }
            sums
        });
        each.into_iter().fold(vec![[0.0; 3]; bins], |mut sums, more| {
            sums.as_flattened_mut().iter_mut().zip(more.as_flattened()).for_each(|(sum, more)| *sum += more);
            sums
        })
    }

    pub(crate) fn are_probabilities(&self) -> bool {
        self.scores.first_row_failing(|score| (0.0..=1.0).contains(&score)).is_none()
    }

    /// For each label, known or not: its hits, its misses and its false alarms.
    pub(crate) fn confusion_by_label(&self) -> Vec<[usize; 3]> {
        let mut counts = vec![[0; 3]; self.all_labels()];
        for (truth, decided) in self.truth.iter().zip(&self.decisions) {
            decided.iter().for_each(|&label| counts[label][2] += 1);
            for &label in truth {
                let is_hit = decided.binary_search(&label).is_ok();
                counts[label][usize::from(!is_hit)] += 1;
                counts[label][2] -= usize::from(is_hit);
            }
        }
        counts
    }

    /// How many true labels are unknown to the model.
    pub fn unseen(&self) -> usize {
        self.truth.iter().flatten().filter(|&&label| label >= self.labels).count()
    }

    /// The number of labels, counting the true ones that the model does not know.
    pub fn all_labels(&self) -> usize {
        self.truth.iter().flatten().map(|label| label + 1).fold(self.labels, usize::max)
    }
}
