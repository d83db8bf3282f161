//! Coders that find each label's mentions in a note, and so learn from few notes.
//!
//! A [`PhraseList`] scores a label by its best phrase. A [`Coder`] also matches phrases and titles fuzzily, and lets boosted
//! trees weigh each mention and then each label. Neither knows any language or code system.

mod alignment;
mod candidates;
mod centroids;
mod coder;
mod context;
mod data;
mod detector;
mod edits;
mod fuzzy;
mod lexicon;
mod linear;
mod logistic;
mod matchers;
mod mentions;
mod mining;
mod ngrams;
mod options;
mod phrase_list;
mod phrases;
mod scored;
mod similar;
mod spelling;
mod stacking;
mod trees;
mod words;

pub use coder::Coder;
pub use data::{Label, LabelledText};
pub use options::{CoderOptions, PhraseOptions, PhraseSource};
pub use phrase_list::PhraseList;
pub use scored::{ListedPhrase, ScoredLabel, ScoredNote};
