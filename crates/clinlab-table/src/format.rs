//! The formats of files, and their names.

use std::{fmt, path::Path, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::extension;

/// How a file is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// A JSON object on each line.
    #[serde(rename = "jsonl")]
    JsonLines,
    /// A JSON array of objects, a JSON object that maps ids to objects, or JSON Lines.
    Json,
    /// Rows of cells, separated by commas, semicolons, tabs or bars. The delimiter is detected from the header.
    Csv,
    /// Rows of cells, separated by tabs unless the header shows another delimiter.
    Tsv,
    /// An Excel workbook.
    Xlsx,
    /// Apache Parquet.
    Parquet,
    /// An Apache Arrow file or stream.
    Arrow,
    /// Another name for `arrow`.
    Feather,
    /// One note in each file.
    #[serde(rename = "txt")]
    Text,
    /// A folder of notes with brat's annotations.
    Brat,
    /// A token and its tag on each line.
    Conll,
    /// PubTator's titles, abstracts and mentions.
    Pubtator,
}

impl Format {
    /// The format that the extension of `path` names.
    pub fn of_path(path: &Path) -> Option<Self> {
        extension(path).parse().ok()
    }

    /// Whether a file of this format has rows and columns.
    pub fn is_table(self) -> bool {
        !matches!(self, Self::Text | Self::Brat | Self::Conll | Self::Pubtator)
    }

    /// Whether the file stores its columns' names apart from its rows, and so can lack no header.
    pub fn has_schema(self) -> bool {
        self.is_columnar() || matches!(self, Self::JsonLines | Self::Json)
    }

    pub(crate) fn is_columnar(self) -> bool {
        matches!(self, Self::Parquet | Self::Arrow | Self::Feather)
    }
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_lowercase().as_str() {
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "json" => Ok(Self::Json),
            "csv" => Ok(Self::Csv),
            "tsv" | "tab" => Ok(Self::Tsv),
            "xlsx" | "xlsm" => Ok(Self::Xlsx),
            "parquet" | "pq" => Ok(Self::Parquet),
            "arrow" | "arrows" | "feather" => Ok(Self::Arrow),
            "txt" | "text" => Ok(Self::Text),
            "brat" => Ok(Self::Brat),
            "conll" | "bio" | "iob" | "iob2" | "bioes" => Ok(Self::Conll),
            "pubtator" => Ok(Self::Pubtator),
            _ => Err(
                "the formats are jsonl, json, csv, tsv, xlsx, parquet, arrow, txt, brat, conll and pubtator",
            ),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
