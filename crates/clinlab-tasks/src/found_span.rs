//! A span that a model has found, as its predictions give it.

use std::ops::Range;

use clinlab_data::Offsets;
use serde::Serialize;

/// A span in the bytes of the text that a model read.
#[derive(Clone)]
pub struct ScoredSpan {
    pub bytes: Range<usize>,
    pub label: String,
    pub score: f64,
}

/// The same in the characters of the note as it was given.
#[derive(Clone, Serialize)]
pub struct FoundSpan {
    pub start: usize,
    pub end: usize,
    pub label: String,
    /// A run's stored predictions leave this out, since they hold no note's text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    pub score: f64,
}

impl ScoredSpan {
    pub fn found(&self, offsets: &Offsets, with_text: bool) -> FoundSpan {
        let Range { start, end } = offsets.characters(self.bytes.clone());
        let text = with_text.then(|| offsets.quote(start..end).into());
        FoundSpan { start, end, label: self.label.clone(), text, score: self.score }
    }
}
