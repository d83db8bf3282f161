//! Answers the rows of one input after another, and goes on past the bad ones.

use std::{collections::HashSet, path::Path};

use clinlab_data::{Example, LinkCounts, Linker};
use clinlab_experiment::Model;
use clinlab_spec::{Error, ErrorKind, Result};
use clinlab_tasks::{AnyPredictor, Detail};
use serde_json::{Map, Value, json};

use super::{
    batches::{Row, RowBatches},
    formats::WriteRow,
    warnings::{BatchObserver, Warnings},
};
use crate::console::Console;

/// A file whose first rows are all bad is taken to be misread, and is given up after this many.
const MOST_BAD_FIRST_ROWS: usize = 100;

pub struct Session<'a> {
    pub console: &'a Console<'a>,
    pub model: &'a Model,
    pub linker: Option<Linker>,
    pub links: LinkCounts,
    pub predictor: &'a dyn AnyPredictor,
    pub detail: Detail,
    pub write: WriteRow<'a>,
    pub warnings: Warnings<'a>,
    /// The ids so far, if they must differ across files.
    pub ids: Option<HashSet<String>>,
    pub rows: RowCounts,
}

/// How many rows were answered, and how many were bad.
#[derive(Default)]
pub struct RowCounts {
    answered: usize,
    bad: usize,
}

impl RowCounts {
    /// The command's error, if any row was bad.
    pub fn conclude(&self) -> Result<()> {
        if self.bad == 0 {
            return Ok(());
        }
        let help = "correct the rows that are named above, and predict on them again";
        Err(Error::input(format!(
            "no prediction was made for {} of {} rows",
            self.bad,
            self.bad + self.answered
        ))
        .help(help))
    }
}

/// What the answers to one input say of it.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    /// The input's path, if it is one of several. Ids are unique only within one.
    pub file: Option<&'a Path>,
    /// Whether a bad row gets a line too, since a program may be waiting for one for each line that it writes.
    pub answers_errors: bool,
}

impl Session<'_> {
    /// Predicts on `notes` all at once. Any bad one is the command's error.
    pub fn answer_all(&mut self, mut notes: Vec<Example>, origin: Origin) -> Result<()> {
        let Console { output, terminal, .. } = self.console;
        self.linker.iter().try_for_each(|linker| linker.link(&mut notes, terminal))?;
        let rows = self.predictor.predict_rows(&notes, self.detail, terminal)?;
        let mut each = notes.iter().zip(rows).take_while(|_| !output.is_closed());
        each.try_for_each(|(note, row)| self.write_row(note, row, origin))
    }

    /// Answers each batch as it comes.
    pub fn answer_stream(&mut self, mut batches: RowBatches, origin: Origin) -> Result<()> {
        let RowCounts { answered, bad } = self.rows;
        while !self.console.output.is_closed() {
            let batch = batches.next(|| self.warnings.say_new_kinds());
            if batch.is_empty() {
                return batches.finish();
            }
            self.answer_batch(batch, origin)?;
            if !origin.answers_errors
                && self.rows.answered == answered
                && self.rows.bad - bad >= MOST_BAD_FIRST_ROWS
            {
                return Err(Error::input(format!(
                    "the first {} rows are all bad, so no more are read",
                    self.rows.bad - bad
                ))
                .help("fix the error that is reported above"));
            }
        }
        Ok(())
    }

    fn answer_batch(&mut self, batch: Vec<Row>, origin: Origin) -> Result<()> {
        let mut notes = Vec::with_capacity(batch.len());
        for row in batch {
            match row {
                Ok(note) => notes.push(note),
                Err(error) => {
                    self.answer_notes(&mut std::mem::take(&mut notes), origin)?;
                    self.refuse(&error, origin)?;
                }
            }
        }
        self.answer_notes(&mut notes, origin)
    }

    /// If the model refuses `notes`, it is given each half of them, until the bad ones stand alone.
    fn answer_notes(&mut self, notes: &mut [Example], origin: Origin) -> Result<()> {
        if notes.is_empty() {
            return Ok(());
        }
        let (observer, predictor) = (BatchObserver::default(), self.predictor);
        let linked = self.linker.as_ref().map(|linker| linker.link_counting(notes, &observer)).transpose();
        let error = match linked
            .and_then(|links| Ok((links, predictor.predict_rows(notes, self.detail, &observer)?)))
        {
            Ok((links, rows)) => {
                self.links.add(links.unwrap_or_default());
                self.warnings.add(observer, notes.len());
                return notes.iter().zip(rows).try_for_each(|(note, row)| self.write_row(note, row, origin));
            }
            Err(error) if error.kind() == ErrorKind::Input => error,
            Err(error) => return Err(error),
        };
        if notes.len() == 1 {
            return self.refuse(&error, origin);
        }
        let (first, second) = notes.split_at_mut(notes.len() / 2);
        self.answer_notes(first, origin)?;
        self.answer_notes(second, origin)
    }

    fn write_row(&mut self, note: &Example, mut row: Map<String, Value>, origin: Origin) -> Result<()> {
        if self.ids.as_mut().is_some_and(|ids| !ids.insert(note.id.to_string())) {
            return Err(note.place.error(
                "a note in another file has the same id",
                "give each note an id of its own, or predict a file at a time",
            ));
        }
        row.extend(origin.file.map(|file| ("file".into(), file.to_string_lossy().into())));
        self.rows.answered += 1;
        (self.write)(note, row)
    }

    fn refuse(&mut self, error: &Error, origin: Origin) -> Result<()> {
        self.rows.bad += 1;
        self.console.terminal.say(error);
        if origin.answers_errors {
            self.console.output.line(json!({ "error": error.message(), "help": error.remedy() }))?;
        }
        Ok(())
    }
}
