//! A fitted classifier of token sequences.

use clinlab_metrics::{ScoreMatrix, Target};
use clinlab_models::{Network, TokenWeights};
use clinlab_nn::Weights;
use clinlab_runs::Observer;
use clinlab_spec::Result;

use crate::{
    AttributionMethod,
    documents::{Document, Documents, Encoded},
};

/// A fitted model.
pub trait Classifier: Send + Sync {
    /// The probability of each label for each document, row by row.
    fn probabilities(&self, documents: &Documents, observer: &dyn Observer) -> Result<ScoreMatrix>;

    /// How much each run of the tokens of `document` speaks for each of `labels`, if its own workings show that.
    fn evidence(
        &self,
        _document: Document,
        _labels: &[usize],
    ) -> Option<(AttributionMethod, Vec<TokenWeights>)> {
        None
    }

    /// The classifier's network, if it is one.
    fn network(&self) -> Option<(&Network, &Weights)> {
        None
    }
}

/// The probability of each label for each note, row by row. The probabilities of a note's chunks are pooled.
pub fn score_notes(
    classifier: &dyn Classifier,
    notes: &Encoded,
    target: Target,
    observer: &dyn Observer,
) -> Result<ScoreMatrix> {
    let scores = classifier.probabilities(notes.documents(), observer)?;
    let Some((chunks, documents_by_note)) = notes.chunks() else { return Ok(scores) };
    let documents_by_note: Vec<_> = documents_by_note.collect();
    ScoreMatrix::compute(documents_by_note.len(), scores.shape()[1], |note, pooled| {
        let rows: Vec<_> = documents_by_note[note].iter().map(|&document| scores.row(document)).collect();
        for (label, score) in pooled.iter_mut().enumerate() {
            *score = chunks.pool_probabilities(rows.iter().map(|row| row[label]));
        }
        let sum = if target == Target::Multiclass { pooled.iter().sum() } else { 1.0 };
        pooled.iter_mut().for_each(|score| *score /= sum);
        Ok(())
    })
}
