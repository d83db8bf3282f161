//! The forms, other than JSON Lines, in which `predict` writes.

use std::path::Path;

use clap::ValueEnum;
use clinlab_data::{ConllWriter, Example, ExampleSchema, Span, TargetKind, Unwritten, write_brat};
use clinlab_spec::{Error, Result};
use serde_json::{Map, Value};

use crate::{console::Console, new_folder::write_folder};

/// Writes the prediction for one note.
pub type WriteRow<'a> = &'a mut dyn FnMut(&Example, Map<String, Value>) -> Result<()>;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum OutputFormat {
    /// A JSON object for each note
    Jsonl,
    /// Lines of a note's id, a tab and a label, highest score first, as shared tasks expect
    Ranking,
    /// Lines of a note's id, a tab and a label, for the predicted labels only
    Labels,
    /// A token and its IOB2 tag on each line
    Conll,
    /// brat's .txt and .ann files, in the folder that `--output` names
    Brat,
}

/// A tagger's spans, or a coder's evidence.
fn spans_in(row: &Map<String, Value>) -> Result<Vec<Span>> {
    let spans = row
        .get("spans")
        .or_else(|| row.get("evidence"))
        .and_then(|spans| serde_json::from_value(spans.clone()).ok());
    spans.ok_or_else(|| {
        Error::input("this model does not predict spans")
            .help("name a tagger, or a model of `models/coder` or `models/phrases`")
    })
}

impl OutputFormat {
    pub fn validate(self, schema: ExampleSchema, folder: Option<&Path>) -> Result<()> {
        if (self == Self::Brat) != folder.is_some() {
            return Err(Error::input("`--output-format brat` and `--output` must be given together")
                .help("give both flags, or leave out `--output`: every other format is printed to stdout"));
        }
        if matches!(self, Self::Ranking | Self::Labels)
            && !matches!(schema.target, TargetKind::Class | TargetKind::Labels)
        {
            return Err(Error::input("only a multilabel or multiclass model ranks labels")
                .help("leave out `--output-format`"));
        }
        Ok(())
    }

    /// Lets `predict` pass each note and its prediction to a writer of this format, which is not JSON Lines.
    pub fn write(
        self,
        folder: Option<&Path>,
        Console { output, terminal, .. }: &Console,
        predict: impl FnOnce(WriteRow) -> Result<()>,
    ) -> Result<()> {
        if let Some(folder) = folder {
            let (mut unwritten, mut notes) = (Unwritten::default(), 0);
            write_folder(folder, |folder| {
                predict(&mut |note, row| {
                    notes += 1;
                    write_brat(folder, note, &spans_in(&row)?, &mut unwritten)
                })
            })?;
            unwritten.warn(terminal);
            terminal.say(format_args!("wrote {notes} notes, with their text, into {}", folder.display()));
        } else if self == Self::Conll {
            let mut writer = ConllWriter::default();
            predict(&mut |note, row| output.line(writer.document(note, &spans_in(&row)?)))?;
            writer.unwritten.warn(terminal);
        } else {
            predict(&mut |note, row| {
                let labels: Vec<&str> = match (self, &row["scores"], &row["predicted"]) {
                    (Self::Ranking, Value::Object(scores), _) => scores.keys().map(String::as_str).collect(),
                    (_, _, Value::Array(predicted)) => predicted.iter().filter_map(Value::as_str).collect(),
                    (_, _, predicted) => predicted.as_str().into_iter().collect(),
                };
                if labels.iter().chain([&note.id.as_str()]).any(|cell| cell.contains(['\t', '\n', '\r'])) {
                    return Err(note.place.error(
                        "the id or a label holds a tab or a line break",
                        "leave out `--output-format`",
                    ));
                }
                labels.into_iter().try_for_each(|label| output.line(format_args!("{}\t{label}", note.id)))
            })?;
        }
        Ok(())
    }

    /// Whether only its id says which note a prediction is of, so that ids must differ across files too.
    pub fn needs_distinct_ids(self) -> bool {
        !matches!(self, Self::Jsonl | Self::Conll)
    }
}
