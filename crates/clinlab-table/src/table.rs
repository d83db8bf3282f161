//! One table, in a file, in a folder of parts or in a stream.

use std::{
    fs::File,
    io::{Read, Seek},
    path::{Path, PathBuf},
};

use clinlab_runs::{Observer, Report, Silent};
use clinlab_spec::{AtPath, Result};

use crate::{
    Cell, Column, ExtraCells, Format, Place, TableOptions, columnar, decoded, delimited, encoding_named,
    extension, json,
    parts::{Part, parts_of},
    request::{OnBadRow, Request, Visit},
    text::{LARGEST_FILE, decompressed, is_compressed},
    workbook,
};

enum Content {
    Files(Vec<Part>),
    Stream(Box<dyn Read>),
}

/// A table that is ready to be read.
pub struct Table {
    /// What errors call the table.
    pub place: Place,
    /// How the table is laid out.
    pub format: Format,
    /// Whether a row of blank cells is read, so that later rows keep their numbers.
    pub keeps_blank_rows: bool,
    options: TableOptions,
    content: Content,
}

/// A file or a stream, as a format's reader takes it.
enum Input {
    Seekable(File),
    Sequential(Box<dyn Read>),
}

impl Input {
    fn sequential(self) -> Box<dyn Read> {
        match self {
            Self::Seekable(file) => Box::new(file),
            Self::Sequential(bytes) => bytes,
        }
    }

    /// The file, or a copy of the stream that can be read out of order.
    fn seekable(self, place: &Place) -> Result<File> {
        let bytes = match self {
            Self::Seekable(file) => return Ok(file),
            Self::Sequential(bytes) => bytes,
        };
        let mut file = tempfile::tempfile().map_err(|cause| place.unreadable(cause))?;
        let length = std::io::copy(&mut bytes.take(LARGEST_FILE as u64 + 1), &mut file);
        if length
            .and_then(|length| file.rewind().map(|()| length))
            .map_err(|cause| place.unreadable(cause))?
            > LARGEST_FILE as u64
        {
            let cause = "it is over 1 GiB, the limit for this format in a pipe or a compressed file";
            return Err(place.error(cause, "decompress it, and name the file"));
        }
        Ok(file)
    }
}

