//! The options of the phrase list and of the coder.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

/// Where phrases come from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PhraseSource {
    /// Phrases are mined from the training notes, by how well they predict which notes have each label.
    Labels,
    /// Phrases are taken from the notes' evidence spans.
    Spans,
    /// Phrases are taken from the labels' titles and synonyms. A label that is made of words is its own title.
    Titles,
}

/// How phrases are collected.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PhraseOptions {
    /// Where phrases come from. A source that the data lacks contributes no phrases.
    #[default(vec![PhraseSource::Labels, PhraseSource::Spans, PhraseSource::Titles])]
    #[schemars(length(min = 1, max = 3))]
    sources: Vec<PhraseSource>,
    /// The maximum number of words in a phrase from the `labels` source.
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
    /// Fuzzy matches of phrases, whose words may be reordered, separated or spelt differently.
    Fuzzy,
    /// Synonyms, translations and other spellings of the titles' words, learnt from the phrases and the notes.
    Alignment,
    /// The words around a mention, which may negate it or attribute it to a relative.
    Context,
    /// The similarity of the whole note to each label's training notes, and which labels occur together.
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
    /// What the coder uses in addition to exact matches of phrases.
    #[default(vec![Part::Fuzzy, Part::Alignment, Part::Context, Part::Topics, Part::Linear])]
    #[schemars(length(max = 5))]
    parts: Vec<Part>,
    /// The number of cross-validation folds. The boosted trees are fitted on the folds' held-out predictions.
    #[default(10)]
    #[schemars(range(min = 2, max = 50))]
    pub(crate) folds: usize,
}

impl CoderOptions {
    pub(crate) fn has(&self, part: Part) -> bool {
        self.parts.contains(&part)
    }
}
