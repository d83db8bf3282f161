//! Reads the labels in a cell.

use clinlab_spec::{Error, Result};
use clinlab_table::{Cell, Place, is_missing};

use crate::{Blanks, ColumnNames, ExampleSchema, Layout, TargetKind};

const LONGEST: usize = 1000;

fn several_labels(count: usize, place: &Place) -> Error {
    place.error(
        format!("{count} labels, where the task takes one"),
        "keep one, or set `task.type = \"multilabel\"`",
    )
}

impl Layout {
    /// The labels in one cell, which may be blank only if the answer is any number of labels.
    pub fn labels(&self, cell: Cell, schema: ExampleSchema, place: &Place) -> Result<Vec<String>> {
        let is_present = cell != Cell::Absent;
        match self.labels_or_none(cell, schema, place)? {
            labels if labels.is_empty() && is_present && schema.target != TargetKind::Labels => {
                Err(place.error("the label is blank", "fill it in, or remove the row"))
            }
            labels => Ok(labels),
        }
    }

    pub(super) fn labels_or_none(
        &self,
        cell: Cell,
        schema: ExampleSchema,
        place: &Place,
    ) -> Result<Vec<String>> {
        let labels = match cell {
            Cell::Absent => return Ok(Vec::new()),
            Cell::List(labels) | Cell::Numbers(labels) => labels,
            Cell::Text(text) => match (bracketed(&text), schema) {
                (Some(labels), _) => labels,
                (None, ExampleSchema::LABELS) => self.split(text.trim(), place)?,
                (None, _) => vec![text.into()],
            },
            Cell::Nested(_) => {
                return Err(place.error("the labels are nested", "write a string, or a list of strings"));
            }
        };
        let labels: Vec<String> =
            labels.iter().map(|label| label.trim().to_owned()).filter(|label| !label.is_empty()).collect();
        if labels.iter().any(|label| label.chars().count() > LONGEST) {
            let cause = format!("a label has over {LONGEST} characters, the limit");
            return Err(place.error(cause, "see that `columns.labels` names the right column"));
        }
        let is_bit = |label: &String| crate::outcome(label).is_some();
        if labels.iter().all(is_bit) && (labels.len() > 2 || (labels.len() == 2 && labels[0] == labels[1])) {
            return Err(place.error(
                "the labels look like a row of ones and zeros",
                "list the names of the true labels, or give each a column, and list those as `columns.labels`",
            ));
        }
        match labels.len() {
            1 if (schema.target == TargetKind::Binary || self.blank_labels == Some(Blanks::Drop))
                && is_missing(&labels[0]) =>
            {
                Ok(Vec::new())
            }
            1 if schema.target == TargetKind::Binary && labels[0].contains('.') => {
                Ok(crate::outcome(&labels[0]).map_or(labels, |yes| vec![u8::from(yes).to_string()]))
            }
            count @ 2.. if schema.target != TargetKind::Labels => Err(several_labels(count, place)),
            _ => Ok(labels),
        }
    }

    /// Whether the spec's name for the column of labels says that they are ICD codes.
    pub(super) fn labels_are_named_icd(&self) -> bool {
        let name = self.columns.as_ref().and_then(|columns| columns.labels.as_ref());
        matches!(name, Some(ColumnNames::One(name)) if name.to_string().to_lowercase().contains("icd"))
    }

    /// The names of the columns whose `flags` say yes, or nothing if a blank one leaves the row to be dropped.
    pub(super) fn flagged_labels(
        &self,
        flags: Vec<(String, Cell)>,
        schema: ExampleSchema,
        place: &Place,
    ) -> Result<Option<Vec<String>>> {
        if !matches!(schema.target, TargetKind::Class | TargetKind::Labels) {
            let help = "name one column as `columns.labels`, with no list around it, or set `task.type = \"multilabel\"`";
            return Err(place.error("the task takes one target, but a list of label columns is given", help));
        }
        let mut labels = Vec::new();
        for (name, cell) in flags {
            match (cell.value(&name, place)?.map(crate::outcome), self.blank_labels) {
                (Some(Some(true)), _) => labels.push(name),
                (Some(Some(false)), _) | (None, Some(Blanks::Keep)) => {}
                (None, Some(Blanks::Drop)) => return Ok(None),
                (None, _) => {
                    let help = self.or_set("write 1 or 0", "if a blank means no", "blank_labels", "\"keep\"");
                    let help = self.or_set(help, "to leave such rows out", "blank_labels", "\"drop\"");
                    return Err(place
                        .error(format!("column `{name}` is blank, which may mean no or not known"), help));
                }
                (Some(None), _) => {
                    let help = "write 1 or 0, true or false, or yes or no, in each column that `columns.labels` lists";
                    return Err(place.error(format!("column `{name}` says neither yes nor no"), help));
                }
            }
        }
        if labels.len() > 1 && schema.target == TargetKind::Class {
            return Err(several_labels(labels.len(), place));
        }
        Ok(Some(labels))
    }

    fn split(&self, text: &str, place: &Place) -> Result<Vec<String>> {
        if self.label_separator.is_none() {
            let is_code = |word: &str| word.contains(|c: char| c.is_ascii_digit());
            let spaced_codes = !text.contains(';') && text.split_whitespace().all(is_code);
            let other =
                text.chars().find(|&c| matches!(c, ',' | '|' | '\n') || (spaced_codes && c.is_whitespace()));
            if let Some(other) = other {
                let divides = format!("{:?}", other.to_string());
                let help = self.or_set(
                    "separate the labels with `;`",
                    "if that character separates labels",
                    "label_separator",
                    divides,
                );
                let help = self.or_set(help, "if it is part of a label", "label_separator", "\";\"");
                return Err(place.error(
                    format!("the labels contain a {other:?}, which may or may not be a separator"),
                    help,
                ));
            }
        }
        Ok(text.split(self.label_separator.as_deref().unwrap_or(";")).map(String::from).collect())
    }
}

/// The items of a list as JSON, Python, NumPy or PostgreSQL prints it.
fn bracketed(text: &str) -> Option<Vec<String>> {
    let within = |open: char, close: char| text.trim().strip_prefix(open)?.strip_suffix(close);
    let mut rest = within('[', ']').or_else(|| within('{', '}'))?;
    if let Ok(items) = serde_json::from_str(text) {
        return Some(items);
    }
    let (is_gap, has_commas) = (|c: char| c == ',' || c.is_whitespace(), rest.contains(','));
    let mut items = Vec::new();
    loop {
        rest = rest.trim_start_matches(is_gap);
        let item;
        (item, rest) = match rest.chars().next() {
            None => return Some(items),
            Some(quote @ ('\'' | '"')) => rest[1..].split_once(quote)?,
            Some(_) if has_commas => rest.split_once(',').unwrap_or((rest, "")),
            Some(_) => rest.split_once(is_gap).unwrap_or((rest, "")),
        };
        items.push(item.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_item_of_a_list_keeps_its_spaces_and_a_note_is_no_label() {
        let read = |text: &str| {
            Layout::default().labels(Cell::Text(text.into()), ExampleSchema::LABELS, &Place::default())
        };
        assert_eq!(read("[heart failure, renal failure]").unwrap(), ["heart failure", "renal failure"]);
        assert!(read(&"x".repeat(1001)).unwrap_err().message().contains("over 1000 characters"));
    }
}
