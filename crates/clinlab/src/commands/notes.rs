//! The files or the stream that a command reads.

use std::{
    io::{BufRead, BufReader, IsTerminal, Stdin, stdin},
    path::{Path, PathBuf},
};

use clap::Args;
use clinlab_data::{
    BlankKeywords, Blanks, Cleaning, Columns, Example, ExampleSchema, Layout, RepeatedIds, RepeatedTexts,
};
use clinlab_experiment::Model;
use clinlab_spec::{AtPath, Error, InputPaths, Result, expand_glob};
use clinlab_table::{DateOrder, Format, Quotes, SetIn, TableOptions};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::terminal::Terminal;

pub const STDIN: &str = "-";
/// What messages call stdin.
pub const STDIN_NAME: &str = "stdin";

#[derive(Args, Clone)]
pub struct ReadFlags {
    /// The input format, overriding the file's extension: jsonl, json, csv, tsv, xlsx, parquet, arrow, txt, brat, conll
    /// or pubtator
    #[arg(long)]
    format: Option<Format>,
    /// Whether a CSV, TSV or Excel table has a header row; without one, columns are numbered from 1
    #[arg(long, value_name = "true|false")]
    header: Option<bool>,
    /// The sheet to read from an Excel workbook
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The character that separates the cells of a CSV or TSV file
    #[arg(long, value_name = "CHARACTER")]
    delimiter: Option<String>,
    /// The encoding of the input if it is not UTF-8, such as windows-1252
    #[arg(long)]
    encoding: Option<String>,
    /// How to read a double quote in CSV or TSV: standard (it encloses a cell) or literal (it is an ordinary character)
    #[arg(long, value_name = "RULE", value_parser = rule::<Quotes>)]
    quotes: Option<Quotes>,
    /// For `--timeline`, whether a date such as 03/04/2020 has the day first (dmy) or the month first (mdy)
    #[arg(long, value_name = "ORDER", value_parser = rule::<DateOrder>)]
    date_order: Option<DateOrder>,
    /// The separator between the labels in a cell
    #[arg(long, value_name = "TEXT")]
    label_separator: Option<String>,
    /// The separator between the keywords in a cell
    #[arg(long, value_name = "TEXT")]
    keyword_separator: Option<String>,
    /// Say which column holds a field, such as text=Note; may be repeated.
    ///
    /// KEY is text, labels, target, spans, id, patient, time, keywords or triples.
    ///
    /// Write patient=false or time=false if there is no such column. With `--header`, a number is a column's position.
    ///
    /// If the text, labels or triples are in several columns, repeat that key for each column.
    #[arg(long = "column", value_name = "KEY=NAME", value_parser = mapping)]
    columns: Vec<(String, String)>,
    /// What to do with rows that share an id: refuse (an error), first (keep the first), merge (each row gives a label)
    /// or join (each row gives part of the text)
    #[arg(long, value_name = "RULE", value_parser = rule::<RepeatedIds>)]
    repeated_ids: Option<RepeatedIds>,
    /// What to do with rows that have no label: refuse (an error), drop or keep
    #[arg(long, value_name = "RULE", value_parser = rule::<Blanks>)]
    blank_labels: Option<Blanks>,
    /// What to do with rows that have no text: refuse (an error), drop or keep
    #[arg(long, value_name = "RULE", value_parser = rule::<Blanks>)]
    blank_texts: Option<Blanks>,
    /// What to do with rows that have no keyword and no triple: refuse (an error) or drop
    #[arg(long, value_name = "RULE", value_parser = rule::<BlankKeywords>)]
    blank_keywords: Option<BlankKeywords>,
    /// What to do with rows that have the same text: keep, or merge (into one example with all their labels)
    #[arg(long, value_name = "RULE", value_parser = rule::<RepeatedTexts>)]
    repeated_texts: Option<RepeatedTexts>,
    #[arg(skip)]
    pub as_timeline: bool,
    #[arg(skip)]
    pub reads_any_references: bool,
    /// What stands in for the model's own.
    #[arg(skip)]
    pub cleaning: Option<Cleaning>,
}

fn rule<T: DeserializeOwned>(word: &str) -> serde_json::Result<T> {
    serde_json::from_value(word.into())
}

