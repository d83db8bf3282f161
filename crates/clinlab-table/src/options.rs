//! The options that say how a table is written.

use clinlab_spec::Problem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Format, Quotes, SetIn, encoding_named};

/// How a table is written, where its name and its header do not show that.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TableOptions {
    /// The format of the files, or of the files in a folder. Defaults to the format that their extension indicates.
    pub format: Option<Format>,
    /// Whether a CSV, TSV or Excel table has a header row. Without a header, columns are numbered from 1. Defaults to
    /// true.
    pub header: Option<bool>,
    /// The sheet to read from an Excel workbook. Defaults to the only sheet that has the required columns.
    pub sheet: Option<String>,
    /// The character between the cells of a CSV or TSV file. If unset, it is detected from the header, or else follows
    /// from the format.
    pub delimiter: Option<String>,
    /// The text encoding, such as "windows-1252", of files that are not UTF-8 and have no byte-order mark.
    pub encoding: Option<String>,
    /// How to read a double quote in a CSV or TSV file. If unset, quotes are read as `standard`, but a quoted cell of
    /// several lines is an error if each of its lines could be a row.
    pub quotes: Option<Quotes>,
    /// Where these options are set, for messages.
    #[serde(skip)]
    pub set_in: SetIn,
}

impl TableOptions {
    /// No option but the format.
    pub fn of_format(format: Option<Format>) -> Self {
        Self { format, ..Self::default() }
    }

    /// Whether the first row that names the columns is a header.
    pub fn has_header(&self) -> bool {
        self.header != Some(false)
    }

    /// The same options, as the spec's table with this dotted `key` holds them.
    #[must_use]
    pub fn in_table(&self, key: &str) -> Self {
        Self { set_in: SetIn::table(key), ..self.clone() }
    }

    /// Mistakes in these options. `has_numbered_columns` says whether any column is given by its number.
    pub fn problems(&self, has_numbered_columns: bool) -> Vec<Problem> {
        let mut problems = Vec::new();
        if let Err(error) = encoding_named(&self.encoding) {
            problems.push(Problem::new("encoding", error.message(), error.remedy()));
        }
        if self.delimiter.is_some() && self.delimiter_byte().is_none() {
            let help =
                "write one ASCII character other than a quote or a line break, such as \";\" or \"\\t\"";
            problems.push(Problem::new("delimiter", "`delimiter` is not a valid delimiter", help));
        }
        if has_numbered_columns && self.header.is_none() {
            let message = "columns are given by number, so the first row may be a header or an example";
            problems.push(Problem::new(
                "columns",
                message,
                "set `header` to false or to true, in the same table",
            ));
        }
        problems
    }

    /// The delimiter, if one is given and can divide cells.
    pub fn delimiter_byte(&self) -> Option<u8> {
        match self.delimiter.as_deref()?.as_bytes() {
            // A shell, and TOML's single quotes, pass a tab's escape as it is typed.
            br"\t" => Some(b'\t'),
            &[byte] if !b"\"\r\n".contains(&byte) => Some(byte),
            _ => None,
        }
    }
}
