//! The formats that hold notes with their spans, and are no tables: brat, CoNLL and PubTator.

mod brat;
mod conll;
mod pubtator;
mod write;

use std::{io::Read, path::Path};

use clinlab_runs::Observer;
use clinlab_spec::Result;
use clinlab_table::{BadRows, Format, Place, Table, TableOptions, plain_name, read_all_lines};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use write::{ConllWriter, Unwritten, write_brat};

use crate::{Example, ExampleSchema, InputKind, Span, TargetKind};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum AnnotationFormat {
    Brat,
    Conll,
    Pubtator,
}

/// What the label of a span is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SpanLabels {
    /// The entity's type, such as `Disease`.
    Types,
    /// The entity's code, such as an ICD or MeSH code. An entity with several codes becomes one span for each code.
    Codes,
}

/// How annotations are written.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Annotations {
    pub format: AnnotationFormat,
    /// Unset, they are the codes in a multilabel task whose entities have any, and otherwise the types.
    pub labels: Option<SpanLabels>,
}

/// A span whose label is its type, with any codes that it is given.
struct Entity {
    span: Span,
    codes: Vec<String>,
    place: Place,
}

/// A note with its entities.
struct AnnotatedNote {
    id: String,
    text: String,
    entities: Vec<Entity>,
    place: Place,
}

/// Calls `visit` with each line, blank or not. A line may end in CR alone.
fn for_each_line(
    text: impl Read,
    file: &Place,
    mut visit: impl FnMut(Place, &str) -> Result<()>,
) -> Result<()> {
    read_all_lines(text, file, |place, lines| {
        lines.split('\r').try_for_each(|line| visit(place.clone(), line))
    })
}

/// The annotations that a table's `format` stands for, if it does, with the labels of the `known` ones.
pub(crate) fn of_format(format: Format, known: Option<Annotations>) -> Option<Annotations> {
    let format = match format {
        Format::Brat => AnnotationFormat::Brat,
        Format::Conll => AnnotationFormat::Conll,
        Format::Pubtator => AnnotationFormat::Pubtator,
        _ => return None,
    };
    Some(Annotations { format, labels: known.and_then(|it| it.labels) })
}

/// Whether the name of the file at `path` says that it is in PubTator's format, as `CDR_TestSet.PubTator.txt` does.
pub fn is_pubtator(path: &Path) -> bool {
    matches!(Format::of_path(path), None | Some(Format::Text | Format::Pubtator))
        && plain_name(path).to_string_lossy().to_lowercase().contains("pubtator")
}

/// How `path` is annotated, by the `format` that a user gave, its name, or the `known` annotations of the model's training data.
pub(crate) fn recognise(
    path: &Path,
    format: Option<Format>,
    known: Option<Annotations>,
    schema: ExampleSchema,
) -> Option<Annotations> {
    if format.is_some() || schema.input != InputKind::Text {
        return of_format(format?, known);
    }
    if path.is_dir() {
        // A folder of notes for a classifier may have held .ann files before those meant anything.
        let is_expected = schema == ExampleSchema::SPANS || known.is_some();
        return of_format(Format::Brat, known).filter(|_| is_expected && brat::has_annotations(path));
    }
    let named = Format::of_path(path);
    if is_pubtator(path) {
        return of_format(Format::Pubtator, known);
    }
    // A .txt file that needs no target is one note.
    let may_be_annotated =
        named.is_none() || (schema.has_target() && matches!(named, Some(Format::Text | Format::Tsv)));
    known.filter(|it| may_be_annotated && it.format != AnnotationFormat::Brat)
}

impl Annotations {
    pub fn read_path(
        self,
        path: &Path,
        options: &TableOptions,
        schema: ExampleSchema,
        observer: &dyn Observer,
    ) -> Result<Vec<Example>> {
        if self.format == AnnotationFormat::Brat {
            return self.examples(
                brat::read(path, &options.encoding, schema.has_target(), observer)?,
                schema,
                observer,
            );
        }
        self.read_stream(
            Table::open_with(path, &TableOptions { format: Some(Format::Text), ..options.clone() })?,
            schema,
            observer,
        )
    }

    pub fn read_stream(
        self,
        table: Table,
        schema: ExampleSchema,
        observer: &dyn Observer,
    ) -> Result<Vec<Example>> {
        let (file, text) = (table.place.clone(), table.into_text()?);
        let notes = match self.format {
            AnnotationFormat::Brat => {
                return Err(file.error("brat's annotations are a folder", "name the folder"));
            }
            AnnotationFormat::Conll => conll::read(text, &file, schema.has_target())?,
            AnnotationFormat::Pubtator => pubtator::read(text, &file)?,
        };
        if notes.is_empty() {
            return Err(file.error("it holds no note", "name a file with at least one"));
        }
        self.examples(notes, schema, observer)
    }

    fn examples(
        self,
        notes: Vec<AnnotatedNote>,
        schema: ExampleSchema,
        observer: &dyn Observer,
    ) -> Result<Vec<Example>> {
        if schema.has_target() && !schema.takes_spans() {
            let help = "choose the `spans` or the `multilabel` task, or give a table";
            return Err(notes[0]
                .place
                .error("annotated notes are labelled with spans, which this task does not use", help));
        }
        let has_codes =
            || notes.iter().flat_map(|note| &note.entities).any(|entity| !entity.codes.is_empty());
        let by_codes = self.labels.map_or_else(
            || schema.target == TargetKind::Labels && has_codes(),
            |labels| labels == SpanLabels::Codes,
        );
        let (mut examples, mut uncoded) = (Vec::new(), BadRows::default());
        for AnnotatedNote { id, text, entities, place } in notes {
            let mut spans = Vec::new();
            for Entity { span, codes, place } in entities.into_iter().filter(|_| schema.has_target()) {
                if !by_codes {
                    spans.push(span);
                } else if codes.is_empty() {
                    uncoded.add(&place, None);
                } else {
                    spans.extend(codes.into_iter().map(|label| Span { label, ..span.clone() }));
                }
            }
            let mut example = Example::new(id, text, Vec::new(), place).with_spans(spans);
            example.has_no_own_id = self.format == AnnotationFormat::Conll;
            examples.push(example);
        }
        uncoded.warn("an entity has no code, and so is left out,", observer);
        Ok(examples)
    }
}
