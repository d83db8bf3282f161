//! The forms that a report takes. Each keeps names and notes as text, whatever they hold.

mod csv;
mod html;
mod latex;
mod markdown;
mod text;

use std::str::FromStr;

pub use markdown::markdown_text;
pub use text::columns;

use crate::ResultsTable;

/// A format that a report can be written in.
#[derive(Clone, Copy, PartialEq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum ReportFormat {
    Text,
    Markdown,
    /// For a paper to `\input`.
    Latex,
    /// A whole LaTeX document.
    StandaloneLatex,
    Csv,
    Json,
    Html,
}

impl FromStr for ReportFormat {
    type Err = &'static str;

    /// Reads the format's name, or its files' extension.
    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Ok(match name.to_lowercase().as_str() {
            "text" | "txt" | "terminal" => Self::Text,
            "markdown" | "md" => Self::Markdown,
            "latex" | "tex" => Self::Latex,
            "csv" => Self::Csv,
            "json" => Self::Json,
            "html" | "htm" => Self::Html,
            _ => return Err("choose text, markdown, latex, csv, json or html"),
        })
    }
}

impl ReportFormat {
    /// The whole report, with no line end after it.
    pub fn write(self, table: &ResultsTable) -> String {
        match self {
            Self::Text => text::write(table),
            Self::Markdown => markdown::write(table),
            Self::Latex => latex::write(table),
            Self::StandaloneLatex => latex::document(table),
            Self::Csv => csv::write(table),
            Self::Json => serde_json::to_string(table).expect("keys are strings"),
            Self::Html => html::write(table),
        }
    }
}
