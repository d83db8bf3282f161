//! Streams chosen columns out of JSON Lines, CSV, TSV, Parquet and Feather files, gzipped or not.

mod column;
mod columnar;
mod delimited;
mod json_lines;
mod place;
mod quotes;
mod rows;
mod text;
pub mod time;

use std::{
    fs::File,
    io::{Read, Seek},
    path::Path,
    str::FromStr,
};

use clinlab_runs::{Observer, Report};
use clinlab_spec::{AtPath, Result};
use column::{CHOOSE_COLUMN, find_all, find_extra};
pub use column::{Cell, Column, is_missing};
use encoding_rs::Encoding;
pub use place::{BadRows, Place};
pub use quotes::Quotes;
pub use text::{
    decoded, encoding_named, extension, open_bytes, plain_name, read_all_lines, read_file_lines, read_json,
    read_lines, read_list, read_text, read_whole,
};
use text::{has_extension, unzipped};
pub use time::DateOrder;

/// The most bytes in one row or note.
pub const LARGEST_ROW: usize = 16 << 20;

/// How a file is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A JSON object on each line.
    JsonLines,
    /// A header and rows. Commas, semicolons, tabs or bars, as the header shows.
    Csv,
    /// As `Csv`, but with tabs if the header shows no delimiter.
    Tsv,
    /// Apache Parquet.
    Parquet,
    /// Apache Arrow's file format.
    Feather,
    /// No table, but one note.
    Text,
    /// No table, but a folder of notes with brat's annotations.
    Brat,
    /// No table, but a token and its tag on each line.
    Conll,
    /// No table, but PubTator's titles, abstracts and mentions.
    Pubtator,
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_lowercase().as_str() {
            "jsonl" | "ndjson" | "json" => Ok(Self::JsonLines),
            "csv" => Ok(Self::Csv),
            "tsv" | "tab" => Ok(Self::Tsv),
            "parquet" | "pq" => Ok(Self::Parquet),
            "feather" | "arrow" => Ok(Self::Feather),
            "txt" | "text" => Ok(Self::Text),
            "brat" => Ok(Self::Brat),
            "conll" | "bio" | "iob" | "iob2" | "bioes" => Ok(Self::Conll),
            "pubtator" => Ok(Self::Pubtator),
            _ => Err("the formats are jsonl, csv, tsv, parquet, feather, txt, brat, conll and pubtator"),
        }
    }
}

/// A file or stream that is ready to be read.
pub struct Table {
    /// What errors call the table.
    pub place: Place,
    /// How the file is laid out.
    pub format: Format,
    /// The encoding of text that is not UTF-8 and has no byte-order mark.
    pub encoding: Option<&'static Encoding>,
    /// The content, already decompressed.
    pub bytes: Box<dyn Read>,
    /// The file beneath `bytes`, which shares its position.
    file: Option<File>,
    is_zipped: bool,
    /// How a CSV or TSV file uses quotes, if an option says so.
    pub quotes: Option<Quotes>,
    /// Whether a CSV or TSV row of blank cells is read, so that later rows keep their numbers.
    pub keeps_blank_rows: bool,
}

/// The heading and the cell of each column that was chosen by a test of its heading. A cell that cannot be read
/// as text is [`Cell::Nested`].
pub type ExtraCells<'a> = [(&'a str, Cell<'a>)];

/// What a format's reader is asked for.
struct ColumnRequest<'a, const N: usize> {
    file: &'a Place,
    columns: [Column<'a>; N],
    is_extra: &'a dyn Fn(&str) -> bool,
    encoding: Option<&'static Encoding>,
    quotes: Option<Quotes>,
    keeps_blank_rows: bool,
}

impl Table {
    /// Opens a file in `format`, or else in the one that its extension names.
    pub fn open(path: &Path, format: Option<Format>) -> Result<Self> {
        let (file, place) = (File::open(path).reading(path)?, Place::file(path.display()));
        let named = || plain_name(path).extension().unwrap_or_default().to_string_lossy().parse();
        let format = format
            .map_or_else(named, Ok)
            .map_err(|help| place.error("its extension names no format", help))?;
        let (shared, is_zipped) = (file.try_clone().ok(), has_extension(path, "gz"));
        // These are read by seeking, and a thread that read ahead would move the position under them.
        let seeks = matches!(format, Format::Parquet | Format::Feather) && !is_zipped;
        let bytes = if seeks { Box::new(file) } else { unzipped(file, path) };
        Ok(Self { place, file: shared, is_zipped, ..Self::stream("", bytes, format) })
    }

