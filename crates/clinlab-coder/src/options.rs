//! The options of the phrase list and of the coder.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

/// Where phrases come from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PhraseSource {
    /// Mined from which notes have each label.
    Labels,
    /// The notes' evidence spans.
    Spans,
    /// The labels' titles and synonyms. A label that is made of words is its own title.
    Titles,
}

/// How phrases are collected.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PhraseOptions {
    /// Where phrases come from. A source that the data lacks gives none.
    #[default(vec![PhraseSource::Labels, PhraseSource::Spans, PhraseSource::Titles])]
    #[schemars(length(min = 1, max = 3))]
    sources: Vec<PhraseSource>,
    /// The most words in a phrase that is mined from the labels.
    #[default(3)]
    #[schemars(range(min = 1, max = 8))]
    pub(crate) max_words: usize,
}

impl PhraseOptions {
    /// Whether phrases come from `source`.
    pub fn uses(&self, source: PhraseSource) -> bool {
        self.sources.contains(&source)
    }
}

/// What a coder uses beside exact phrases.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Part {
    /// Phrases whose words are reordered, apart or spelt otherwise.
    Fuzzy,
    /// Synonyms, translations and other spellings of the titles' words, learnt from the phrases and the notes.
    Alignment,
    /// The words around a mention, which may deny it or give it to a relative.
    Context,
    /// How like the whole note is to each label's training notes, and which labels go together.
    Topics,
    /// Logistic regression on tf-idf, for the commonest labels.
    Linear,
}

/// How a coder is built.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CoderOptions {
    /// How phrases are collected.
    #[serde(flatten)]
    pub phrases: PhraseOptions,
    /// What the coder uses beside exact phrases.
    #[default(vec![Part::Fuzzy, Part::Alignment, Part::Context, Part::Topics, Part::Linear])]
    #[schemars(length(max = 5))]
    parts: Vec<Part>,
    /// The folds of the cross-validation on whose held-out predictions the trees are fitted.
    #[default(10)]
    #[schemars(range(min = 2, max = 50))]
    pub(crate) folds: usize,
}

impl CoderOptions {
    pub(crate) fn has(&self, part: Part) -> bool {
        self.parts.contains(&part)
    }
}
