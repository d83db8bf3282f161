//! The `masked-lm` and `language-model` tasks, which learn from text alone.

mod cloze;
mod masked;
mod next_word;
mod passages;
mod pipeline;
mod predictor;
mod tally;

use clinlab_data::{Example, Vocabulary};
use clinlab_models::{Exercise, Pretraining};
use clinlab_runs::Observer;
use clinlab_spec::Result;
pub(crate) use masked::MaskedLm;
pub(crate) use next_word::NextWord;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use tally::Measure;

use crate::{Detail, Language, Scores};

/// What both tasks ask.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Reading {
    /// The share of the training notes, in whole patients, that chooses the epoch. The validation split does not,
    /// since a later stage is validated on it.
    #[default(0.02)]
    #[schemars(range(max = 0.5), extend("exclusiveMinimum" = 0))]
    holdout_share: f64,
    /// A sentence of fewer characters joins the one before.
    #[default(20)]
    min_sentence_characters: usize,
    /// Whether digits are removed first, as in the ClinicalBERT authors' code.
    drop_digits: bool,
}

impl Reading {
    fn sentences(&self, text: &str) -> Vec<String> {
        let text =
            if self.drop_digits { &text.replace(|letter: char| letter.is_ascii_digit(), "") } else { text };
        clinlab_data::segments::sentences(text, self.min_sentence_characters)
            .into_iter()
            .map(String::from)
            .collect()
    }
}

/// What a model's guesses are among.
#[derive(Clone, Copy)]
struct Terms<'a> {
    vocabulary: &'a dyn Vocabulary,
    /// What [`Method::words`] gave.
    words: &'a [String],
}

/// What sets one kind of pretraining apart.
trait Method: Send + Sync {
    fn reading(&self) -> &Reading;

    fn pretraining(&self) -> Pretraining;

    fn measures(&self) -> Vec<Measure>;

    /// The most tokens in an exercise, if the encoder must have room for them.
    fn length(&self) -> usize {
        0
    }

    /// The answers, if they are not the vocabulary's tokens.
    fn words(&self, _notes: &[&Example], _vocabulary: &dyn Vocabulary) -> Vec<String> {
        Vec::new()
    }

    /// The exercises for training under a `seed`, or else the fixed ones for evaluation.
    fn workbook(&self, notes: &[&Example], terms: Terms, seed: Option<u64>) -> Box<dyn Workbook>;

    /// What `predict` adds to a note's id.
    fn predict(
        &self,
        note: &Example,
        model: Language,
        words: &[String],
        detail: Detail,
        observer: &dyn Observer,
    ) -> Result<Scores>;
}

/// Exercises that are written out only when they are needed.
trait Workbook {
    /// For each exercise, its note and its number of tokens.
    fn contents(&self) -> Vec<(usize, usize)>;

    /// `draw` is new at each step of training, and absent in evaluation.
    fn exercise(&self, index: usize, draw: Option<u64>) -> Exercise;
}
