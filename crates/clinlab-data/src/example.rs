//! One example, with its fields.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    ops::{Deref, DerefMut},
    sync::LazyLock,
};

use clinlab_mapped::Text;
use clinlab_table::Place;
use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::{ExampleSchema, GraphInput, Span, TargetKind, cleaning::Uncleaned};

/// An input with its target. An [`ExampleSchema`] says which of the fields are in use.
///
/// The fields of [`ExampleDetails`] are read and set as if they were the example's own. They take memory only once one is
/// set, which matters in an archive of millions of notes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Example {
    /// The example's id, unique in its file.
    pub id: CompactString,
    /// The note, or the first text that a generator might write.
    pub text: Text,
    /// The labels, sorted and distinct.
    pub labels: Vec<String>,
    /// The patient whose note this is.
    pub patient: Option<CompactString>,
    /// Where the example was read, for errors.
    pub place: Place,
    /// Whether the example was simulated.
    #[doc(hidden)]
    pub synthetic: bool,
    /// Whether the id only counts the examples, since their file gives none.
    pub(crate) has_no_own_id: bool,
    /// How many numbers cleaning has dropped from its text, or altered.
    pub(crate) dropped_numbers: u32,
    details: Option<Box<ExampleDetails>>,
}

/// The fields that a plain note lacks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExampleDetails {
    /// The second of two terms that are compared.
    pub paired_text: Option<String>,
    /// Any other texts that a generator might write.
    #[doc(hidden)]
    pub other_texts: Vec<String>,
    /// The reference texts that the note might be rewritten as. None is blank.
    pub outputs: Vec<String>,
    /// What a generator writes from.
    #[doc(hidden)]
    pub facts: GraphInput,
    /// The entities to find, or the evidence for the labels, sorted and distinct.
    pub spans: Vec<Span>,
    /// The number to predict, which is finite.
    pub number: Option<f64>,
    /// The cells of the further columns that features and subgroups read, trimmed. A missing value is blank.
    #[doc(hidden)]
    pub attributes: BTreeMap<String, String>,
    /// What the source says about the use of the example.
    #[doc(hidden)]
    pub metadata: Metadata,
}

impl Deref for Example {
    type Target = ExampleDetails;

    fn deref(&self) -> &ExampleDetails {
        static NONE: LazyLock<ExampleDetails> = LazyLock::new(ExampleDetails::default);
        self.details.as_deref().unwrap_or_else(|| &NONE)
    }
}

impl DerefMut for Example {
    fn deref_mut(&mut self) -> &mut ExampleDetails {
        self.details.get_or_insert_default()
    }
}

/// How every note that `data synth` writes begins, so that no copy of one can pass for real.
pub const SIMULATED: &str = "Simulated by clinlab.";

/// What a source says about the use of an example.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Metadata {
    /// The example's cell in a split column.
    pub split: Option<String>,
    /// Why the example is left out. It still takes part in splitting, so that every window on a cohort has one split.
    pub excluded: Option<String>,
    /// Why the example is left out if it falls in the test split.
    pub excluded_from_test: Option<String>,
    /// The example's text if it falls there.
    pub test_text: Option<Text>,
    /// Whether the example's file stores its labels as numbers.
    pub numeric_labels: bool,
    /// Whether a column for each label said yes or no, so that having none is an answer and no blank.
    pub has_label_flags: bool,
    /// Whether the example's row holds one triple in three columns, so that rows which are merged add theirs.
    pub has_triple_columns: bool,
    /// A rating as its file spells it, which is what the fingerprints of stored runs hold.
    pub written_number: Option<String>,
    /// What orders the note in a timeline.
    pub time: Option<f64>,
    /// The note before it was cleaned, where offsets may have to refer to that.
    pub(crate) uncleaned: Option<Uncleaned>,
}

impl Example {
    /// An example of no known patient.
    pub fn new(id: String, text: String, mut labels: Vec<String>, place: Place) -> Self {
        labels.sort_unstable();
        labels.dedup();
        let synthetic = text.starts_with(SIMULATED);
        Self { id: id.as_str().into(), text: text.into(), labels, place, synthetic, ..Self::default() }
    }

    /// The details, if any has been set.
    pub(crate) fn details_mut(&mut self) -> Option<&mut ExampleDetails> {
        self.details.as_deref_mut()
    }

    /// Takes the details away.
    pub(crate) fn take_details(&mut self) -> Option<Box<ExampleDetails>> {
        self.details.take()
    }

    /// The note in each form that the example holds.
    pub(crate) fn texts_mut(&mut self) -> impl Iterator<Item = &mut Text> {
        let metadata = self.details.iter_mut().map(|details| &mut details.metadata);
        let others = metadata.flat_map(|Metadata { test_text, uncleaned, .. }| {
            test_text.iter_mut().chain(uncleaned.iter_mut().flat_map(|uncleaned| &mut uncleaned.parts))
        });
        [&mut self.text].into_iter().chain(others)
    }

    /// The same example with these `spans`, whose labels it then has too.
    #[must_use]
    pub fn with_spans(mut self, spans: Vec<Span>) -> Self {
        self.labels.extend(spans.iter().map(|span| span.label.clone()));
        self.labels.sort_unstable();
        self.labels.dedup();
        self.add_spans(spans);
        self
    }

    pub(crate) fn add_spans(&mut self, spans: Vec<Span>) {
        if spans.is_empty() && self.spans.is_empty() {
            return;
        }
        self.spans.extend(spans);
        self.spans.sort_unstable();
        self.spans.dedup();
    }

    /// How many numbers cleaning has dropped from its text, or altered.
    #[doc(hidden)]
    pub fn numbers_dropped_by_cleaning(&self) -> usize {
        self.dropped_numbers as usize
    }

    /// The labels, the spans, the outputs or the number as text, for a fingerprint.
    pub(crate) fn target_texts(&self, schema: ExampleSchema) -> Vec<Cow<'_, str>> {
        if schema.target == TargetKind::Spans {
            return self
                .spans
                .iter()
                .map(|span| format!("{} {} {}", span.start, span.end, span.label).into())
                .collect();
        }
        if schema.target == TargetKind::Output {
            return self.outputs.iter().map(Cow::from).collect();
        }
        let number =
            self.metadata.written_number.clone().or_else(|| self.number.map(|number| number.to_string()));
        self.classes(schema).map(Cow::from).chain(number.map(Cow::from)).collect()
    }

    /// The example's labels, with every spelling of an outcome as `1` or `0`.
    pub(crate) fn classes(&self, schema: ExampleSchema) -> impl Iterator<Item = &str> {
        self.labels.iter().map(move |label| {
            match outcome(label).filter(|_| schema.target == TargetKind::Binary) {
                Some(true) => "1",
                Some(false) => "0",
                None => label,
            }
        })
    }
}

/// Reads the usual spellings of yes and no.
pub fn outcome(text: &str) -> Option<bool> {
    match (text.trim().to_lowercase().as_str(), text.trim().parse::<f64>()) {
        ("true" | "yes" | "y", _) | (_, Ok(1.0)) => Some(true),
        ("false" | "no" | "n", _) | (_, Ok(0.0)) => Some(false),
        _ => None,
    }
}

#[cfg(all(test, target_pointer_width = "64"))]
mod tests {
    #[test]
    fn a_plain_note_is_as_small_as_the_manual_says() {
        assert_eq!(size_of::<super::Example>(), 128);
    }
}
