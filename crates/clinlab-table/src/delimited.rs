//! CSV and TSV.

use std::io::{Cursor, Read};

use clinlab_spec::Result;

use crate::{
    CHOOSE_COLUMN, Cell, Column, ColumnRequest, Place, Quotes, Visit, find_all, find_extra,
    quotes::{LITERAL_QUOTES, may_be_several_rows},
    rows::Rows,
};

/// How far into a file its header may start.
const HEAD_BYTES: u64 = 1 << 16;
const MOST_TITLE_LINES: usize = 20;

fn headings(rows: &Rows<impl Read>) -> Vec<String> {
    (0..rows.raw().len()).map(|index| rows.text(index).unwrap_or_default().into()).collect()
}

/// The offset of the first line that names all the `columns`, and the delimiter that divides it most.
fn find_header(head: &[u8], usual: u8, quotes: Quotes, columns: &[Column]) -> Option<(usize, u8)> {
    let mut offset = 0;
    for line in head.split_inclusive(|byte| b"\r\n".contains(byte)).take(2 * MOST_TITLE_LINES) {
        let width = |delimiter: u8| {
            let mut rows = Rows::new(line, delimiter, quotes, Place::default());
            let headings = rows.advance().ok()?.map(|_| headings(&rows))?;
            let is_there = |column: &Column| headings.iter().any(|heading| column.is_named(heading));
            columns.iter().all(is_there).then_some((headings.len(), delimiter))
        };
        if let Some((_, delimiter)) =
            [b'|', b'\t', b';', b',', usual].into_iter().filter_map(width).max_by_key(|found| found.0)
        {
            return Some((offset, delimiter));
        }
        offset += line.len();
    }
    None
}

/// The number of cells, less the blank ones at the end.
fn filled_width(rows: &Rows<impl Read>) -> usize {
    rows.raw().rposition(|cell| !cell.trim_ascii().is_empty()).map_or(0, |index| index + 1)
}

pub(crate) fn read<const N: usize>(
    mut text: impl Read,
    usual: u8,
    request: ColumnRequest<N>,
    visit: Visit<N>,
) -> Result<()> {
    let ColumnRequest { file, columns, is_extra, keeps_blank_rows, .. } = request;
    let quotes = request.quotes.unwrap_or(Quotes::Standard);
    let mut head = Vec::new();
    (&mut text).take(HEAD_BYTES).read_to_end(&mut head).map_err(|cause| file.unreadable(cause))?;
    // A title may be spelt like one column. If no line has them all, the error names the missing one.
    let needed: Vec<_> =
        columns[..1].iter().chain(columns.iter().filter(|column| column.required)).copied().collect();
    let mut singles = columns.chunks(1).take(if columns[0].required { 1 } else { 3 });
    let found = find_header(&head, usual, quotes, &needed)
        .or_else(|| singles.find_map(|one| find_header(&head, usual, quotes, one)));
    let (start, delimiter) = found.ok_or_else(|| {
        let cause =
            format!("none of the first {MOST_TITLE_LINES} lines names a column {}", columns[0].all_names());
        file.error(cause, format!("add a header row, or {CHOOSE_COLUMN}"))
    })?;
    let title_lines =
        String::from_utf8_lossy(&head[..start]).replace("\r\n", "\n").matches(['\r', '\n']).count();
    let text = Cursor::new(head.split_off(start)).chain(text);
    let mut rows = Rows::new(text, delimiter, quotes, file.at(title_lines + 1, title_lines + 1));

    let place = rows.advance()?.unwrap_or_default();
    let (header, width) = (headings(&rows), filled_width(&rows));
    let header: Vec<&str> = header.iter().map(String::as_str).collect();
    let (found, extra) = (find_all(columns, &header, &place)?, find_extra(is_extra, &header));
    let width = found.into_iter().flatten().fold(width, |width, index| width.max(index + 1));
    // A spreadsheet writes the blank cell of a table with one column as an empty line.
    let keeps_empty_lines = keeps_blank_rows && header.len() == 1;
    let mut empty_lines = Vec::new();
    while let Some(place) = rows.advance()? {
        let (length, filled) = (rows.raw().len(), filled_width(&rows));
        if keeps_empty_lines && rows.written().trim_ascii().is_empty() {
            empty_lines.push(place);
            continue;
        }
        // They count only once a row follows, since many files end in empty lines.
        for place in empty_lines.drain(..) {
            visit(place, found.map(|index| index.map_or(Cell::Absent, |_| Cell::Text("".into()))), &[])?;
        }
        let is_skipped_blank = filled == 0 && !(keeps_blank_rows && length >= width);
        let repeats_header = !keeps_empty_lines && rows.raw().eq(header.iter().map(|name| name.as_bytes()));
        if is_skipped_blank || repeats_header {
            continue;
        }
        if request.quotes.is_none() && may_be_several_rows(rows.written(), delimiter, header.len()) {
            return Err(place.error(
                "a quote here opens a cell of several lines, each of which could also be a row of its own",
                format!("{LITERAL_QUOTES}; if the lines are one cell, set it to \"standard\""),
            ));
        }
        if length < width || filled > header.len() {
            let mut help = format!(
                "put quotes around each cell that holds a {:?} or a line break",
                char::from(delimiter)
            );
            if quotes == Quotes::Standard && rows.written().contains(&b'"') {
                help = format!("{help}; {LITERAL_QUOTES}");
            }
            return Err(place.error(format!("{length} cells, where the header has {}", header.len()), help));
        }
        let mut cells = [const { Cell::Absent }; N];
        for (cell, index) in cells.iter_mut().zip(found) {
            if let Some(index) = index {
                *cell = Cell::Text(rows.text(index).ok_or_else(|| place.not_utf8())?);
            }
        }
        let extra_cell =
            |&index: &usize| (header[index], rows.text(index).map_or(Cell::Nested(""), Cell::Text));
        visit(place, cells, &extra.iter().map(extra_cell).collect::<Vec<_>>())?;
    }
    Ok(())
}
