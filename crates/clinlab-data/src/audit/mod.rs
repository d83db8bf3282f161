//! Finds the ways in which held-out examples could inform a model, and closes those that it can.

mod hex_bytes;
mod near_duplicates;
mod overlaps;
mod provenance;
mod sketches;

use clinlab_runs::{Leak, LeakKind};
use clinlab_spec::Resolved;
pub(crate) use near_duplicates::{Clusters, NearDuplicates};
pub(crate) use overlaps::Overlaps;
pub(crate) use provenance::HeldOutDigests;
pub use provenance::Provenance;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Corpus, Example, Prepared};

/// Two patients may well have the same text if it has fewer words than this.
const SHORT_TEXT_WORDS: usize = 30;

/// What to do when training data overlaps a held-out set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LeakPolicy {
    /// Examples that overlap a held-out split are left out of training, and counted. The test split never changes.
    #[default]
    Exclude,
    /// Any leak is an error.
    Refuse,
    /// The overlapping examples are kept, as a paper's protocol may require, and reports name the leak.
    Allow,
}

/// How to handle data leakage between the training data and the held-out sets.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Audit {
    /// What happens when a held-out example shares a patient, an id or a text with the training data.
    pub leaks: LeakPolicy,
}

/// Whether the example has a named patient and a text so short that another patient could have it by chance.
fn has_stock_text(example: &Example) -> bool {
    let is_short = |text: &str| near_duplicates::word_count(text) < SHORT_TEXT_WORDS;
    // The start of a long note settles the question.
    let start = &example.text[..example.text.floor_char_boundary(512)];
    example.patient.is_some() && is_short(start) && is_short(&example.text)
}

/// The leaks of a model that is given something of each reference before it writes.
pub(crate) fn told_references(data: &Prepared) -> Vec<Leak> {
    let leak = |(set, examples): (&str, &[Example])| {
        let message = format!(
            "leak: the graph encoder reads the references of all {} examples in `{set}`, which no new input has",
            examples.len()
        );
        Leak::new(LeakKind::Reference, set, "encoder.graph", examples.len(), message)
    };
    data.held_out().map(leak).collect()
}

/// The `fit_on` keys that name this split.
pub(crate) fn fitted_on<'a>(
    split: &'a str,
    resolved: &'a Resolved,
) -> impl Iterator<Item = &'static str> + 'a {
    let names_it = move |key: &&str| {
        resolved
            .value(key)
            .and_then(|splits| splits.as_array())
            .is_some_and(|splits| splits.contains(&split.into()))
    };
    ["tokenizer.fit_on", "embedding.fit_on"].into_iter().filter(names_it)
}

/// A leak for each held-out split that a vocabulary or word vectors are fitted on.
pub(crate) fn fitted_on_held_out(corpus: &Corpus, resolved: &Resolved) -> Vec<Leak> {
    let held_out = corpus.splits().into_iter().skip(1).filter(|(_, examples)| !examples.is_empty());
    let leaks = held_out.flat_map(|(split, examples)| {
        fitted_on(split, resolved).map(move |key| {
            let message = format!("leak: `{key}` reads the texts of the `{split}` split");
            Leak::new(LeakKind::Fitted, split, key.trim_end_matches(".fit_on"), examples.len(), message)
        })
    });
    leaks.collect()
}
