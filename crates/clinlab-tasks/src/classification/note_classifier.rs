//! What the pipeline asks of a classifier, whether that reads tokens, words or other models' scores.

use std::path::Path;

use burn::tensor::Device;
use clinlab_data::{Corpus, Example};
use clinlab_metrics::{Metric, ScoreMatrix};
use clinlab_models::{Outputs, TokenWeights, Weighting};
use clinlab_runs::{Cache, Observer, Size};
use clinlab_spec::Result;
use clinlab_text::Vocabulary;
use clinlab_train::{RunContext, TrainOutput};

use super::{evaluator::Evaluator, labels::LabelSet};
use crate::{
    AttributionMethod, Exported, Language, Phrase, export::not_a_transformer, found_span::ScoredSpan,
};

/// What a classifier makes of some notes.
#[derive(Clone, Default)]
pub struct NoteScores {
    /// The probability of each of the model's labels for each note, row by row.
    pub probabilities: ScoreMatrix,
    /// Each note's number of tokens, before any cut.
    pub lengths: Vec<usize>,
    /// For each note, other labels that the model proposes, such as codes that it knows only by their titles. May be empty.
    pub new_labels: Vec<Vec<(String, f64)>>,
    /// Each note's evidence for its likely labels, if the model finds evidence.
    pub evidence: Option<Vec<Vec<ScoredSpan>>>,
}

/// A fitted classifier of notes.
pub trait NoteClassifier: Send + Sync {
    /// Warnings of text that is not read name the notes' `set`, if they have one.
    fn scores(&self, set: Option<&str>, examples: &[Example], observer: &dyn Observer) -> Result<NoteScores>;

    /// For each of `labels`, bytes of the note with their weights, if the model's own workings show those.
    fn passages(
        &self,
        _: &Example,
        _labels: &[usize],
        _: &dyn Observer,
    ) -> Result<Option<(AttributionMethod, Vec<TokenWeights>)>> {
        Ok(None)
    }

    fn phrases(&self) -> Option<Vec<Phrase<'_>>> {
        None
    }

    fn language(&self) -> Option<Language<'_>> {
        None
    }

    fn export(&self, _: Outputs, _folder: &Path) -> Result<Exported> {
        Err(not_a_transformer())
    }
}

/// What a classifier is fitted on.
#[derive(Clone, Copy)]
pub struct ClassificationData<'a> {
    pub corpus: &'a Corpus,
    pub set: &'a LabelSet,
    pub evaluator: &'a Evaluator,
}

/// What an estimator reads and needs, beside the notes and their labels.
#[derive(Default)]
pub struct Requirements<'a> {
    pub reads_titles: bool,
    pub reads_evidence: bool,
    pub needs_hierarchy: bool,
    pub uses_device: bool,
    /// Whether the estimator has no place for features beside the text.
    pub reads_only_text: bool,
    /// Whether fitting draws nothing at random.
    pub is_deterministic: bool,
    /// The validation metric that chooses the epoch, if there are epochs.
    pub selects_by: Option<&'a dyn Metric>,
    pub weighting: Weighting,
}

/// A learner with its components.
pub trait NoteEstimator: Send + Sync {
    fn requirements(&self) -> Requirements<'_>;

    /// Learns, and saves into the folder `model`.
    fn fit(&self, data: ClassificationData, model: &Path, context: &mut RunContext) -> Result<TrainOutput>;

    /// Opens the classifier that training saved in a folder.
    fn open(&self, model: &Path, set: &LabelSet, device: &Device) -> Result<Box<dyn NoteClassifier>>;

    /// The disk that the model, its events and its checkpoint would take.
    fn size(&self, data: ClassificationData, cache: &Cache, device: &Device) -> Result<Size>;

    /// The vocabulary that `[tokenizer]` would fit on `corpus`, if the estimator has one.
    fn vocabulary(&self, _: &Corpus, _: &Cache) -> Result<Option<Box<dyn Vocabulary>>> {
        Ok(None)
    }
}
