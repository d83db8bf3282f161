//! Reads a table about which nothing is known, and finds its sheet, its delimiter and its header.

use std::{collections::HashMap, path::Path};

use clinlab_spec::{Error, ErrorKind, Result};
use clinlab_table::{Cell, ColumnName, Format, Place, Quotes, Table, TableOptions, is_missing, sheet_names};

use super::draft::Draft;

/// The guesses rest on at most this much of a table.
const MOST_BYTES: usize = 256 << 20;
/// A delimiter is chosen on this much.
const SAMPLE_BYTES: usize = 1 << 20;

/// Each cell with the name or the number of its column.
type Row = Vec<(String, Value)>;

#[derive(Clone, Default)]
pub struct Value {
    /// Trimmed, with a list's items divided by semicolons.
    pub text: String,
    pub is_list: bool,
}

pub struct GridColumn {
    pub name: ColumnName,
    pub values: Vec<Value>,
}

impl GridColumn {
    /// The values that are not missing.
    pub fn present(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(|value| value.text.as_str()).filter(|text| !is_missing(text))
    }
}

pub struct Grid {
    pub place: Place,
    pub columns: Vec<GridColumn>,
    /// The options that read it, where they differ from the defaults.
    pub options: TableOptions,
}

fn read_rows(path: &Path, options: &TableOptions, most_bytes: usize) -> Result<Vec<Row>> {
    let (mut rows, mut bytes) = (Vec::new(), 0);
    let table = Table::open_with(path, options)?;
    let is_text = !table.format.has_schema() && table.format != Format::Xlsx;
    let read = table.read_raw(|place, cells| {
        let mut row = Row::new();
        for (name, cell) in cells {
            let value = match cell {
                Cell::Text(text) => Value { text: text.trim().into(), is_list: false },
                Cell::List(items) | Cell::Numbers(items) => Value { text: items.join(";"), is_list: true },
                Cell::Nested(_) if is_text => {
                    return Err(place.error(
                        "the text is not UTF-8",
                        "name its encoding, as in `--encoding windows-1252`",
                    ));
                }
                _ => Value::default(),
            };
            bytes += value.text.len() + 64;
            row.push(((*name).into(), value));
        }
        rows.push(row);
        if bytes > most_bytes { Err(Error::interrupted()) } else { Ok(()) }
    });
    match read {
        Err(error) if error.kind() != ErrorKind::Interrupted || bytes <= most_bytes => Err(error),
        _ => Ok(rows),
    }
}

fn text_bytes(rows: &[Row]) -> usize {
    rows.iter().flatten().map(|(_, value)| value.text.len()).sum()
}

/// How well `rows` were divided: the percentage that have the commonest width, if that is over 1, and that width.
fn regularity(rows: &[Row]) -> (usize, usize) {
    let mut counts = HashMap::<usize, usize>::new();
    for row in rows.iter().skip(rows.len().min(40) / 4) {
        *counts.entry(row.len()).or_default() += 1;
    }
    let all: usize = counts.values().sum();
    counts
        .into_iter()
        .filter(|&(width, _)| width > 1)
        .map(|(width, count)| (100 * count / all, width))
        .max()
        .unwrap_or_default()
}

/// The options under which the file is the most regular table.
fn guess_dialect(path: &Path, given: &TableOptions, format: Format) -> Result<TableOptions> {
    let usual = if format == Format::Tsv { "\t" } else { "," };
    let (mut best, mut failure): (Option<(_, TableOptions)>, _) = (None, None);
    for quotes in [None, Some(Quotes::Literal)] {
        for delimiter in [usual, "\t", ",", ";", "|"] {
            let delimiter = Some(delimiter.into()).filter(|_| delimiter != usual);
            let options = TableOptions { delimiter, quotes, ..given.clone() };
            match read_rows(path, &options, SAMPLE_BYTES) {
                Ok(rows) => {
                    // Stray quotes join rows, and leave the others regular.
                    let score =
                        (regularity(&rows).0, rows.len() * usize::from(usual == "\t"), regularity(&rows).1);
                    best = best.filter(|(known, _)| *known >= score).or(Some((score, options)));
                }
                Err(error) => failure = failure.or(Some(error)),
            }
        }
    }
    let (_, mut options) = best.ok_or_else(|| failure.expect("a failure, since nothing succeeded"))?;
    if options.quotes.is_none() && read_rows(path, &options, MOST_BYTES).is_err() && usual == "\t" {
        options.quotes = Some(Quotes::Literal);
    }
    Ok(options)
}

/// The pattern of a cell's letters and digits, which `r50.9` and `J18.1` share.
fn shape(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(|it| {
        if it.is_numeric() {
            '9'
        } else if it.is_alphabetic() {
            'a'
        } else {
            it
        }
    })
}

