//! Finds columns by name, and reads their cells.

use std::borrow::Cow;

use clinlab_spec::{Result, one_of};

use crate::Place;

/// One value. Numbers stay as they were written, so `250.0` is not `250`.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell<'a> {
    /// The row has no such column.
    Absent,
    /// A string, a number or a truth value. Null is the empty string.
    Text(Cow<'a, str>),
    /// A list of those.
    List(Vec<String>),
    /// Labels that the file stores as numbers, and so without any leading zeros.
    Numbers(Vec<String>),
    /// Any other JSON, unparsed.
    Nested(&'a str),
}

impl Cell<'_> {
    /// The same labels, marked as having been stored as numbers.
    pub(crate) fn into_numbers(self) -> Self {
        match self {
            Self::Text(text) if !text.is_empty() => Self::Numbers(vec![text.into()]),
            Self::List(items) if !items.is_empty() => Self::Numbers(items),
            other => other,
        }
    }

    /// Whether the column is present and the cell is empty.
    pub fn is_blank(&self) -> bool {
        matches!(self, Self::Text(text) if text.trim().is_empty())
    }

    /// The text of a cell that should hold one value, or nothing if the column is absent.
    pub fn text(&self, column: &str, place: &Place) -> Result<Option<&str>> {
        match self {
            Self::Absent => Ok(None),
            Self::Text(text) => Ok(Some(text)),
            _ => Err(place.error(format!("column `{column}` is not valid text"), "write one string there")),
        }
    }

    /// The cell's text, trimmed, or nothing if it is blank or a missing value.
    pub fn value(&self, column: &str, place: &Place) -> Result<Option<&str>> {
        Ok(self.text(column, place)?.map(str::trim).filter(|text| !is_missing(text)))
    }
}

/// Whether `text` is how a database, R, pandas or a spreadsheet writes a missing value.
pub fn is_missing(text: &str) -> bool {
    let spellings = ["", "na", "n/a", "#n/a", "nan", "nat", "null", "\\n", "<na>"];
    spellings.iter().any(|spelling| text.eq_ignore_ascii_case(spelling))
}

/// A column to read, found by any of its names whatever their case.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    names: &'a [&'a str],
    /// A name that a user gave, which is looked for first.
    given: Option<&'a str>,
    /// Accepts further headings, if the table has none of the names.
    fallback: Option<fn(&str) -> bool>,
    pub(crate) required: bool,
    /// Whether the column holds labels, whose numbers are read as [`Cell::Numbers`].
    pub(crate) holds_labels: bool,
    /// Whether the column holds codes, which fractional numbers cannot stand for.
    pub(crate) holds_codes: bool,
}

impl<'a> Column<'a> {
    /// A column that must be there.
    pub const fn required(names: &'a [&'a str]) -> Self {
        Self { names, given: None, fallback: None, required: true, holds_labels: false, holds_codes: false }
    }

    /// A column that may be absent.
    pub const fn optional(names: &'a [&'a str]) -> Self {
        Self { required: false, ..Self::required(names) }
    }

    /// The column with the `name` that a user gave.
    pub fn called(name: &'a str, required: bool) -> Self {
        Self { given: Some(name), required, ..Self::required(&[]) }
    }

    /// The column that a user has `given`, which must then be there, or else this one.
    pub fn mapped(self, given: &'a Option<String>) -> Self {
        given.as_deref().map_or(self, |given| Self {
            names: &[],
            given: Some(given),
            fallback: None,
            required: true,
            ..self
        })
    }

    /// The same column, with numbers read as [`Cell::Numbers`].
    pub fn of_labels(self) -> Self {
        Self { holds_labels: true, ..self }
    }

    /// The same column of labels, refused in a file that stores it as floats.
    pub fn of_codes(self) -> Self {
        Self { holds_codes: true, ..self.of_labels() }
    }

    /// The same column or, in a table without it, the one whose heading `fallback` accepts.
    pub fn or_matching(self, fallback: fn(&str) -> bool) -> Self {
        Self { fallback: Some(fallback), ..self }
    }

    /// The same column, under the name `given` in a table that has one so named.
    pub fn preferring(self, given: &'a Option<String>) -> Self {
        Self { given: self.given.or(given.as_deref()), ..self }
    }

    /// [`Column::preferring`], for a name that is known to be given.
    pub fn preferring_name(self, name: &'a str) -> Self {
        Self { given: Some(name), ..self }
    }

    pub(crate) fn all_names(&self) -> String {
        one_of(self.given.iter().chain(self.names))
    }

    /// Whether `heading` is one of the names of this column.
    pub fn is_named(&self, heading: &str) -> bool {
        is_among(heading, self.given.as_slice())
            || is_among(heading, self.names)
            || self.fallback.is_some_and(|accepts| accepts(heading))
    }

    /// The column's position among `headings`.
    fn find(&self, headings: &[&str], place: &Place) -> Result<Option<usize>> {
        for names in [self.given.as_slice(), self.names] {
            let mut found = (0..headings.len()).filter(|&index| is_among(headings[index], names));
            if let Some(index) = found.next() {
                let twice = || place.error(format!("two columns are named {}", one_of(names)), CHOOSE_COLUMN);
                return found.next().map_or(Ok(Some(index)), |_| Err(twice()));
            }
        }
        let mut found = (0..headings.len()).filter(|&index| self.is_named(headings[index]));
        if let Some(first) = found.next() {
            let Some(second) = found.next() else { return Ok(Some(first)) };
            let (first, second, name) = (headings[first], headings[second], self.all_names());
            return Err(place.error(format!("both `{first}` and `{second}` may be {name}"), CHOOSE_COLUMN));
        }
        match self.required {
            true => Err(place.error(format!("no column is named {}", self.all_names()), CHOOSE_COLUMN)),
            false => Ok(None),
        }
    }
}

pub(crate) const CHOOSE_COLUMN: &str =
    "rename the column that is meant, or give its name in the column mapping";

pub(crate) fn is_among(heading: &str, names: &[&str]) -> bool {
    fn folded(name: &str) -> impl Iterator<Item = char> {
        name.trim().chars().flat_map(char::to_lowercase).map(|c| if c == ' ' { '_' } else { c })
    }
    names.iter().any(|name| folded(name).eq(folded(heading)))
}

pub(crate) fn find_all<const N: usize>(
    columns: [Column; N],
    headings: &[&str],
    place: &Place,
) -> Result<[Option<usize>; N]> {
    let mut found = [None; N];
    for (index, column) in found.iter_mut().zip(columns) {
        *index = column.find(headings, place)?;
    }
    Ok(found)
}

/// The positions of the headings that `is_extra` accepts.
pub(crate) fn find_extra(is_extra: &dyn Fn(&str) -> bool, headings: &[&str]) -> Vec<usize> {
    (0..headings.len()).filter(|&index| is_extra(headings[index])).collect()
}
