//! Where a reader puts the examples of its rows: in a list, or one by one into a stream.

use std::cell::{Cell as Counter, RefCell};

use clinlab_runs::Observer;
use clinlab_spec::{Error, Result};
use clinlab_table::{Cell, Column, ExtraCells, OnBadRow, Place, Table};

use super::detect::ColumnDetector;
use crate::{Example, spill::Spiller};

/// The rows of some files or folders.
#[derive(Default)]
pub(crate) struct FileRows {
    pub examples: Vec<Example>,
    /// The headings of the patient columns that were found, and not named.
    pub patient_headings: Vec<String>,
}

impl From<Vec<Example>> for FileRows {
    fn from(examples: Vec<Example>) -> Self {
        Self { examples, patient_headings: Vec::new() }
    }
}

type RowSink<'a> = dyn FnMut(Result<Example>) -> Result<()> + 'a;

/// Takes each row's example as soon as it is read, or the error of a bad row.
pub(super) struct RowStream<'a> {
    sink: RefCell<Box<RowSink<'a>>>,
    /// Bad rows count, so that the numbers of rows without ids do not shift.
    rows: Counter<usize>,
}

impl<'a> RowStream<'a> {
    pub fn new(sink: impl FnMut(Result<Example>) -> Result<()> + 'a) -> Self {
        Self { sink: RefCell::new(Box::new(sink)), rows: Counter::new(0) }
    }

    pub fn send(&self, row: Result<Example>) -> Result<()> {
        self.rows.update(|rows| rows + 1);
        self.sink.borrow_mut()(row)
    }

    pub fn rows(&self) -> usize {
        self.rows.get()
    }
}

/// Gathers the examples of one table, and gives them the patients and the splits that its columns show.
pub(super) struct RowCollector<'a, 's> {
    stream: Option<&'a RowStream<'s>>,
    examples: Vec<Example>,
    spiller: Spiller,
    detector: ColumnDetector,
    /// In a stream, the columns of the present row alone.
    row_detector: ColumnDetector,
}

impl<'a, 's> RowCollector<'a, 's> {
    pub fn new(detector: ColumnDetector, stream: Option<&'a RowStream<'s>>) -> Self {
        Self {
            stream,
            examples: Vec::new(),
            spiller: Spiller::default(),
            row_detector: detector.emptied(),
            detector,
        }
    }

    /// Calls `visit` with each row of `table`, and gives what it pushed, unless that went to the stream.
    pub fn read(
        mut self,
        table: Table,
        columns: &[Column],
        is_extra: &dyn Fn(&str) -> bool,
        observer: &dyn Observer,
        mut visit: impl FnMut(&mut Self, Place, Vec<Cell>, &ExtraCells) -> Result<()>,
    ) -> Result<FileRows> {
        let report = self.stream.map(|stream| move |error: Error| stream.send(Err(error)));
        let on_bad_row = report.as_ref().map(|report| report as OnBadRow);
        table.read_past_bad_rows(columns, is_extra, observer, on_bad_row, &mut |place, cells, extra| {
            visit(&mut self, place, cells, extra)
        })?;
        let patient_headings = self.detector.fill(&mut self.examples)?.into_iter().collect();
        Ok(FileRows { examples: self.examples, patient_headings })
    }

    /// The number of the present row, from 1.
    pub fn number(&self) -> usize {
        self.stream.map_or(self.examples.len(), RowStream::rows) + 1
    }

    /// Records the present row's cells that may give its patient and its split.
    pub fn detect(&mut self, named: [&Cell; 2], extra: &ExtraCells, place: &Place) -> Result<()> {
        if self.stream.is_some() {
            self.row_detector = self.detector.emptied();
            self.row_detector.add_row(named, extra, place)?;
            // Only the whole table shows whether two columns group the rows alike.
            if extra.len() < 2 {
                return Ok(());
            }
        }
        self.detector.add_row(named, extra, place)
    }

    /// Adds the present row's example.
    pub fn push(&mut self, mut example: Example) -> Result<()> {
        let Some(stream) = self.stream else {
            self.examples.push(example);
            return self.spiller.catch_up(&mut self.examples);
        };
        self.row_detector.fill(std::slice::from_mut(&mut example))?;
        stream.send(Ok(example))
    }
}
