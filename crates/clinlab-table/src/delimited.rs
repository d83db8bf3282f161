//! CSV and TSV.

use std::io::{Cursor, Read};

use clinlab_spec::Result;

use crate::{
    Cell, Column, Place, Quotes, SetIn,
    quotes::{may_be_several_rows, or_literal_quotes},
    request::{MOST_TITLE_ROWS, Positions, Request, Visit, numbered_headings},
    rows::Rows,
};

/// How far into a file its header may end.
const HEAD_BYTES: u64 = 1 << 20;

fn cell_texts(rows: &Rows<impl Read>) -> Vec<String> {
    (0..rows.raw().len()).map(|index| rows.text(index).unwrap_or_default().into()).collect()
}

/// The offset of the first line that names all the `columns`, and the one of `delimiters` that divides it most.
fn find_header(head: &[u8], delimiters: &[u8], quotes: Quotes, columns: &[Column]) -> Option<(usize, u8)> {
    let mut offset = 0;
    let mut titles = 0;
    for line in head.split_inclusive(|byte| b"\r\n".contains(byte)) {
        let width = |&delimiter: &u8| {
            // A heading may hold a line break, so the row is not cut at the end of its first line.
            let rest = &head[offset..head.len().min(offset + line.len() + 4096)];
            let mut rows = Rows::new(rest, delimiter, quotes, Place::default());
            let headings = rows.advance(&SetIn::Nowhere).ok()?.map(|_| cell_texts(&rows))?;
            columns.iter().all(|column| column.is_in(&headings)).then_some((headings.len(), delimiter))
        };
        if !line.trim_ascii().is_empty() {
            if let Some((_, delimiter)) = delimiters.iter().filter_map(width).max_by_key(|found| found.0) {
                return Some((offset, delimiter));
            }
            titles += 1;
        }
        if titles > MOST_TITLE_ROWS {
            break;
        }
        offset += line.len();
    }
    None
}

/// The number of cells, less the blank ones at the end.
fn filled_width(rows: &Rows<impl Read>) -> usize {
    rows.raw().rposition(|cell| !cell.trim_ascii().is_empty()).map_or(0, |index| index + 1)
}

/// What the header, or else the first row, says about the others.
struct Header {
    headings: Vec<String>,
    positions: Positions,
    /// The fewest cells that a row may have.
    width: usize,
}

impl Header {
    fn read(rows: &Rows<impl Read>, request: &Request, place: &Place) -> Result<Self> {
        let cells = cell_texts(rows);
        let headings = if request.has_header() { cells.clone() } else { numbered_headings(cells.len()) };
        let positions = request.positions(&headings, place)?;
        if !request.has_header() {
            request.check_first_row(&cells, &positions, place)?;
        }
        let width =
            positions.columns.iter().flatten().fold(filled_width(rows), |width, index| width.max(index + 1));
        Ok(Self { headings, positions, width })
    }

    fn check(&self, rows: &Rows<impl Read>, delimiter: u8, request: &Request, place: &Place) -> Result<()> {
        let (length, set_in) = (rows.raw().len(), &request.options.set_in);
        if request.options.quotes.is_none()
            && may_be_several_rows(rows.written(), delimiter, self.headings.len())
        {
            let remedy = or_literal_quotes("remove any stray quote", set_in);
            return Err(place.error(
                "a quote here opens a cell of several lines, each of which could also be a row of its own",
                set_in.or_set(remedy, "if the lines are one cell", "quotes", "\"standard\""),
            ));
        }
        if length >= self.width && filled_width(rows) <= self.headings.len() {
            return Ok(());
        }
        let delimiter = char::from(delimiter);
        let help = match request.options.quotes {
            Some(Quotes::Literal) => {
                let remedy = format!("remove any {delimiter:?} or line break from within a cell");
                set_in.or_set(remedy, "if such cells are in quotes", "quotes", "\"standard\"")
            }
            _ => {
                let remedy =
                    format!("put quotes around each cell that holds a {delimiter:?} or a line break");
                if rows.written().contains(&b'"') { or_literal_quotes(remedy, set_in) } else { remedy }
            }
        };
        let first = if request.has_header() { "the header" } else { "the first row" };
        Err(place.error(format!("{length} cells, where {first} has {}", self.headings.len()), help))
    }

