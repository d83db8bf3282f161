//! What every metric reads.

use std::fmt;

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
    pub scores: Vec<f64>,
    /// Each example's true labels, sorted. One numbered `labels` or higher is unknown to the model.
    pub truth: Vec<Vec<usize>>,
    /// Each example's predicted labels, sorted.
    pub decisions: Vec<Vec<usize>>,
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
        let (decisions, places) = (vec![Vec::new(); truth.len()], (0..truth.len()).collect());
        Self { target, labels, scores, truth, decisions, places, evidence: None }
    }

    /// Predicts each label that scores above `threshold`; of exclusive classes, the first best one.
    #[must_use]
    pub fn decided(mut self, threshold: f64) -> Self {
        let decide = |row: &[f64]| match self.target {
            Target::Multiclass => {
                vec![(0..row.len()).fold(0, |best, label| if row[label] > row[best] { label } else { best })]
            }
            _ => (0..row.len()).filter(|&label| row[label] > threshold).collect(),
        };
        self.decisions = self.scores.chunks(self.labels).map(decide).collect();
        self
    }

    /// Each example's scores, with its true labels.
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

    pub(crate) fn are_probabilities(&self) -> bool {
        self.scores.iter().all(|score| (0.0..=1.0).contains(score))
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
