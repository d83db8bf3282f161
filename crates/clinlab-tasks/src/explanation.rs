//! What lies behind one prediction.

use std::ops::Range;

use serde::Serialize;

/// What the weights of a label's evidence are.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Shares of its attention.
    Attention,
    /// What each word adds to its logit.
    Weights,
    /// How far its logit falls when a passage is left out.
    Omission,
}

/// One label of a note.
pub struct Evidence {
    /// Its name.
    pub label: String,
    /// Its probability.
    pub score: f64,
    /// Whether it is predicted.
    pub predicted: bool,
    /// The bytes of the note that speak for it, each with its weight, from the heaviest.
    pub passages: Vec<(Range<usize>, f64)>,
}

/// A run of a generated text.
#[derive(Serialize)]
pub struct Piece {
    /// With any space before it.
    pub text: String,
    /// Where it was copied from, if it was.
    pub source: Option<Source>,
}

/// The likeliest origin of a copied [`Piece`].
#[derive(Serialize)]
pub struct Source {
    /// A keyword, an entity or a relation, as the input has it.
    pub name: String,
    /// `keywords` or `graph`.
    pub from: &'static str,
    /// That it was copied at all.
    pub probability: f32,
}

/// A classifier's or a generator's.
pub enum Explanation {
    /// From the best label down.
    Labels(Method, Vec<Evidence>),
    /// In order.
    Text(Vec<Piece>),
}
