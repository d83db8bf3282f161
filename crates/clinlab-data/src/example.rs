//! Examples, and the splits that they come in.

use std::sync::Arc;

use clinlab_runs::Stage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CodeBooks, CodeSystem, GraphInput, table::Place};

/// One note with its answer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Example {
    /// Unique in its file.
    pub id: String,
    /// The note, or the first text that a generator might write.
    pub text: String,
    /// Any others that it might.
    pub other_texts: Vec<String>,
    /// What it writes from.
    pub facts: GraphInput,
    /// Its labels, sorted and distinct.
    pub labels: Vec<String>,
    /// Whose note it is.
    pub patient: Option<String>,
    /// Where it was read, for errors.
    pub place: Place,
    pub(crate) metadata: Metadata,
}

/// How every note that `data synth` writes begins, so that no copy of one can pass for real.
pub(crate) const SIMULATED: &str = "Simulated by clinlab.";

/// What a source says about the use of an example.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Metadata {
    pub synthetic: bool,
    /// Its cell in a split column.
    pub split: Option<String>,
    /// Why it is left out. It still takes part in splitting, so that every window on a cohort has one split.
    pub excluded: Option<String>,
    /// Why it is left out if it falls in the test split.
    pub excluded_from_test: Option<String>,
    /// Its text if it falls there.
    pub test_text: Option<String>,
    /// Whether its file stores its labels as numbers.
    pub numeric_labels: bool,
    /// What orders the note in a timeline.
    pub time: Option<f64>,
    /// How many numbers cleaning has dropped from its text, or altered.
    pub dropped_numbers: usize,
}

impl Example {
    /// An example of no known patient.
    pub fn new(id: String, text: String, mut labels: Vec<String>, place: Place) -> Self {
        labels.sort_unstable();
        labels.dedup();
        let metadata = Metadata { synthetic: text.starts_with(SIMULATED), ..Metadata::default() };
        Self { id, text, labels, place, metadata, ..Self::default() }
    }

    /// How many numbers cleaning has dropped from its text, or altered.
    pub fn numbers_dropped_by_cleaning(&self) -> usize {
        self.metadata.dropped_numbers
    }

    /// Its labels, with every spelling of an outcome as `1` or `0`.
    pub(crate) fn classes(&self, answer: Answer) -> impl Iterator<Item = &str> {
        self.labels.iter().map(move |label| match outcome(label).filter(|_| answer == Answer::Outcome) {
            Some(true) => "1",
            Some(false) => "0",
            None => label,
        })
    }
}

/// What a task needs each example to say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Answer {
    /// Nothing: the notes are to be predicted on, or to train word vectors.
    Unknown,
    /// One of two outcomes.
    Outcome,
    /// One label.
    Class,
    /// Any number of labels.
    Labels,
    /// How alike two terms are.
    Rating,
    /// Keywords or triples, and a text that they might be written as.
    Text,
    /// Only those keywords or triples: the text is to be generated.
    GraphInput,
}

impl Answer {
    /// What an example must say if it is only to be predicted on.
    #[must_use]
    pub fn unanswered(self) -> Self {
        if self.has_facts() { Self::GraphInput } else { Self::Unknown }
    }

    /// Whether it is for generation.
    pub fn has_facts(self) -> bool {
        matches!(self, Self::Text | Self::GraphInput)
    }
}

/// Reads the usual spellings of yes and no.
pub fn outcome(text: &str) -> Option<bool> {
    match (text.trim().to_lowercase().as_str(), text.trim().parse::<f64>()) {
        ("true" | "yes" | "y", _) | (_, Ok(1.0)) => Some(true),
        ("false" | "no" | "n", _) | (_, Ok(0.0)) => Some(false),
        _ => None,
    }
}

/// A data set.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Corpus {
    /// What the model learns from. A source that makes no split of its own puts every example here.
    pub train: Vec<Example>,
    /// What chooses the epoch and the threshold.
    pub valid: Vec<Example>,
    /// What it is finally scored on. May be empty.
    pub test: Vec<Example>,
    /// More notes for vocabularies and word vectors. May be empty.
    pub unlabelled: Vec<Example>,
    /// Whether the notes were simulated.
    pub synthetic: bool,
    /// The labels to score, sorted, if they are not simply those of the training split.
    pub labels: Option<Vec<String>>,
    /// The code system of the labels, if the spec, the source or the labels themselves show it.
    pub code_system: Option<CodeSystem>,
    /// The patients that the splitter put in `valid` or `test`, even if their examples were then left out.
    pub(crate) held_out_patients: Vec<String>,
    /// What was left out, and why.
    pub flow: Vec<Stage>,
    /// What the labels mean, if the model reads that.
    #[serde(skip)]
    pub books: Arc<CodeBooks>,
}

/// The texts that may be fitted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Split {
    /// The training split.
    Train,
    /// The data's unlabelled notes, if it has any.
    Unlabelled,
    /// The validation split, which the audit reports as a leak.
    Valid,
    /// The test split, likewise.
    Test,
}

impl Corpus {
    /// The labelled splits, by name.
    pub fn splits(&self) -> [(&'static str, &[Example]); 3] {
        [("train", &self.train), ("valid", &self.valid), ("test", &self.test)]
    }

    pub(crate) fn splits_mut(&mut self) -> [&mut Vec<Example>; 3] {
        [&mut self.train, &mut self.valid, &mut self.test]
    }

    /// Every labelled example.
    pub fn labelled(&self) -> impl Iterator<Item = &Example> {
        self.splits().into_iter().flat_map(|(_, examples)| examples)
    }

    /// Its examples, each as one text with all its names, for a generator's vocabulary.
    #[must_use]
    pub fn spelt_out(&self) -> Self {
        let whole = |one: &Example| {
            let text = Vec::from_iter(one.references().chain(one.facts.names())).join(crate::phrases::APART);
            Example::new(one.id.clone(), text, Vec::new(), one.place.clone())
        };
        let [train, valid, test] = self.splits().map(|(_, examples)| examples.iter().map(whole).collect());
        Self { train, valid, test, unlabelled: self.unlabelled.clone(), ..Self::default() }
    }

    /// The texts of these splits, in an order that does not depend on how they are listed.
    pub fn texts(&self, splits: &[Split]) -> Vec<&str> {
        let all = [
            (Split::Train, &self.train),
            (Split::Unlabelled, &self.unlabelled),
            (Split::Valid, &self.valid),
            (Split::Test, &self.test),
        ];
        let chosen = all.into_iter().filter(|(split, _)| splits.contains(split));
        chosen.flat_map(|(_, examples)| examples).map(|example| example.text.as_str()).collect()
    }
}
