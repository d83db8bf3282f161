//! The options of a small table whose columns have a fixed meaning, such as triples or the names of classes.

use clinlab_spec::Problem;
use clinlab_table::{ColumnName, TableOptions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a table is written, and which of its columns are read.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct PlainColumns {
    /// The columns to read, in order, by their headings or by their numbers counted from 1.
    pub columns: Option<Vec<ColumnName>>,
    #[serde(flatten)]
    pub table: TableOptions,
}

impl PlainColumns {
    /// Mistakes in the options of a table of which `count` columns are read.
    pub fn problems(&self, count: usize) -> Vec<Problem> {
        let columns = self.columns.as_deref();
        let mut problems = self.table.problems(columns.unwrap_or_default().iter().any(ColumnName::is_number));
        if columns.is_some_and(|columns| columns.len() != count) {
            problems.push(Problem::new(
                "columns",
                format!("`columns` must list {count} columns"),
                "add or remove one",
            ));
        }
        problems
    }

    pub fn column(&self, index: usize) -> Option<&ColumnName> {
        self.columns.as_ref()?.get(index)
    }
}
