//! Writes the files of a simulated download.

use std::{
    fmt::Display,
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_ipc::writer::FileWriter;
use clinlab_spec::{AtPath, Result};
use clinlab_text::invented_word;
use flate2::{Compression, write::GzEncoder};

use super::{
    Simulation,
    population::{Code, SyntheticStay},
};

pub(super) struct Folder {
    pub path: PathBuf,
    pub gzip: bool,
}

/// A file that may need a last write to be whole.
trait Sink: Write {
    fn close(&mut self) -> io::Result<()>;
}

impl Sink for File {
    fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for GzEncoder<File> {
    fn close(&mut self) -> io::Result<()> {
        self.try_finish()
    }
}

/// A table that is being written.
pub(super) struct Sheet {
    path: PathBuf,
    rows: csv::Writer<Box<dyn Sink>>,
    /// The number of the next row, from 1.
    pub next: usize,
}

impl Folder {
    fn create(&self, name: &str) -> Result<(PathBuf, File)> {
        let path = self.path.join(name);
        let file = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(&path));
        file.writing(&path).map(|file| (path, file))
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        self.create(name).and_then(|(path, mut file)| file.write_all(text.as_bytes()).writing(&path))
    }

    /// The table is divided by bars, with no quoting, if its `header` is.
    pub fn sheet(&self, name: &str, header: &str) -> Result<Sheet> {
        let (path, file) = self.create(&format!("{name}{}", if self.gzip { ".gz" } else { "" }))?;
        let sink: Box<dyn Sink> =
            if self.gzip { Box::new(GzEncoder::new(file, Compression::new(2))) } else { Box::new(file) };
        let mut builder = csv::WriterBuilder::new();
        if header.contains('|') {
            builder.delimiter(b'|').quote_style(csv::QuoteStyle::Never);
        }
        let mut rows = builder.buffer_capacity(1 << 18).from_writer(sink);
        rows.write_record(header.split([',', '|'])).writing(&path)?;
        Ok(Sheet { path, rows, next: 1 })
    }

    /// A split as Edin et al. publish theirs: a Feather file of stays' ids.
    pub fn feather_split(&self, name: &str, stays: &[(usize, usize)]) -> Result<()> {
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(stays.iter().map(|&(id, _)| id as i64)));
        let parts =
            StringArray::from_iter_values(stays.iter().map(|&(_, part)| ["train", "val", "test"][part]));
        let (path, file) = self.create(name)?;
        let written =
            RecordBatch::try_from_iter([("_id", ids), ("split", Arc::new(parts))]).and_then(|batch| {
                let mut writer = FileWriter::try_new_buffered(file, &batch.schema())?;
                writer.write(&batch).and_then(|()| writer.finish())
            });
        written.writing(&path)
    }
}

impl Sheet {
    pub fn row(&mut self, cells: &[&dyn Display]) -> Result<()> {
        self.next += 1;
        self.rows.write_record(cells.iter().map(ToString::to_string)).writing(&self.path)
    }

    pub fn close(self) -> Result<()> {
        let sink = self.rows.into_inner().map_err(|failed| failed.into_error());
        sink.and_then(|mut sink| sink.close()).writing(&self.path)
    }
}

/// Each code as it is written, with its table (0 for diagnoses, 1 for procedures) and a title.
pub(super) fn titles(options: &Simulation, version: u8) -> impl Iterator<Item = (String, usize, String)> {
    Code::all(options).map(move |code| {
        let (written, procedure) = code.written(version);
        (written, procedure.into(), format!("Simulated {}", invented_word(code.0, "itis")))
    })
}

/// The time of death, or a blank.
pub(super) fn death_time(stay: &SyntheticStay) -> String {
    if stay.dies { stay.discharged.to_string() } else { String::new() }
}
