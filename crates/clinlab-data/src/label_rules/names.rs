//! Names for classes that the data gives as numbers.

use std::collections::{BTreeMap, BTreeSet};

use clinlab_spec::{InputPaths, Result};
use clinlab_table::{BadRows, Cell, Column, Place, Table};
use serde::{Deserialize, Serialize};

use crate::{Example, ExampleSchema, TargetKind, ids::plain, outcome, plain_columns::PlainColumns};

/// The name of each class.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LabelNames(BTreeMap<String, String>);

const CHOOSE: &str = "set `labels.names_layout.columns` to the headings of the class's number and its name";

fn is_number(text: &str) -> bool {
    plain(text).parse::<i64>().is_ok()
}

fn trimmed(cell: &Cell, place: &Place) -> Result<String> {
    Ok(cell.text("of names", place)?.unwrap_or_default().trim().into())
}

/// The rows of a table of two columns with any headings, as a number and a name.
fn read_two_columns(table: Table, layout: &PlainColumns) -> Result<Vec<([String; 2], Place)>> {
    let (file, may_have_header) =
        (table.place.clone(), !table.format.has_schema() && layout.table.has_header());
    let mut rows: Vec<(Vec<String>, Place)> = Vec::new();
    table.read_raw(|place, cells| {
        let mut texts = cells.iter().map(|(_, cell)| trimmed(cell, &place)).collect::<Result<Vec<_>>>()?;
        texts.truncate(texts.iter().rposition(|text| !text.is_empty()).map_or(0, |last| last + 1));
        rows.push((texts, place));
        Ok(())
    })?;
    // Titles and the header are the rows above the first that has a number.
    let first =
        rows.iter().position(|(texts, _)| texts.len() > 1 && texts.iter().any(|text| is_number(text)));
    rows.drain(..first.filter(|_| may_have_header).unwrap_or(0));
    let is_numbered =
        |column: usize| rows.iter().all(|(texts, _)| texts.get(column).is_some_and(|it| is_number(it)));
    if let Some((texts, place)) = rows.iter().find(|(texts, _)| texts.len() != 2) {
        return Err(
            place.error(format!("{} cells, where a number and a name are expected", texts.len()), CHOOSE)
        );
    }
    let number = match [0, 1].map(is_numbered) {
        [true, false] => 0,
        [false, true] => 1,
        _ => return Err(file.error("it is unclear which column holds the classes' numbers", CHOOSE)),
    };
    Ok(rows
        .into_iter()
        .map(|(texts, place)| ([texts[number].clone(), texts[1 - number].clone()], place))
        .collect())
}

impl LabelNames {
    pub fn read(paths: &InputPaths, layout: &PlainColumns) -> Result<Self> {
        let mut rows = Vec::new();
        for path in paths.iter() {
            let table = Table::open_with(path, &layout.table.in_table("labels.names_layout"))?;
            if layout.columns.is_none() {
                rows.extend(read_two_columns(table, layout)?);
                continue;
            }
            table.read(
                [0, 1].map(|index| Column::required(&[]).listed_in("columns").mapped(layout.column(index))),
                |place, [label, name]| {
                    rows.push(([trimmed(&label, &place)?, trimmed(&name, &place)?], place));
                    Ok(())
                },
            )?;
        }
        let (mut names, mut used) = (BTreeMap::<String, String>::new(), BTreeSet::new());
        for ([label, name], place) in rows {
            if label.is_empty() || name.is_empty() {
                return Err(place.error("the class or its name is blank", "fill it in, or remove the row"));
            }
            match names.get(plain(&label)) {
                Some(known) if *known == name => {}
                Some(_) => {
                    return Err(place.error("the class has another name in an earlier row", "keep one"));
                }
                None if !used.insert(name.clone()) => {
                    return Err(
                        place.error("an earlier class has this name", "give each class a name of its own")
                    );
                }
                None => drop(names.insert(plain(&label).into(), name)),
            }
        }
        Ok(Self(names))
    }

    /// The name of `label`, or else `label` itself.
    pub fn name<'a>(&'a self, label: &'a str) -> &'a str {
        self.0.get(plain(label)).map_or(label, String::as_str)
    }

    /// Puts each label's name in its place. A label that is no number may already be a name, and stays.
    pub fn apply(&self, examples: &mut [Example], schema: ExampleSchema) -> Result<()> {
        // One and zero say which class is the positive one, and their names would not.
        if schema.target == TargetKind::Binary && self.0.keys().all(|label| outcome(label).is_some()) {
            return Ok(());
        }
        let mut unnamed = BadRows::default();
        for example in examples {
            let mut lacks_name = false;
            let mut rename = |label: &mut String| match self.0.get(plain(label)) {
                Some(name) => label.clone_from(name),
                None => lacks_name |= is_number(label),
            };
            example.labels.iter_mut().for_each(&mut rename);
            example
                .details_mut()
                .into_iter()
                .flat_map(|it| &mut it.spans)
                .for_each(|span| rename(&mut span.label));
            if lacks_name {
                unnamed.add(&example.place, None);
            }
            example.labels.sort_unstable();
            example.labels.dedup();
            example.add_spans(Vec::new());
            if example.metadata.numeric_labels {
                example.metadata.numeric_labels = false;
            }
        }
        unnamed.refuse(
            "a numbered class has no name in `labels.names`",
            "add it to that table, and see that both count from the same number, 0 or 1",
        )
    }
}
