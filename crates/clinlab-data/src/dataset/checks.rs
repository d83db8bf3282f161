//! Refuses examples that a task could not train on, or be scored on.

use clinlab_spec::{Error, Result};
use clinlab_table::BadRows;

use crate::{Corpus, Example, ExampleSchema, Span, TargetKind, label_rules::ranked};

/// An error if a classifier is to be scored on `examples`, which messages call `name`, and none of them has a label.
pub fn check_has_labels(name: &str, examples: &[Example], schema: ExampleSchema) -> Result<()> {
    let needs_labels =
        matches!(schema.target, TargetKind::Binary | TargetKind::Class) || schema.takes_spans();
    match examples.first() {
        Some(first) if needs_labels && examples.iter().all(|example| example.labels.is_empty()) => {
            Err(first.place.error(
                format!("no label is given for any of the {} examples of {name}, so it cannot be scored", examples.len()),
                "fill in its labels, or check the column and the rules of [labels]; `clinlab predict` takes unlabelled notes",
            ))
        }
        _ => Ok(()),
    }
}

impl Corpus {
    /// For a binary task that is not being trained: an error if there are more than two outcomes.
    #[doc(hidden)]
    pub fn check_outcomes(&self) -> Result<()> {
        let usual: Vec<_> =
            ranked(self.labelled(), ExampleSchema::BINARY).iter().take(2).map(|(label, _)| *label).collect();
        let others = self
            .labelled()
            .filter(|one| one.classes(ExampleSchema::BINARY).any(|label| !usual.contains(&label)));
        BadRows::from_iter(others.map(|example| &example.place)).refuse(
            "a binary task has a third label",
            "use the same two throughout, or choose the `multiclass` task",
        )
    }

    /// An error if there is nothing to train or to validate on.
    #[doc(hidden)]
    pub fn check_usable(&self) -> Result<()> {
        let empty = self.splits().into_iter().take(2).find(|(_, examples)| examples.is_empty());
        empty.map_or(Ok(()), |(name, _)| {
            let flow: String = self.flow.iter().map(|stage| format!("\n  {stage}")).collect();
            Err(Error::input(format!("no example is left in the `{name}` split:{flow}")).help(
                "give more data, or change the option in [data], [split] or [labels] that leaves the examples out",
            ))
        })
    }
}

/// An error for the examples whose target is not what `schema` asks for, which a plug-in's source may give.
pub(super) fn check_targets(corpus: &Corpus, schema: ExampleSchema) -> Result<()> {
    let examples = corpus.labelled().filter(|example| example.metadata.excluded.is_none());
    let (cause, is_wrong): (_, fn(&Example) -> bool) = match schema.target {
        TargetKind::Binary | TargetKind::Class => ("there are several labels", |it| it.labels.len() > 1),
        TargetKind::Output => ("there is no reference text", |it| it.outputs.is_empty()),
        TargetKind::Number => ("there is no finite number", |it| !it.number.is_some_and(f64::is_finite)),
        TargetKind::Labels | TargetKind::Spans => ("a span lies outside its note", |it| {
            let length = if it.spans.is_empty() { 0 } else { it.offsets().count() };
            it.spans.iter().flat_map(Span::parts).any(|part| part.is_empty() || part.end > length)
        }),
        _ => return Ok(()),
    };
    let wrong: BadRows = examples.filter(|example| is_wrong(example)).map(|example| &example.place).collect();
    wrong.refuse(cause, "give each example one target, or choose another task")
}
