//! The weighted mean of several classifiers' probabilities.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use burn::tensor::Device;
use clinlab_data::Example;
use clinlab_metrics::{ScoreWriter, Target};
use clinlab_runs::{Cache, Observer, Size, Stored};
use clinlab_spec::{Error, Result};
use clinlab_train::{RunContext, TrainOutput};
use serde::{Deserialize, Serialize};

use super::{
    labels::LabelSet,
    note_classifier::{ClassificationData, NoteClassifier, NoteEstimator, NoteScores, Requirements},
    predictor::ClassificationPredictor,
};
use crate::{Members, found_span::ScoredSpan};

pub struct Ensemble {
    pub members: Arc<dyn Members>,
    pub target: Target,
}

#[derive(Serialize, Deserialize)]
struct StoredEnsemble {
    /// Whether a rule of `[labels]` chose the labels, so that a member's other labels are not predicted.
    has_chosen_labels: bool,
}

impl StoredEnsemble {
    const FILE: &str = "ensemble.json";
}

impl Stored for StoredEnsemble {
    const FORMAT: u32 = 1;
}

impl NoteEstimator for Ensemble {
    fn requirements(&self) -> Requirements<'_> {
        Requirements::default()
    }

    fn fit(&self, data: ClassificationData, model: &Path, _: &mut RunContext) -> Result<TrainOutput> {
        StoredEnsemble { has_chosen_labels: data.corpus.labels.is_some() }
            .save(&model.join(StoredEnsemble::FILE))?;
        self.members.copy_into(model).map(|()| TrainOutput::default())
    }

    fn open(&self, model: &Path, set: &LabelSet, device: &Device) -> Result<Box<dyn NoteClassifier>> {
        let members: Vec<(f64, ClassificationPredictor)> = self.members.open_as(model, device)?;
        let fits = |member: &ClassificationPredictor| {
            member.evaluator.target == self.target
                && (self.target == Target::Multilabel || member.decisions.set.labels == set.labels)
        };
        if !members.iter().all(|(_, member)| fits(member)) {
            return Err(Error::input(
                "a member of the ensemble predicts different classes from those of the ensemble's data",
            )
            .help("combine only models of the same task, with the same classes"));
        }
        let StoredEnsemble { has_chosen_labels } = StoredEnsemble::load(&model.join(StoredEnsemble::FILE))?;
        Ok(Box::new(MeanClassifier { members, set: set.clone(), has_chosen_labels }))
    }

    fn size(&self, _: ClassificationData, _: &Cache, _: &Device) -> Result<Size> {
        Ok(Size { kept: self.members.bytes(), checkpoint: 0 })
    }
}

struct MeanClassifier {
    members: Vec<(f64, ClassificationPredictor)>,
    set: LabelSet,
    has_chosen_labels: bool,
}

/// A weighted sum of probabilities, with the weight of the members that gave one.
#[derive(Clone, Copy, Default)]
struct WeightedMean {
    sum: f64,
    weight: f64,
}

impl WeightedMean {
    fn add(&mut self, probability: f64, weight: f64) {
        *self = Self { sum: self.sum + weight * probability, weight: self.weight + weight };
    }

    fn value(self) -> f64 {
        if self.weight > 0.0 { self.sum / self.weight } else { 0.0 }
    }
}

/// Of one label's overlapping spans, which several members found, only the best stays.
fn without_repeats(mut spans: Vec<ScoredSpan>) -> Vec<ScoredSpan> {
    spans.sort_by(|a, b| a.label.cmp(&b.label).then(b.score.total_cmp(&a.score)));
    let mut kept = Vec::<ScoredSpan>::new();
    for span in spans {
        let mut alike = kept.iter().rev().take_while(|other| other.label == span.label);
        if !alike.any(|other| other.bytes.start < span.bytes.end && span.bytes.start < other.bytes.end) {
            kept.push(span);
        }
    }
    kept
}

impl NoteClassifier for MeanClassifier {
    /// A label's probability is the mean over the members that score it, before their own calibration.
    fn scores(&self, set: Option<&str>, examples: &[Example], observer: &dyn Observer) -> Result<NoteScores> {
        let (labels, system) = (self.set.labels.len(), self.set.code_system());
        let columns: BTreeMap<String, usize> =
            self.set.labels.iter().map(|label| system.canonical(label)).zip(0..).collect();
        let column = |label: &String| {
            self.set.column(label).or_else(|| columns.get(&system.canonical(label)).copied())
        };
        let (mut all, mut members) = (NoteScores::default(), Vec::new());
        for (weight, member) in &self.members {
            let (scores, theirs) =
                (member.raw_scores(set, examples, observer)?, &member.decisions.set.labels);
            let theirs: Vec<_> = theirs.iter().map(|label| (label, column(label))).collect();
            members.push((*weight, theirs, scores.probabilities, scores.new_labels));
            for (note, spans) in scores.evidence.into_iter().flatten().enumerate() {
                let is_scored = |span: &ScoredSpan| !self.has_chosen_labels || column(&span.label).is_some();
                let respelt = |span: ScoredSpan| ScoredSpan {
                    label: column(&span.label).map_or(span.label, |at| self.set.labels[at].clone()),
                    ..span
                };
                all.evidence.get_or_insert_with(|| vec![Vec::new(); examples.len()])[note]
                    .extend(spans.into_iter().filter(is_scored).map(respelt));
            }
            all.lengths = scores.lengths;
        }
        let mut probabilities = ScoreWriter::new(examples.len(), labels)?;
        for note in 0..examples.len() {
            let (mut own, mut others) =
                (vec![WeightedMean::default(); labels], BTreeMap::<String, WeightedMean>::new());
            for (weight, theirs, scores, new_labels) in &members {
                let new = new_labels.get(note).into_iter().flatten();
                let new = new.map(|(label, probability)| ((label, column(label)), *probability));
                for ((label, column), probability) in theirs.iter().copied().zip(scores.row(note)).chain(new)
                {
                    match column {
                        Some(column) => own[column].add(probability, *weight),
                        None if self.has_chosen_labels => {}
                        None => others.entry(label.clone()).or_default().add(probability, *weight),
                    }
                }
            }
            probabilities.set_rows(note, &Vec::from_iter(own.into_iter().map(WeightedMean::value)))?;
            all.new_labels.push(others.into_iter().map(|(label, mean)| (label, mean.value())).collect());
        }
        Ok(NoteScores {
            probabilities: probabilities.finish(),
            new_labels: all.new_labels,
            evidence: all.evidence.map(|notes| notes.into_iter().map(without_repeats).collect()),
            lengths: all.lengths,
        })
    }
}
