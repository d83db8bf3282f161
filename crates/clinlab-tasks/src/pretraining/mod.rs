//! The `masked-lm` and `language-model` tasks, which learn from text alone.

mod components;
mod masked;
mod mlm_dataset;
mod next_word;
mod notes;
mod passages;
mod pipeline;
mod predictor;
mod record;
mod tokenized_notes;
mod totals;

use clinlab_data::Example;
use clinlab_models::{LmSample, Pretraining};
use clinlab_runs::{CountedWarning, Observer, Report, Scores};
use clinlab_spec::Result;
use clinlab_text::{Vocabulary, lost_numbers};
pub(crate) use masked::MaskedLm;
pub(crate) use next_word::NextWord;
use notes::LmNotes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use totals::Measure;

use crate::{Detail, Language, unread::NoteWarnings};

/// What both tasks ask.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct SentenceOptions {
    /// The fraction of the training notes that is held out, by patient, to choose the epoch. The validation split is
    /// not used for this, because a later stage is validated on it.
    #[default(0.02)]
    #[schemars(range(max = 0.5), extend("exclusiveMinimum" = 0))]
    holdout_share: f64,
    /// A sentence with fewer characters than this is joined to the previous sentence.
    #[default(20)]
    min_sentence_characters: usize,
    /// Whether digits are removed from the notes before pretraining, as in the ClinicalBERT authors' code.
    drop_digits: bool,
}

impl SentenceOptions {
    fn sentences(&self, text: &str) -> Vec<String> {
        let text =
            if self.drop_digits { &text.replace(|letter: char| letter.is_ascii_digit(), "") } else { text };
        clinlab_text::segments::sentences(text, self.min_sentence_characters)
            .into_iter()
            .map(String::from)
            .collect()
    }

    /// How many of the numbers in `text` are removed.
    fn dropped_numbers(&self, text: &str) -> u32 {
        if self.drop_digits { lost_numbers(text, || "") as u32 } else { 0 }
    }

    /// Says what is not read of the `notes` of `set`, or not asked of them, in their `dataset`.
    fn warn_of_unread_text(
        &self,
        set: &str,
        notes: &[&Example],
        dataset: &dyn LmDataset,
        observer: &dyn Observer,
    ) {
        let warnings = NoteWarnings::new(Some(set), notes.iter().copied(), observer);
        warnings.count(CountedWarning::NO_KNOWN_WORD, None, |note| dataset.has_no_known_word(note));
        warnings.count_cleaned_numbers();
        warnings.count_numbers(CountedWarning::TASK_DROPS_NUMBERS, |note| dataset.dropped_numbers(note));
        if let Some(reason) = dataset.why_no_next_sentence() {
            observer.report(Report::Warning(&format!(
                "{set}: next-sentence prediction is left out, and has no accuracy or loss: {reason}"
            )));
        }
    }
}

/// What a model's guesses are among.
#[derive(Clone, Copy)]
struct OutputVocabulary<'a> {
    vocabulary: &'a dyn Vocabulary,
    /// What [`PretrainingMethod::words`] gave.
    words: &'a [String],
}

/// What a pretrained language model gives for one note.
#[derive(Serialize)]
#[serde(untagged)]
pub enum LmPrediction {
    /// The ids as they are read, what is predicted at each mask, and the last hidden states if all detail is asked for.
    Masked {
        ids: Vec<u32>,
        masks: Vec<MaskPrediction>,
        #[serde(skip_serializing_if = "Option::is_none")]
        states: Option<Vec<Vec<f32>>>,
    },
    /// The note's perplexity and accuracy.
    NextWord(Scores),
}

/// What is predicted at one mask.
#[derive(Serialize)]
#[serde(untagged)]
pub enum MaskPrediction {
    Likeliest { position: usize, scores: Scores },
    Logits { position: usize, logits: Vec<f32> },
}

/// What sets one kind of pretraining apart.
trait PretrainingMethod: Send + Sync {
    fn reading(&self) -> &SentenceOptions;

    fn pretraining(&self) -> Pretraining;

    fn measures(&self) -> Vec<Measure>;

    /// The most tokens in a sample, if the encoder must have room for them.
    fn length(&self) -> usize {
        0
    }

    /// The answers, if they are not the vocabulary's tokens.
    fn words(&self, _notes: &LmNotes, _vocabulary: &dyn Vocabulary, _: &dyn Observer) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The samples for training under a `seed`, or else the fixed ones for evaluation.
    fn dataset(
        &self,
        notes: &LmNotes,
        outputs: OutputVocabulary,
        seed: Option<u64>,
        observer: &dyn Observer,
    ) -> Result<Box<dyn LmDataset>>;

    /// What `predict` adds to a note's id.
    fn predict(
        &self,
        note: &Example,
        model: Language,
        words: &[String],
        detail: Detail,
        observer: &dyn Observer,
    ) -> Result<LmPrediction>;
}

/// Samples that are written out only when they are needed.
trait LmDataset {
    /// The number of samples.
    fn samples(&self) -> usize;

    /// The note that a sample is from.
    fn note(&self, index: usize) -> usize;

    /// The number of tokens in a sample.
    fn length(&self, index: usize) -> usize;

    /// How many numbers `task.drop_digits` takes out of a note.
    fn dropped_numbers(&self, note: usize) -> usize;

    /// The number of tokens or words that a sample asks for, whatever is drawn.
    fn answers(&self, index: usize) -> usize;

    /// Whether the vocabulary lacks every word of a note.
    fn has_no_known_word(&self, _note: usize) -> bool {
        false
    }

    /// Why next-sentence prediction is not asked, though the task has it.
    fn why_no_next_sentence(&self) -> Option<&'static str> {
        None
    }

    /// `draw` is new at each step of training, and absent in evaluation.
    fn sample(&self, index: usize, draw: Option<u64>) -> LmSample;
}
