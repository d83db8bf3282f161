//! From a classifier's scores to predictions that metrics can read.

use std::borrow::Cow;

use clinlab_data::Example;
use clinlab_metrics::{OperatingPoints, Predictions, ScoreMatrix, Target, is_evidence_for};
use clinlab_spec::Result;

use super::{
    calibration_map::CalibrationMap, evaluator::Evaluator, labels::LabelSet, note_classifier::NoteScores,
};
use crate::{documents::not_finite, found_span::ScoredSpan};

impl NoteScores {
    pub fn check_finite(&self, examples: &[Example]) -> Result<()> {
        match self.probabilities.first_row_failing(f64::is_finite) {
            Some(note) => Err(not_finite(&examples[note])),
            None => Ok(()),
        }
    }

    /// The scores after `map`.
    pub fn calibrated(mut self, map: &CalibrationMap) -> Result<Self> {
        let [notes, labels] = self.probabilities.shape();
        self.probabilities = ScoreMatrix::compute(notes, labels, |note, row| {
            row.copy_from_slice(&self.probabilities.row(note));
            map.apply(row);
            Ok(())
        })?;
        self.new_labels.iter_mut().flatten().for_each(|(_, score)| map.apply(std::slice::from_mut(score)));
        Ok(self)
    }

    /// What each threshold gives on the `examples` that have these scores.
    pub fn operating_points(
        mut self,
        evaluator: &Evaluator,
        set: &LabelSet,
        examples: &[Example],
    ) -> Result<OperatingPoints> {
        let (set, scores) = self.take_columns(set);
        Ok(OperatingPoints::of(&Predictions::of_matrix(
            evaluator.target,
            scores,
            evaluator.truth(&set, examples)?,
        )))
    }

    pub fn has_new_labels(&self) -> bool {
        self.new_labels.iter().any(|labels| !labels.is_empty())
    }

    /// Takes the scores, with a column for each of the model's `own` labels and for each new one. A note has no score for a
    /// label that was proposed only for others, so that it does not depend on its batch.
    pub fn take_columns<'a>(&mut self, own: &'a LabelSet) -> (Cow<'a, LabelSet>, ScoreMatrix) {
        let probabilities = std::mem::take(&mut self.probabilities);
        if !self.has_new_labels() {
            return (Cow::Borrowed(own), probabilities);
        }
        let set = own.with_labels(self.new_labels.iter().flatten().map(|(label, _)| label));
        let column = |label: &String| set.column(label).expect("the set has every label");
        let columns: Vec<usize> = own.labels.iter().map(column).collect();
        let in_columns =
            |new: &Vec<(String, f64)>| new.iter().map(|(label, score)| (column(label), *score)).collect();
        let new: Vec<Vec<_>> = self.new_labels.iter().map(in_columns).collect();
        let scores = ScoreMatrix::derived(new.len(), set.labels.len(), move |note, row| {
            row.fill(f64::NEG_INFINITY);
            let known = columns.iter().copied().zip(probabilities.row(note));
            known.chain(new[note].iter().copied()).for_each(|(column, score)| row[column] = score);
        });
        (Cow::Owned(set), scores)
    }
}

/// Says in `predictions` which labels have the right evidence, if the model has `found` any and the examples have spans.
pub fn judge_evidence(
    predictions: &mut Predictions,
    set: &LabelSet,
    examples: &[Example],
    found: Option<&[Vec<ScoredSpan>]>,
) {
    let has_spans =
        predictions.target == Target::Multilabel && examples.iter().any(|example| !example.spans.is_empty());
    let system = set.code_system();
    let supported = |(example, found): (&Example, &Vec<ScoredSpan>)| {
        let offsets = example.offsets();
        let true_spans: Vec<_> =
            example.spans.iter().map(|span| (system.canonical(&span.label), span.start..span.end)).collect();
        let is_right = |span: &&ScoredSpan| {
            let characters = offsets.characters(span.bytes.clone());
            true_spans.iter().any(|(label, own)| {
                is_evidence_for(&characters, own) && *label == system.canonical(&span.label)
            })
        };
        let mut labels: Vec<usize> =
            found.iter().filter(is_right).filter_map(|span| set.column(&span.label)).collect();
        labels.sort_unstable();
        labels.dedup();
        labels
    };
    predictions.evidence =
        found.filter(|_| has_spans).map(|found| examples.iter().zip(found).map(supported).collect());
}