fn mapping(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((
            key @ ("text" | "labels" | "target" | "references" | "spans" | "id" | "patient" | "time"
            | "keywords" | "triples"),
            name,
        )) => Ok((key.into(), name.into())),
        _ => Err(
            "write text, labels, target, spans, id, patient, time, keywords or triples, then = and a name",
        ),
    }
}

/// `paths`, with each glob that the shell left as it was replaced by what it matches.
pub fn expand_globs(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    Ok(paths.iter().map(|path| expand_glob(path)).collect::<Result<Vec<_>>>()?.concat())
}

impl ReadFlags {
    /// What `--column` says. Digits are a position only where it is known whether there is a header.
    fn columns(&self, model: &Model) -> Result<Columns> {
        let takes_numbers = self.header.or(model.layout().table.header).is_some();
        let mut columns = Map::new();
        for (key, name) in &self.columns {
            let name: Value = match (key.as_str(), name.as_str(), name.parse::<usize>()) {
                ("patient" | "time" | "spans", "false", _) => false.into(),
                (_, _, Ok(number @ 1..)) if takes_numbers => number.into(),
                _ => name.as_str().into(),
            };
            match columns.entry(key).or_insert(Value::Null) {
                unset @ Value::Null => *unset = name,
                Value::Array(names) => names.push(name),
                first => *first = vec![first.take(), name].into(),
            }
        }
        serde_json::from_value(columns.into()).map_err(|_| {
            Error::input("`--column` repeats a key that takes one column")
                .help("repeat only text, labels or triples")
        })
    }

    /// How `model`'s own notes were read, but for what the flags say.
    pub fn layout(&self, model: &Model, schema: ExampleSchema) -> Result<Layout> {
        let mut layout = Layout::default();
        layout.table = TableOptions {
            format: self.format,
            header: self.header,
            sheet: self.sheet.clone(),
            delimiter: self.delimiter.clone(),
            encoding: self.encoding.clone(),
            quotes: self.quotes,
            set_in: SetIn::Flags,
        };
        if layout.table.delimiter.is_some() && layout.table.delimiter_byte().is_none() {
            return Err(Error::input("`--delimiter` is not a valid delimiter")
                .help("give one ASCII character, or \\t"));
        }
        (layout.as_timeline, layout.cleaning, layout.date_order) =
            (self.as_timeline, self.cleaning, self.date_order);
        [layout.label_separator, layout.keyword_separator] = [&self.label_separator, &self.keyword_separator]
            .map(|given| given.clone().filter(|text| !text.is_empty()));
        layout.columns = Some(self.columns(model)?);
        (layout.repeated_ids, layout.repeated_texts) = (self.repeated_ids, self.repeated_texts);
        (layout.blank_labels, layout.blank_texts) = (self.blank_labels, self.blank_texts);
        layout.blank_keywords = self.blank_keywords;
        layout.keeps_blank_rows = !schema.has_target();
        layout.reads_any_references = self.reads_any_references;
        Ok(layout.following(model.layout(), schema))
    }

    /// Reads `paths` as one set.
    pub fn read(
        &self,
        paths: &[PathBuf],
        label_files: &[PathBuf],
        model: &Model,
        schema: ExampleSchema,
        terminal: &Terminal,
    ) -> Result<Vec<Example>> {
        let layout = self.layout(model, schema)?;
        if paths != [Path::new(STDIN)] || !label_files.is_empty() {
            let [paths, label_files] =
                [expand_globs(paths)?, expand_globs(label_files)?].map(InputPaths::from);
            return layout.read_paths(
                &paths,
                Some(&label_files).filter(|it| !it.is_empty()),
                schema,
                terminal,
            );
        }
        let (input, format) = self.open_stdin(schema, terminal)?;
        layout.read_stream(STDIN_NAME, input, format, schema, terminal)
    }

    /// Waits for the first bytes of stdin, which show its format unless `--format` gives that.
    pub fn open_stdin(
        &self,
        schema: ExampleSchema,
        terminal: &Terminal,
    ) -> Result<(BufReader<Stdin>, Format)> {
        if stdin().is_terminal() {
            terminal.say("reading stdin; end it with Ctrl-D");
        }
        let mut input = BufReader::new(stdin());
        let start = input.fill_buf().reading(Path::new(STDIN_NAME))?;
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
        Ok((input, format))
    }
}
