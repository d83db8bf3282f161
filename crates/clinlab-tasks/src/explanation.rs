//! What lies behind one prediction.

use std::ops::Range;

use serde::Serialize;

/// What the weights of a label's evidence are.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AttributionMethod {
    /// Each passage's share of the label's attention.
    Attention,
    /// What each word adds to its logit.
    Weights,
    /// How far the label's logit falls when a passage is left out.
    Omission,
    /// The score of each span that the model has found.
    Spans,
}

/// One label of a note.
pub struct Evidence {
    /// The label's name.
    pub label: String,
    /// The label's probability.
    pub score: f64,
    /// Whether the label is predicted.
    pub predicted: bool,
    /// The bytes of the note that speak for it, each with its weight, from the heaviest.
    pub passages: Vec<(Range<usize>, f64)>,
}

/// A run of a generated text.
#[derive(Serialize)]
pub struct Piece {
    /// The token's text, with any space before it.
    pub text: String,
    /// Where the token was copied from, if it was.
    pub source: Option<CopySource>,
}

/// The likeliest origin of a copied [`Piece`].
#[derive(Serialize)]
pub struct CopySource {
    /// A keyword, an entity or a relation, as the input has it.
    pub name: String,
    /// `keywords` or `graph`.
    pub from: &'static str,
    /// The probability that the token was copied, given that it was generated.
    pub probability: f32,
}

/// A classifier's, a tagger's or a generator's.
pub enum Explanation {
    /// From the best label down.
    Labels(AttributionMethod, Vec<Evidence>),
    /// In order.
    Text(Vec<Piece>),
}
