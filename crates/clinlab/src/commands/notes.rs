//! The files or the stream that a command reads.

use std::{
    io::{BufRead, BufReader, IsTerminal, stdin},
    path::Path,
};

use clap::Args;
use clinlab_data::{
    Answer, Blanks, Cleaning, Columns, Example, Layout, RepeatedIds,
    table::{Format, Table},
};
use clinlab_spec::{AtPath, Error, Result};
use clinlab_train::Model;
use serde::de::DeserializeOwned;

use crate::terminal::Terminal;

pub const STDIN: &str = "-";

#[derive(Args)]
pub struct Reading {
    /// Read as jsonl, csv, tsv, parquet, feather or txt, whatever the extension
    #[arg(long)]
    format: Option<Format>,
    /// The encoding of text that is not UTF-8, such as windows-1252
    #[arg(long)]
    encoding: Option<String>,
    /// What divides the labels in a cell
    #[arg(long, value_name = "TEXT")]
    label_separator: Option<String>,
    /// What divides the keywords in a cell
    #[arg(long, value_name = "TEXT")]
    keyword_separator: Option<String>,
    /// Name the column of text, labels, id, patient, keywords or triples, such as text=Note; may be repeated
    #[arg(long = "column", value_name = "KEY=NAME", value_parser = mapping)]
    columns: Vec<(String, String)>,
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

fn mapping(text: &str) -> Result<(String, String), &'static str> {
    let pair = text
        .split_once('=')
        .filter(|(key, _)| ["text", "labels", "id", "patient", "keywords", "triples"].contains(key));
    pair.map(|(key, name)| (key.into(), name.into()))
        .ok_or("write text, labels, id, patient, keywords or triples, then = and a name")
}

impl Reading {
    /// How `model`'s own notes were read, but for what the flags say.
    pub fn layout(&self, model: &Model, answer: Answer) -> Layout {
        let mut layout = Layout::default();
        (layout.encoding, layout.as_timeline, layout.cleaning) =
            (self.encoding.clone(), self.as_timeline, self.cleaning);
        [layout.label_separator, layout.keyword_separator] = [&self.label_separator, &self.keyword_separator]
            .map(|given| given.clone().filter(|text| !text.is_empty()));
        layout.columns = serde_json::from_value::<Columns>(self.columns.iter().cloned().collect()).ok();
        (layout.repeated_ids, layout.blank_labels) = (self.repeated_ids, self.blank_labels);
        layout.following(model.layout(), answer)
    }

    pub fn read(
        &self,
        path: &Path,
        model: &Model,
        answer: Answer,
        terminal: &Terminal,
    ) -> Result<Vec<Example>> {
        let layout = self.layout(model, answer);
        if path != Path::new(STDIN) {
            return layout.read_path(path, self.format, answer, terminal);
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
        let format = self.format.unwrap_or(if is_json || answer != answer.unanswered() {
            Format::JsonLines
        } else {
            Format::Text
        });
        if self.format.is_none() && format == Format::Text {
            terminal.say("reading stdin as one example; for a table, pass `--format`");
        }
        layout.read(Table::stream("stdin", input, format), "stdin", answer, terminal)
    }
}