    /// Reads a stream that messages call `name`.
    pub fn stream(name: &str, bytes: impl Read + 'static, format: Format) -> Self {
        Self {
            place: Place::file(name),
            format,
            encoding: None,
            bytes: Box::new(bytes),
            file: None,
            is_zipped: false,
            quotes: None,
            keeps_blank_rows: false,
        }
    }

    /// The same table, read in the encoding that an option names.
    pub fn encoded(self, name: &Option<String>) -> Result<Self> {
        Ok(Self { encoding: encoding_named(name)?, ..self })
    }

    /// The same table, with quotes read as an option says.
    pub fn quoted(self, quotes: Option<Quotes>) -> Self {
        Self { quotes, ..self }
    }

    /// Calls `visit` with each row's cells in these `columns`. Blank rows are skipped, and so are
    /// title rows: those above the first that names the columns.
    pub fn read<const N: usize>(
        self,
        columns: [Column; N],
        mut visit: impl FnMut(Place, [Cell; N]) -> Result<()>,
    ) -> Result<()> {
        self.read_rows(columns, &|_| false, &mut |place, cells, _| visit(place, cells))
    }

    fn read_rows<const N: usize>(
        self,
        columns: [Column; N],
        is_extra: &dyn Fn(&str) -> bool,
        visit: Visit<N>,
    ) -> Result<()> {
        let Self { place, format, encoding, bytes, file, is_zipped, quotes, keeps_blank_rows } = self;
        let request = ColumnRequest { file: &place, columns, is_extra, encoding, quotes, keeps_blank_rows };
        match format {
            Format::JsonLines => json_lines::read(decoded(bytes, encoding), request, visit),
            Format::Csv => delimited::read(decoded(bytes, encoding), b',', request, visit),
            Format::Tsv => delimited::read(decoded(bytes, encoding), b'\t', request, visit),
            Format::Parquet | Format::Feather => {
                let file = file.filter(|_| !is_zipped).map_or_else(|| spool(bytes, &place), Ok)?;
                columnar::read(file, format, request, visit)
            }
            Format::Text | Format::Brat | Format::Conll | Format::Pubtator => {
                Err(place.error("a text file has no columns", "give a .jsonl, .csv, .tsv or .parquet file"))
            }
        }
    }

    /// [`Table::read`] for a table that may be large: it shows progress, and stops on request.
    pub fn read_watched<const N: usize>(
        self,
        columns: [Column; N],
        observer: &dyn Observer,
        mut visit: impl FnMut(Place, [Cell; N]) -> Result<()>,
    ) -> Result<()> {
        self.read_with_extra(columns, &|_| false, observer, |place, cells, _| visit(place, cells))
    }

    /// [`Table::read_watched`], which also gives the cells of the columns whose headings `is_extra` accepts.
    pub fn read_with_extra<const N: usize>(
        self,
        columns: [Column; N],
        is_extra: &dyn Fn(&str) -> bool,
        observer: &dyn Observer,
        mut visit: impl FnMut(Place, [Cell; N], &ExtraCells) -> Result<()>,
    ) -> Result<()> {
        let Some(mut file) = self.file.as_ref().and_then(|file| file.try_clone().ok()) else {
            return self.read_rows(columns, is_extra, &mut visit);
        };
        let total = file.metadata().map_or(0, |file| file.len() >> 20);
        observer.report(Report::Began { work: "reading", unit: "MiB", done: 0, total });
        let (mut rows, mut done) = (0u64, 0);
        let read = self.read_rows(columns, is_extra, &mut |place, cells, extra| {
            rows += 1;
            if rows % 1024 == 0 {
                let now = file.stream_position().map_or(done, |bytes| done.max(bytes >> 20));
                observer.report(Report::Advanced(now - std::mem::replace(&mut done, now)));
                observer.check_interrupted()?;
            }
            visit(place, cells, extra)
        });
        observer.report(Report::Ended);
        read
    }
}

/// A copy of a stream that can be read out of order.
fn spool(mut bytes: impl Read, place: &Place) -> Result<File> {
    let copied = tempfile::tempfile().and_then(|mut file| std::io::copy(&mut bytes, &mut file).map(|_| file));
    copied.map_err(|cause| place.unreadable(cause))
}

type Visit<'v, const N: usize> = &'v mut dyn FnMut(Place, [Cell; N], &ExtraCells) -> Result<()>;
