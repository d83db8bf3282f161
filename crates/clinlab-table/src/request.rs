//! What a format's reader is asked for, and the rules that all of them share.

use clinlab_spec::{Error, ErrorKind, Result};
use encoding_rs::Encoding;

use crate::{Cell, Column, Place, TableOptions};

/// The most rows of titles above a header.
pub(crate) const MOST_TITLE_ROWS: usize = 20;

/// The heading and the cell of each column that was chosen by a test of its heading. A cell that cannot be read
/// as text is [`Cell::Nested`].
pub type ExtraCells<'a> = [(&'a str, Cell<'a>)];

/// Is given each row's place, a cell for each requested column, and the extra cells.
pub(crate) type Visit<'v> = &'v mut dyn FnMut(Place, Vec<Cell>, &ExtraCells) -> Result<()>;

/// Is given the error of each row that cannot be read, after which reading goes on.
pub type OnBadRow<'a> = &'a dyn Fn(Error) -> Result<()>;

pub(crate) struct Request<'a> {
    pub file: &'a Place,
    /// With none, the caller wants the rows as they are, whatever their widths.
    pub columns: &'a [Column<'a>],
    pub is_extra: &'a dyn Fn(&str) -> bool,
    pub options: &'a TableOptions,
    pub encoding: Option<&'static Encoding>,
    pub keeps_blank_rows: bool,
    /// Unset, a bad row ends the reading.
    pub on_bad_row: Option<OnBadRow<'a>>,
    /// Whether each row must be passed on as soon as it has come, since its writer may be waiting for an answer.
    pub is_live: bool,
}

/// Where the requested and the extra columns are among a table's.
pub(crate) struct Positions {
    pub columns: Vec<Option<usize>>,
    pub extra: Vec<usize>,
}

/// The headings of a table that has no header.
pub(crate) fn numbered_headings(width: usize) -> Vec<String> {
    (1..=width).map(|number| number.to_string()).collect()
}

impl Request<'_> {
    /// Passes on how reading one row ended, unless it was a bad row that may be skipped.
    pub fn recover(&self, read: Result<()>) -> Result<()> {
        match (read, self.on_bad_row) {
            (Err(error), Some(report)) if error.kind() == ErrorKind::Input => report(error),
            (read, _) => read,
        }
    }

    pub fn has_header(&self) -> bool {
        self.options.has_header()
    }

    pub fn is_raw(&self) -> bool {
        self.columns.is_empty()
    }

    pub fn positions(&self, headings: &[impl AsRef<str>], place: &Place) -> Result<Positions> {
        let headings: Vec<&str> = headings.iter().map(AsRef::as_ref).collect();
        let find = |column: &Column| column.find(&headings, place, self.options);
        // An export with headings of its own fails on several columns, which are best corrected together.
        let columns = self.columns.iter().map(find).collect::<Result<_>>().map_err(|first| {
            let others = self.columns.iter().filter_map(|column| find(column).err()).skip(1);
            let help = others.fold(first.remedy().to_owned(), |help, other| format!("{help}\n{other}"));
            first.help(help)
        })?;
        let extra = (0..headings.len()).filter(|&index| (self.is_extra)(headings[index]));
        Ok(Positions { columns, extra: extra.collect() })
    }

    /// The sets of columns that make a row the header, from the most telling. A title may be spelt like one column,
    /// so single columns come last, and serve to let the error name the missing one.
    pub fn header_tests(&self) -> Vec<Vec<Column<'_>>> {
        let required: Vec<_> = self.columns.iter().filter(|column| column.required).copied().collect();
        let Some(&first) = self.columns.first() else { return Vec::new() };
        let mut tests = vec![[&[first], &required[..]].concat()];
        if first.required {
            tests.push(vec![first]);
        } else {
            tests.extend(Some(required).filter(|required| !required.is_empty()));
            tests.extend(self.columns.iter().map(|&column| vec![column]));
        }
        tests
    }

    pub fn no_header(&self, place: &Place) -> Error {
        let (column, set_in) = (&self.columns[0], &self.options.set_in);
        let cause = format!("none of the first {MOST_TITLE_ROWS} rows names a column {}", column.all_names());
        let help = set_in.or_set(column.how_to_choose(set_in), "if the table has no header", "header", false);
        place.error(cause, help)
    }

    /// Refuses the first row of a table that is said to have no header, if it plainly is one.
    pub fn check_first_row(&self, cells: &[String], positions: &Positions, place: &Place) -> Result<()> {
        let is_heading = |(column, index): (&Column, &Option<usize>)| {
            index.and_then(|index| cells.get(index)).is_some_and(|cell| column.has_usual_name(cell))
        };
        if !self.columns.iter().zip(&positions.columns).any(is_heading) {
            return Ok(());
        }
        let help = self.options.set_in.or_set("remove the row", "if it is a header", "header", true);
        Err(place.error("`header` is false, but this row looks like a header", help))
    }
}