    fn visit(&self, rows: &Rows<impl Read>, place: Place, visit: Visit) -> Result<()> {
        let cell = |index: &Option<usize>| {
            index.map_or(Ok(Cell::Absent), |index| {
                rows.text(index).map(Cell::Text).ok_or_else(|| place.not_utf8())
            })
        };
        let cells = self.positions.columns.iter().map(cell).collect::<Result<_>>()?;
        let present = self.positions.extra.iter().filter(|&&index| index < rows.raw().len());
        let extra: Vec<_> = present
            .map(|&index| {
                (self.headings[index].as_str(), rows.text(index).map_or(Cell::Nested(""), Cell::Text))
            })
            .collect();
        visit(place, cells, &extra)
    }
}

/// The start of `text`: [`HEAD_BYTES`] of it, or less once its whole lines are enough.
fn read_head(text: &mut impl Read, file: &Place, has_enough: impl Fn(&[u8]) -> bool) -> Result<Vec<u8>> {
    let (mut text, mut head, mut block) = (text.take(HEAD_BYTES), Vec::new(), vec![0; 1 << 16]);
    while !has_enough(&head[..memchr::memrchr2(b'\n', b'\r', &head).map_or(0, |last| last + 1)]) {
        match text.read(&mut block) {
            Ok(0) => break,
            Ok(length) => head.extend_from_slice(&block[..length]),
            Err(cause) => {
                let line = memchr::memchr_iter(b'\n', &head).count() + 1;
                return Err(file.at(line, line).unreadable(cause));
            }
        }
    }
    Ok(head)
}

pub(crate) fn read(mut text: impl Read, usual: u8, request: &Request, visit: Visit) -> Result<()> {
    let Request { file, options, keeps_blank_rows, .. } = *request;
    let quotes = options.quotes.unwrap_or(Quotes::Standard);
    let delimiters =
        options.delimiter_byte().map_or(vec![b'|', b'\t', b';', b',', usual], |given| vec![given]);
    let has_enough = |lines: &[u8]| {
        let names_all = |columns: &Vec<Column>| find_header(lines, &delimiters, quotes, columns).is_some();
        request.is_live && (!request.has_header() || request.header_tests().first().is_some_and(names_all))
    };
    let mut head = read_head(&mut text, file, has_enough)?;
    let (start, delimiter) = if request.has_header() {
        let found =
            request.header_tests().iter().find_map(|test| find_header(&head, &delimiters, quotes, test));
        found.ok_or_else(|| request.no_header(file))?
    } else {
        (0, options.delimiter_byte().unwrap_or(usual))
    };
    let title_lines =
        String::from_utf8_lossy(&head[..start]).replace("\r\n", "\n").matches(['\r', '\n']).count();
    let text = Cursor::new(head.split_off(start)).chain(text);
    let mut rows = Rows::new(text, delimiter, quotes, file.at(title_lines + 1, title_lines + 1));
    rows.is_live = request.is_live;

    let mut header = None;
    if request.has_header() {
        let place = rows.advance(&options.set_in)?.unwrap_or_default();
        header = Some(Header::read(&rows, request, &place)?);
    }
    let mut empty_lines = Vec::new();
    while let Some(place) = rows.advance(&options.set_in)? {
        let is_blank = filled_width(&rows) == 0;
        if !is_blank && (header.is_none() || request.is_raw()) {
            header = Some(Header::read(&rows, request, &place)?);
        }
        let Some(header) = &header else { continue };
        // A spreadsheet writes the blank cell of a table with one column as an empty line.
        let keeps_empty_lines = keeps_blank_rows && header.headings.len() == 1;
        if keeps_empty_lines && rows.written().trim_ascii().is_empty() {
            empty_lines.push(place);
            continue;
        }
        // They count only once a row follows, since many files end in empty lines.
        for place in empty_lines.drain(..) {
            let blank = |index: &Option<usize>| index.map_or(Cell::Absent, |_| Cell::Text("".into()));
            visit(place, header.positions.columns.iter().map(blank).collect(), &[])?;
        }
        let is_skipped_blank = is_blank && !(keeps_blank_rows && rows.raw().len() >= header.width);
        let repeats_header = request.has_header()
            && !keeps_empty_lines
            && rows.raw().eq(header.headings.iter().map(|name| name.as_bytes()));
        if is_skipped_blank || repeats_header {
            continue;
        }
        let checked = if request.is_raw() { Ok(()) } else { header.check(&rows, delimiter, request, &place) };
        request.recover(checked.and_then(|()| header.visit(&rows, place, visit)))?;
    }
    Ok(())
}
