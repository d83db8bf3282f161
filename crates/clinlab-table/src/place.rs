//! Where something was read. Messages give places, since they may not quote cells.

use std::{fmt, sync::Arc};

use clinlab_runs::{Observer, Report};
use clinlab_spec::{Error, Result};
use serde::{Deserialize, Serialize};

const MOST_PLACES_SHOWN: usize = 3;

/// A row of a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// A thin pointer, since every example has a place.
    file: Arc<String>,
    /// From 1, as a spreadsheet counts; 0 for a whole file.
    row: u32,
    /// From 1, as an editor counts; 0 if the file is not text.
    line: u32,
}

impl Place {
    /// A whole file.
    pub fn file(name: impl fmt::Display) -> Self {
        Self { file: name.to_string().into(), row: 0, line: 0 }
    }

    /// The number of the row, or 0 for a whole file.
    pub fn row(&self) -> usize {
        self.row as usize
    }

    pub(crate) fn line(&self) -> usize {
        self.line as usize
    }

    /// Lets go of its own copy of the file's name, if `other` has the same.
    #[doc(hidden)]
    pub fn share_name_with(&mut self, other: &Self) {
        if self.file == other.file {
            self.file = other.file.clone();
        }
    }

    /// A row of the same file. Rows and lines count from 1.
    pub fn at(&self, row: usize, line: usize) -> Self {
        let [row, line] = [row, line].map(|number| number.try_into().unwrap_or(u32::MAX));
        Self { file: self.file.clone(), row, line }
    }

    /// An error about this place.
    pub fn error(&self, cause: impl fmt::Display, help: impl fmt::Display) -> Error {
        Error::input(format!("{self}: {cause}")).help(help)
    }

    /// The error for a file that cannot be read on from here.
    #[doc(hidden)]
    pub fn unreadable(&self, cause: impl fmt::Display) -> Error {
        self.error(format!("cannot be read: {cause}"), "the file may be cut short or damaged; copy it again")
    }

    /// The error for text that is not UTF-8.
    #[doc(hidden)]
    pub fn not_utf8(&self) -> Error {
        self.error(
            "the text is not UTF-8",
            "save the file as UTF-8, or, for a table of your own, name its `encoding`, such as \"windows-1252\"",
        )
    }

    /// The error for a row or a note that is over the limit of size.
    #[doc(hidden)]
    pub fn too_large(&self) -> Error {
        self.error(
            "over 16 MiB, the limit for one row or note",
            "look for a quote that is never closed, or split the note",
        )
    }

    /// The place in words, without its file if `before` has just named that.
    #[doc(hidden)]
    pub fn after(&self, before: &Self) -> String {
        match (self.row, self.line) {
            (row, _) if row == 0 || self.file != before.file => self.to_string(),
            (row, line) if row == line => format!("line {line}"),
            (row, 0) => format!("row {row}"),
            (row, line) => format!("row {row} (line {line})"),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.row == 0 { f.write_str(&self.file) } else { write!(f, "{}, {}", self.file, self.after(self)) }
    }
}

/// The rows that share a fault: how many, and the first few.
#[derive(Default)]
pub struct BadRows {
    count: usize,
    /// Each with the row that it clashes with, if any.
    first: Vec<(Place, Option<Place>)>,
    has_more_places: bool,
}

impl BadRows {
    /// Records a row, with the row that it clashes with if there is one.
    pub fn add(&mut self, place: &Place, clash: Option<&Place>) {
        self.count += 1;
        // Several spans or labels of one row may have the same fault.
        if self.first.iter().any(|(shown, other)| (shown, other.as_ref()) == (place, clash)) {
            return;
        }
        if self.first.len() < MOST_PLACES_SHOWN {
            self.first.push((place.clone(), clash.cloned()));
        } else {
            self.has_more_places = true;
        }
    }

    /// The number of rows that were recorded.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The first few places.
    pub fn places(&self) -> String {
        let (mut shown, mut last) = (Vec::new(), &Place::default());
        for (place, clash) in &self.first {
            let other = clash.as_ref().map(|clash| format!(" and {}", clash.after(place)));
            shown.push(place.after(last) + &other.unwrap_or_default());
            last = clash.as_ref().unwrap_or(place);
        }
        shown.join("; ") + if self.has_more_places { "; ..." } else { "" }
    }

    fn message(&self, cause: &str) -> Option<String> {
        let rows = if self.count == 1 { "row" } else { "rows" };
        (self.count > 0).then(|| format!("{cause} in {} {rows}: {}", self.count, self.places()))
    }

    /// An error, unless no row was added.
    pub fn refuse(&self, cause: &str, help: &str) -> Result<()> {
        self.message(cause).map_or(Ok(()), |message| Err(Error::input(message).help(help)))
    }

    /// A warning, unless no row was added.
    pub fn warn(&self, cause: &str, observer: &dyn Observer) {
        self.message(cause).inspect(|message| observer.report(Report::Warning(message)));
    }
}

impl<'a> FromIterator<&'a Place> for BadRows {
    fn from_iter<I: IntoIterator<Item = &'a Place>>(places: I) -> Self {
        let mut tally = Self::default();
        for place in places {
            tally.add(place, None);
        }
        tally
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_with_several_faults_is_shown_once() {
        let places = |lines: &[usize]| {
            let rows: Vec<_> = lines.iter().map(|&line| Place::file("a.csv").at(line, line)).collect();
            BadRows::from_iter(&rows).places()
        };
        assert_eq!(places(&[2, 2, 2, 5, 7, 7]), "a.csv, line 2; line 5; line 7");
        assert_eq!(places(&[2, 2, 5, 7, 9]), "a.csv, line 2; line 5; line 7; ...");
    }
}
