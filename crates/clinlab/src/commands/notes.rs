//! The files or the stream that a command reads.

use std::{
    io::{BufRead, BufReader, IsTerminal, stdin},
    path::Path,
};

use clap::Args;
use clinlab_data::{Blanks, Cleaning, Columns, Example, ExampleSchema, Layout, RepeatedIds};
use clinlab_experiment::Model;
use clinlab_spec::{AtPath, Error, Result};
use clinlab_table::{DateOrder, Format, Quotes, Table};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::terminal::Terminal;

pub const STDIN: &str = "-";

#[derive(Args)]
pub struct ReadFlags {
    /// Read as jsonl, csv, tsv, parquet, feather, txt, brat, conll or pubtator, whatever the extension
    #[arg(long)]
    format: Option<Format>,
    /// The encoding of text that is not UTF-8, such as windows-1252
    #[arg(long)]
    encoding: Option<String>,
    /// What a double quote means in CSV or TSV: standard (it encloses a cell) or literal
    #[arg(long, value_name = "RULE", value_parser = rule::<Quotes>)]
    quotes: Option<Quotes>,
    /// How to read a timeline's dates, such as 03/04/2020: dmy or mdy
    #[arg(long, value_name = "ORDER", value_parser = rule::<DateOrder>)]
    date_order: Option<DateOrder>,
    /// What divides the labels in a cell
    #[arg(long, value_name = "TEXT")]
    label_separator: Option<String>,
    /// What divides the keywords in a cell
    #[arg(long, value_name = "TEXT")]
    keyword_separator: Option<String>,
    /// Name the column of text, labels, spans, id, patient, time, keywords or triples, such as text=Note, or patient=false
    /// or time=false for none; may be repeated
    #[arg(long = "column", value_name = "KEY=NAME", value_parser = mapping)]
    columns: Vec<(String, Value)>,
    /// What becomes of rows with the same id: refuse, first, merge or join
    #[arg(long, value_name = "RULE", value_parser = rule::<RepeatedIds>)]
    repeated_ids: Option<RepeatedIds>,
    /// What becomes of rows with no label: refuse, drop or keep
    #[arg(long, value_name = "RULE", value_parser = rule::<Blanks>)]
    blank_labels: Option<Blanks>,
    #[arg(skip)]
    pub as_timeline: bool,
    /// What stands in for the model's own.
    #[arg(skip)]
    pub cleaning: Option<Cleaning>,
}

fn rule<T: DeserializeOwned>(word: &str) -> serde_json::Result<T> {
    serde_json::from_value(word.into())
}

fn mapping(text: &str) -> Result<(String, Value), &'static str> {
    match text.split_once('=') {
        Some((key @ ("patient" | "time" | "spans"), "false")) => Ok((key.into(), false.into())),
        Some((
            key @ ("text" | "labels" | "spans" | "id" | "patient" | "time" | "keywords" | "triples"),
            name,
        )) => Ok((key.into(), name.into())),
        _ => Err("write text, labels, spans, id, patient, time, keywords or triples, then = and a name"),
    }
}

impl ReadFlags {
    /// How `model`'s own notes were read, but for what the flags say.
    pub fn layout(&self, model: &Model, schema: ExampleSchema) -> Layout {
        let mut layout = Layout::default();
        (layout.encoding, layout.as_timeline, layout.cleaning) =
            (self.encoding.clone(), self.as_timeline, self.cleaning);
        [layout.label_separator, layout.keyword_separator] = [&self.label_separator, &self.keyword_separator]
            .map(|given| given.clone().filter(|text| !text.is_empty()));
        layout.columns = serde_json::from_value::<Columns>(self.columns.iter().cloned().collect()).ok();
        (layout.repeated_ids, layout.blank_labels) = (self.repeated_ids, self.blank_labels);
        (layout.quotes, layout.date_order) = (self.quotes, self.date_order);
        layout.keeps_blank_rows = !schema.has_target();
        layout.following(model.layout(), schema)
    }

    pub fn read(
        &self,
        path: &Path,
        model: &Model,
        schema: ExampleSchema,
        terminal: &Terminal,
    ) -> Result<Vec<Example>> {
        let layout = self.layout(model, schema);
        if path != Path::new(STDIN) {
            return layout.read_path(path, self.format, schema, terminal);
        }
        if stdin().is_terminal() {
            terminal.say("reading stdin; end it with Ctrl-D");
        }
        let mut input = BufReader::new(stdin());
        let start = input.fill_buf().reading(Path::new("stdin"))?;
        if start.is_empty() {
            return Err(Error::input("stdin is empty").help("name a file, or pipe notes in"));
        }
        let is_json = start.iter().find(|byte| byte.is_ascii_graphic()) == Some(&b'{');
        let format = self.format.unwrap_or(if is_json || schema.has_target() {
            Format::JsonLines
        } else {
            Format::Text
        });
        if self.format.is_none() && format == Format::Text {
            terminal.say("reading stdin as one example; for a table, pass `--format`");
        }
        layout.read(Table::stream("stdin", input, format), "stdin", schema, terminal)
    }
}
