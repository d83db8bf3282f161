//! CSV and TSV.

use std::io::{Cursor, Read};

use clinlab_spec::Result;

use super::{CHOOSE_COLUMN, Cell, Column, Place, Visit, find_all, rows::Rows};

/// How far into a file its header may start.
const HEAD_BYTES: u64 = 1 << 16;
const MOST_TITLE_LINES: usize = 20;

fn headings(rows: &Rows<impl Read>) -> Vec<String> {
    (0..rows.raw().len()).map(|index| rows.text(index).unwrap_or_default().into()).collect()
}

/// The offset of the first line that names all the `columns`, and the delimiter that divides it most.
fn find_header(head: &[u8], usual: u8, columns: &[Column]) -> Option<(usize, u8)> {
    let mut offset = 0;
    for line in head.split_inclusive(|byte| b"\r\n".contains(byte)).take(2 * MOST_TITLE_LINES) {
        let width = |delimiter: u8| {
            let mut rows = Rows::new(line, delimiter, Place::default());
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

pub(super) fn read<const N: usize>(
    mut text: impl Read,
    usual: u8,
    file: &Place,
    columns: [Column; N],
    visit: Visit<N>,
) -> Result<()> {
    let mut head = Vec::new();
    (&mut text).take(HEAD_BYTES).read_to_end(&mut head).map_err(|cause| file.unreadable(cause))?;
    // A title may be spelt like one column. If no line has them all, the error names the missing one.
    let needed: Vec<_> =
        columns[..1].iter().chain(columns.iter().filter(|column| column.required)).copied().collect();
    let mut singles = columns.chunks(1).take(if columns[0].required { 1 } else { 3 });
    let found =
        find_header(&head, usual, &needed).or_else(|| singles.find_map(|one| find_header(&head, usual, one)));
    let (start, delimiter) = found.ok_or_else(|| {
        let cause =
            format!("none of the first {MOST_TITLE_LINES} lines names a column {}", columns[0].all_names());
        file.error(cause, format!("add a header row, or {CHOOSE_COLUMN}"))
    })?;
    let title_lines =
        String::from_utf8_lossy(&head[..start]).replace("\r\n", "\n").matches(['\r', '\n']).count();
    let text = Cursor::new(head.split_off(start)).chain(text);
    let mut rows = Rows::new(text, delimiter, file.at(title_lines + 1, title_lines + 1));

    let place = rows.advance()?.unwrap_or_default();
    let (header, width) = (headings(&rows), filled_width(&rows));
    let found = find_all(columns, &header.iter().map(String::as_str).collect::<Vec<_>>(), &place)?;
    let width = found.into_iter().flatten().fold(width, |width, index| width.max(index + 1));
    while let Some(place) = rows.advance()? {
        let (length, filled) = (rows.raw().len(), filled_width(&rows));
        if filled == 0 || rows.raw().eq(header.iter().map(String::as_bytes)) {
            continue;
        }
        if length < width || filled > header.len() {
            let help = format!(
                "put quotes around each cell that holds a {:?} or a line break",
                char::from(delimiter)
            );
            return Err(place.error(format!("{length} cells, where the header has {}", header.len()), help));
        }
        let mut cells = [const { Cell::Absent }; N];
        for (cell, index) in cells.iter_mut().zip(found) {
            if let Some(index) = index {
                *cell = Cell::Text(rows.text(index).ok_or_else(|| place.not_utf8())?);
            }
        }
        visit(place, cells)?;
    }
    Ok(())
}