impl Table {
    /// Opens a file, or a folder of parts, that has no options.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, &TableOptions::default())
    }

    /// Opens a file, or a folder of parts, that is written as `options` say.
    pub fn open_with(path: &Path, options: &TableOptions) -> Result<Self> {
        Self::open_all(&[path.into()], options)
    }

    /// Opens several files or folders as one table.
    pub fn open_all(paths: &[PathBuf], options: &TableOptions) -> Result<Self> {
        let mut parts = Vec::new();
        for path in paths {
            if path.metadata().reading(path)?.is_dir() {
                parts.extend(parts_of(path, options)?);
            } else {
                parts.push(Part {
                    path: path.clone(),
                    format: Self::format_of(path, options)?,
                    constants: Vec::new(),
                });
            }
        }
        let place = Place::file(paths.first().map_or(Path::new(""), PathBuf::as_path).display());
        let format = parts.first().ok_or_else(|| place.error("it holds no data", "name a file"))?.format;
        Ok(Self {
            place,
            format,
            keeps_blank_rows: false,
            options: options.clone(),
            content: Content::Files(parts),
        })
    }

    fn format_of(path: &Path, options: &TableOptions) -> Result<Format> {
        options.format.or(Format::of_path(path)).ok_or_else(|| {
            let place = Place::file(path.display());
            match extension(path).as_str() {
                "xls" | "xlsb" | "ods" | "numbers" => {
                    place.error("only .xlsx workbooks are read", "save it as .xlsx")
                }
                "zip" | "tar" | "tgz" | "7z" | "bz2" | "xz" => place.error(
                    "only .gz, .zst and .br files are decompressed",
                    "unpack it, and name what it holds",
                ),
                _ => {
                    let formats = "jsonl, json, csv, tsv, xlsx, parquet or arrow";
                    let help = options.set_in.how("format", "\"csv\"").map_or_else(
                        || format!("end its name with {formats}"),
                        |how| format!("{how}, or whichever it is of {formats}, txt, conll and pubtator"),
                    );
                    place.error("the format cannot be inferred from its extension", help)
                }
            }
        })
    }

    /// Reads a stream that messages call `name`.
    pub fn stream(name: &str, bytes: impl Read + 'static, format: Format, options: &TableOptions) -> Self {
        let (place, content) = (Place::file(name), Content::Stream(Box::new(bytes)));
        Self { place, format, keeps_blank_rows: false, options: options.clone(), content }
    }

    /// The content of a table that is one file or stream, as UTF-8.
    pub fn into_text(self) -> Result<Box<dyn Read>> {
        let bytes = match self.content {
            Content::Stream(bytes) => bytes,
            Content::Files(parts) if parts.len() == 1 => crate::open_bytes(&parts[0].path)?,
            Content::Files(_) => return Err(self.place.error("it is a folder", "name one file")),
        };
        Ok(Box::new(decoded(bytes, encoding_named(&self.options.encoding)?)))
    }

    /// Calls `visit` with each row's cells in these `columns`. Blank rows are skipped, and so are
    /// title rows: those above the first that names the columns.
    pub fn read<const N: usize>(
        self,
        columns: [Column; N],
        visit: impl FnMut(Place, [Cell; N]) -> Result<()>,
    ) -> Result<()> {
        self.read_watched(columns, &Silent, visit)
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
        self.read_columns(&columns, is_extra, observer, &mut |place, cells, extra| {
            visit(place, cells.try_into().expect("a cell for each column"), extra)
        })
    }

    /// Calls `visit` with every cell of every row that is not blank. A header is a row like any other, rows may differ
    /// in width, and columns are numbered unless the format names them.
    pub fn read_raw(mut self, mut visit: impl FnMut(Place, &ExtraCells) -> Result<()>) -> Result<()> {
        self.options.header = Some(false);
        self.read_columns(&[], &|_| true, &Silent, &mut |place, _, cells| visit(place, cells))
    }

    /// [`Table::read_with_extra`], for any number of columns.
    pub fn read_columns(
        self,
        columns: &[Column],
        is_extra: &dyn Fn(&str) -> bool,
        observer: &dyn Observer,
        visit: Visit,
    ) -> Result<()> {
        self.read_past_bad_rows(columns, is_extra, observer, None, visit)
    }

    /// [`Table::read_columns`], which with `on_bad_row` goes on after a row that cannot be read, or that `visit` refuses.
    pub fn read_past_bad_rows(
        self,
        columns: &[Column],
        is_extra: &dyn Fn(&str) -> bool,
        observer: &dyn Observer,
        on_bad_row: Option<OnBadRow>,
        visit: Visit,
    ) -> Result<()> {
        let Self { place, format, keeps_blank_rows, options, content } = self;
        let encoding = encoding_named(&options.encoding)?;
        let is_live = on_bad_row.is_some() && matches!(content, Content::Stream(_));
        let request = Request {
            file: &place,
            columns,
            is_extra,
            options: &options,
            encoding,
            keeps_blank_rows,
            on_bad_row,
            is_live,
        };
        let parts = match content {
            Content::Stream(bytes) => {
                return read_input(Input::Sequential(bytes), format, &request, &[], visit);
            }
            Content::Files(parts) => parts,
        };
        let size = |part: &Part| part.path.metadata().map_or(0, |file| file.len());
        let total = parts.iter().map(size).sum::<u64>() >> 20;
        observer.report(Report::Began { work: "reading", unit: "MiB", done: 0, total });
        let (mut rows, mut before, mut done) = (0u64, 0, 0);
        let read = parts.iter().try_for_each(|part| {
            let file = File::open(&part.path).reading(&part.path)?;
            let mut shared = file.try_clone().reading(&part.path)?;
            // These are read by seeking, and a thread that read ahead would move the position under them.
            let format = part.format;
            let input = if (format.is_columnar() || format == Format::Xlsx) && !is_compressed(&part.path) {
                Input::Seekable(file)
            } else {
                Input::Sequential(decompressed(file, &part.path)?)
            };
            let request = Request { file: &Place::file(part.path.display()), ..request };
            read_input(input, format, &request, &part.constants, &mut |place, cells, extra| {
                rows += 1;
                if rows % 1024 == 0 {
                    let now = shared.stream_position().map_or(done, |bytes| done.max((before + bytes) >> 20));
                    observer.report(Report::Advanced(now - std::mem::replace(&mut done, now)));
                    observer.check_interrupted()?;
                }
                visit(place, cells, extra)
            })?;
            before += size(part);
            Ok(())
        });
        observer.report(Report::Ended);
        read
    }
}

fn read_input(
    input: Input,
    format: Format,
    request: &Request,
    constants: &[(String, String)],
    visit: Visit,
) -> Result<()> {
    let header = request.options.header.filter(|_| !format.has_schema());
    let request = &Request { options: &TableOptions { header, ..request.options.clone() }, ..*request };
    let visit: Visit = &mut |place, cells, extra| request.recover(visit(place, cells, extra));
    let text = |input: Input| decoded(input.sequential(), request.encoding);
    match format {
        Format::JsonLines => json::read_lines(text(input), request, visit),
        Format::Json => json::read_document(text(input), request, visit),
        Format::Csv => delimited::read(text(input), b',', request, visit),
        Format::Tsv => delimited::read(text(input), b'\t', request, visit),
        Format::Xlsx => workbook::read(input.seekable(request.file)?, request, visit),
        Format::Parquet | Format::Arrow | Format::Feather => {
            columnar::read(input.seekable(request.file)?, format, request, constants, visit)
        }
        Format::Text | Format::Brat | Format::Conll | Format::Pubtator => {
            let remedy = "give a table, such as a .jsonl, .csv or .xlsx file";
            let help = request.options.set_in.or_set(
                remedy,
                "if this file is a tab-separated table",
                "format",
                "\"tsv\"",
            );
            Err(request.file.error("a text file has no columns", help))
        }
    }
}
