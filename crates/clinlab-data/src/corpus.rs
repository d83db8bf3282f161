//! The examples of a data set, in their splits.

use std::{collections::BTreeMap, sync::Arc};

use clinlab_runs::FlowStep;
use clinlab_text::{APART, Split, SplitTexts};
use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::{CodeBooks, CodeSystem, Example, FeatureColumns, pretraining_selection::PretrainingSelection};

/// What balancing has hidden about the classes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Balancing {
    /// How many examples each class had before.
    pub class_counts: BTreeMap<String, usize>,
    /// Whether the validation split was balanced too.
    pub covers_validation: bool,
}

/// A data set.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Corpus {
    /// What the model learns from. A source that makes no split of its own puts every example here.
    pub train: Vec<Example>,
    /// What chooses the epoch and the threshold.
    pub valid: Vec<Example>,
    /// The test split. May be empty.
    pub test: Vec<Example>,
    /// More notes for vocabularies and word vectors. May be empty.
    pub unlabelled: Vec<Example>,
    /// Whether the notes were simulated.
    #[doc(hidden)]
    pub synthetic: bool,
    /// The labels to score, sorted, if they are not simply those of the training split.
    #[doc(hidden)]
    pub labels: Option<Vec<String>>,
    /// The code system of the labels, if the spec, the source or the labels themselves show it.
    #[doc(hidden)]
    pub code_system: Option<CodeSystem>,
    /// The patients that the splitter put in `valid` or `test`, even if their examples were then left out.
    pub(crate) held_out_patients: Vec<CompactString>,
    /// The notes that may be pretrained on, if the task learns from text alone.
    pub(crate) pretraining: Option<PretrainingSelection>,
    /// The columns that a model reads beside the text.
    #[serde(skip)]
    #[doc(hidden)]
    pub features: FeatureColumns,
    /// How the splitter balanced the classes, if it did.
    #[doc(hidden)]
    pub balancing: Option<Balancing>,
    /// What was left out, and why.
    #[doc(hidden)]
    pub flow: Vec<FlowStep>,
    /// What the labels mean, if the model reads that.
    #[serde(skip)]
    #[doc(hidden)]
    pub books: Arc<CodeBooks>,
}

impl Corpus {
    /// A data set whose `examples` are all left for `[split]` to divide.
    pub fn undivided(examples: Vec<Example>) -> Self {
        Self { train: examples, ..Self::default() }
    }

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

    /// The corpus's examples, each as one text with all its names, for a generator's vocabulary.
    #[must_use]
    #[doc(hidden)]
    pub fn spelt_out(&self) -> Self {
        let whole = |one: &Example| {
            let text = one.references().chain(one.facts.names()).collect::<Vec<_>>().join(APART);
            Example::new(one.id.to_string(), text, Vec::new(), one.place.clone())
        };
        let [train, valid, test] = self.splits().map(|(_, examples)| examples.iter().map(whole).collect());
        Self { train, valid, test, unlabelled: self.unlabelled.clone(), ..Self::default() }
    }
}

impl SplitTexts for Corpus {
    fn texts(&self, splits: &[Split]) -> Vec<&str> {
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