/// Whether the first of `rows` names the columns of the others. A wrong yes would put a cell into the spec, so it must
/// look like nothing else.
fn is_header(rows: &[Row]) -> bool {
    let is_heading = |(column, (_, Value { text, .. })): (usize, &(String, Value))| {
        let below = || rows[1..].iter().filter_map(|row| Some(&row.get(column)?.1.text));
        let recurs = below().filter(|cell| *cell == text).count();
        // An id or a code is written like the others of its column.
        let is_like_a_cell = text.contains(char::is_numeric)
            && below().any(|cell| cell != text && shape(cell).eq(shape(text)));
        let is_name =
            text.chars().count() <= 64 && text.split_whitespace().count() <= 6 && !text.ends_with('.');
        text.is_empty()
            || (is_name && !is_like_a_cell && text.parse::<f64>().is_err() && recurs <= rows.len() / 100)
    };
    let is_usual = |(_, value): &(String, Value)| {
        ["text", "label", "labels", "id"].contains(&value.text.to_lowercase().as_str())
    };
    rows[0].iter().any(is_usual) || rows[0].iter().enumerate().all(is_heading)
}

impl Grid {
    pub fn read(path: &Path, given: &TableOptions) -> Result<Self> {
        let (place, mut options) = (Place::file(path.display()), given.clone());
        if !path.is_dir() && given.format.is_none() && Format::of_path(path) == Some(Format::Text) {
            options.format = Some(Format::Tsv);
        }
        let format = Table::open_with(path, &options)?.format;
        if matches!(format, Format::Csv | Format::Tsv) {
            options = guess_dialect(path, &options, format)?;
        } else if format == Format::Xlsx && options.sheet.is_none() && !path.is_dir() {
            let size = |sheet: &String| {
                let options = TableOptions { sheet: Some(sheet.clone()), ..options.clone() };
                read_rows(path, &options, MOST_BYTES).map_or(0, |rows| text_bytes(&rows))
            };
            options.sheet = sheet_names(path)?.into_iter().rev().max_by_key(size);
        }
        let mut rows = read_rows(path, &options, MOST_BYTES)?;
        let mut names: Vec<ColumnName> = Vec::new();
        if !format.has_schema() && !rows.is_empty() {
            let filled = |row: &Row| row.iter().filter(|(_, value)| !value.text.is_empty()).count();
            let widest = rows.iter().take(40).map(filled).max().unwrap_or(0);
            let titles =
                rows.iter().take(20).take_while(|row| filled(row) <= widest / 2).count().min(rows.len() - 1);
            if given.header.unwrap_or_else(|| is_header(&rows[titles..])) {
                let header = rows.drain(..=titles).next_back().unwrap_or_default();
                names = header.into_iter().map(|(_, value)| ColumnName::Heading(value.text)).collect();
            } else {
                options.header = Some(false);
            }
        }
        let (count, mut columns, mut numbers) = (rows.len(), Vec::<GridColumn>::new(), HashMap::new());
        for (row, cells) in rows.into_iter().enumerate() {
            for (position, (key, value)) in cells.into_iter().enumerate() {
                let number = *numbers.entry(key.clone()).or_insert_with(|| {
                    let name = match options.header {
                        _ if format.has_schema() => ColumnName::Heading(key),
                        Some(false) => ColumnName::Number(position + 1),
                        _ => names.get(position).cloned().unwrap_or(ColumnName::Heading(String::new())),
                    };
                    columns.push(GridColumn { name, values: vec![Value::default(); count] });
                    columns.len() - 1
                });
                columns[number].values[row] = value;
            }
        }
        columns.retain(|column| !column.name.to_string().is_empty());
        if count == 0 || columns.is_empty() {
            return Err(place.error("it holds no rows", "name a file with at least one"));
        }
        Ok(Self { place, columns, options })
    }

    /// Writes how the table is read, into keys that begin with `prefix`.
    pub fn describe(&self, prefix: &str, draft: &mut Draft) {
        let TableOptions { format, header, sheet, delimiter, quotes, .. } = &self.options;
        let key = |name: &str| format!("{prefix}{name}");
        format.iter().for_each(|format| {
            draft.set(&key("format"), format, "The file's extension does not give the format.")
        });
        sheet.iter().for_each(|sheet| {
            draft.set(&key("sheet"), sheet, "The sheet with the most text, or the one that `--sheet` named.")
        });
        header.iter().for_each(|header| {
            let reason = match header {
                true => "This was given with `--header`.",
                false => {
                    "The first row is taken to be data and not a header, so columns are given by number."
                }
            };
            draft.set(&key("header"), header, reason)
        });
        delimiter.iter().for_each(|mark| {
            draft.set(
                &key("delimiter"),
                mark,
                "This delimiter gives the most consistent number of cells in each row.",
            )
        });
        quotes.iter().for_each(|quotes| {
            draft.set(
                &key("quotes"),
                quotes,
                "The rows have a consistent number of cells only if quotes are read as ordinary characters.",
            )
        });
    }
}
