//! Finds columns by name, and reads their cells.

use std::{borrow::Cow, fmt};

use clinlab_spec::{Result, one_of};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Place, SetIn, TableOptions, heading::is_among};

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

/// A column's heading, or its number from 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ColumnName {
    /// The column's heading, in any case.
    Heading(String),
    /// The column's position, counted from 1.
    Number(#[schemars(range(min = 1))] usize),
}

impl ColumnName {
    /// Whether the column is given by its position.
    pub fn is_number(&self) -> bool {
        matches!(self, Self::Number(_))
    }
}

impl From<&str> for ColumnName {
    fn from(heading: &str) -> Self {
        Self::Heading(heading.into())
    }
}

impl fmt::Display for ColumnName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Heading(heading) => heading.fmt(f),
            Self::Number(number) => number.fmt(f),
        }
    }
}

/// A column to read, found by any of its names whatever their case.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    names: &'a [&'a str],
    /// A heading that is looked for first.
    heading: Option<&'a str>,
    /// A position from 1, which comes before any name.
    number: Option<usize>,
    /// Whether a user chose the column, so that `names` do not stand in for it.
    is_chosen: bool,
    /// The option that chooses the column.
    key: Option<&'a str>,
    /// Whether that option lists this column with others.
    is_listed: bool,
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
        Self {
            names,
            heading: None,
            number: None,
            is_chosen: false,
            key: None,
            is_listed: false,
            fallback: None,
            required: true,
            holds_labels: false,
            holds_codes: false,
        }
    }

    /// A column that may be absent.
    pub const fn optional(names: &'a [&'a str]) -> Self {
        Self { required: false, ..Self::required(names) }
    }

    /// The same column, which the option with this `key` can choose.
    pub const fn with_key(self, key: &'a str) -> Self {
        Self { key: Some(key), ..self }
    }

    /// The same column, which the option with this `key` lists with others.
    pub const fn listed_in(self, key: &'a str) -> Self {
        Self { is_listed: true, ..self.with_key(key) }
    }

    /// The column that a user has `given`, which must then be there, or else this one.
    pub fn mapped(self, given: Option<&'a ColumnName>) -> Self {
        given.map_or(self, |_| Self { is_chosen: true, required: true, ..self.preferring(given) })
    }

    /// The same column, which a table may lack.
    pub fn or_absent(self) -> Self {
        Self { required: false, ..self }
    }

    /// Whether the column is found by its position.
    pub fn is_numbered(&self) -> bool {
        self.number.is_some()
    }

    /// Whether a table must have the column.
    pub fn is_required(&self) -> bool {
        self.required
    }

    /// The same column, whose numbers are no labels.
    pub fn of_anything(self) -> Self {
        Self { holds_labels: false, holds_codes: false, ..self }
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
    pub const fn or_matching(self, fallback: fn(&str) -> bool) -> Self {
        Self { fallback: Some(fallback), ..self }
    }

    /// The same column, but the `likely` one in a table that has that, unless a user has chosen another.
    pub fn preferring(self, likely: Option<&'a ColumnName>) -> Self {
        match likely.filter(|_| !self.is_chosen) {
            Some(ColumnName::Heading(heading)) => self.preferring_heading(heading),
            Some(&ColumnName::Number(number)) => Self { number: Some(number), ..self },
            None => self,
        }
    }

    /// [`Column::preferring`], for a heading.
    pub fn preferring_heading(self, heading: &'a str) -> Self {
        Self { heading: Some(heading), ..self }
    }

    fn usual_names(&self) -> &[&str] {
        if self.is_chosen { &[] } else { self.names }
    }

    pub(crate) fn all_names(&self) -> String {
        let number = self.number.map(|number| number.to_string());
        one_of(number.as_deref().iter().chain(&self.heading).chain(self.usual_names()))
    }

    /// Whether `heading` is what such a column is called when no option renames it.
    pub(crate) fn has_usual_name(&self, heading: &str) -> bool {
        is_among(heading, self.names)
    }

    /// Whether `heading` is one of the names of this column.
    pub fn is_named(&self, heading: &str) -> bool {
        is_among(heading, self.heading.as_slice())
            || is_among(heading, self.usual_names())
            || (!self.is_chosen && self.fallback.is_some_and(|accepts| accepts(heading)))
    }

    /// Whether a row of these `headings` could be the header of a table with this column.
    pub(crate) fn is_in(&self, headings: &[String]) -> bool {
        match self.number {
            Some(number) => headings.iter().skip(number - 1).any(|heading| !heading.trim().is_empty()),
            None => headings.iter().any(|heading| self.is_named(heading)),
        }
    }

    pub(crate) fn how_to_choose(&self, set_in: &SetIn) -> String {
        self.how_to_set(set_in, "\"NAME\"", "heading")
            .unwrap_or_else(|| format!("see that exactly one column is called {}", self.all_names()))
    }

    /// How to choose the column by its `what`, which `placeholder` stands for.
    fn how_to_set(&self, set_in: &SetIn, placeholder: &str, what: &str) -> Option<String> {
        Some(match (self.is_listed, set_in) {
            (false, _) => format!("{}, with the column's {what}", set_in.how(self.key?, placeholder)?),
            (true, SetIn::Flags) => {
                format!("{} for each column in order, with its {what}", set_in.how(self.key?, placeholder)?)
            }
            (true, _) => format!(
                "{}, with each column's {what}, in order",
                set_in.how(self.key?, format!("[{placeholder}, ...]"))?
            ),
        })
    }

    /// The column's position among `headings`.
    pub(crate) fn find(
        &self,
        headings: &[&str],
        place: &Place,
        options: &TableOptions,
    ) -> Result<Option<usize>> {
        let refuse = |cause: String| Err(place.error(cause, self.how_to_choose(&options.set_in)));
        if let Some(number) = self.number {
            if number <= headings.len() || !self.required {
                return Ok((number <= headings.len()).then(|| number - 1));
            }
            let lower = self
                .how_to_set(&options.set_in, "N", "number, counted from 1")
                .unwrap_or("add the column".into());
            let help = options.set_in.or_set(
                lower,
                "if another character separates the cells",
                "delimiter",
                "\";\"",
            );
            return Err(place
                .error(format!("there is no column {number}, since the row has {}", headings.len()), help));
        }
        for names in [self.heading.as_slice(), self.usual_names()] {
            let mut found = (0..headings.len()).filter(|&index| is_among(headings[index], names));
            match (found.next(), found.next()) {
                (Some(index), None) => return Ok(Some(index)),
                (Some(first), Some(second)) if is_among(headings[first], &[headings[second]]) => {
                    return Err(
                        place.error(format!("two columns are named {}", one_of(names)), "rename one of them")
                    );
                }
                (Some(_), Some(_)) => return refuse(format!("two columns are named {}", one_of(names))),
                _ => {}
            }
        }
        let mut found = (0..headings.len()).filter(|&index| self.is_named(headings[index]));
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => refuse(format!(
                "both `{}` and `{}` may be {}",
                headings[first],
                headings[second],
                self.all_names()
            )),
            (None, _) if self.required && options.header == Some(false) => {
                let help = self
                    .how_to_set(&options.set_in, "N", "number, counted from 1")
                    .unwrap_or("add a header".into());
                Err(place.error(
                    format!("no column is named {}, since there is no header", self.all_names()),
                    help,
                ))
            }
            (None, _) if self.required => refuse(format!("no column is named {}", self.all_names())),
            (found, _) => Ok(found),
        }
    }
}
