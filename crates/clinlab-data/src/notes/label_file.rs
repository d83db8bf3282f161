//! Labels that are kept in a table apart from the notes.

use std::path::Path;

use clinlab_runs::{FlowStep, Observer};
use clinlab_spec::Result;
use clinlab_table::{BadRows, Table};
use foldhash::HashMap;

use super::{Layout, tidy::unite};
use crate::{Example, ExampleSchema, ids::plain};

/// Gives each of `notes` what the rows with its id say. `layout` must name the id column.
pub(crate) fn attach_labels(
    notes: &mut [&mut Example],
    path: &Path,
    layout: &Layout,
    schema: ExampleSchema,
    observer: &dyn Observer,
) -> Result<FlowStep> {
    // A note from a folder may be listed with its extension.
    let key = |id: &str| plain(id.strip_suffix(".txt").unwrap_or(id)).to_owned();
    let mut with_id: HashMap<String, Vec<usize>> = HashMap::default();
    for (index, note) in notes.iter().enumerate() {
        with_id.entry(key(&note.id)).or_default().push(index);
    }

    let table = Table::open(path, None)?.encoded(&layout.encoding)?.quoted(layout.quotes);
    let given = layout.columns.clone().unwrap_or_default();
    let (columns, mut detector) = (layout.columns_beside_text(&given, schema), layout.detector(&given));
    let mut rows = Vec::new();
    table.read_with_extra(columns, &detector.heading_filter(), observer, |place, cells, extra| {
        detector.add_row([&cells[2], &cells[3]], extra, &place)?;
        rows.push(layout.example(String::new(), cells, rows.len() + 1, schema, place)?);
        Ok(())
    })?;
    detector.fill(&mut rows)?;

    let mut stage = FlowStep::new("rows of labels", rows.len());
    let (mut strays, mut clashes) = (BadRows::default(), BadRows::default());
    for row in rows {
        match with_id.get(&key(&row.id)) {
            None => strays.add(&row.place, None),
            Some(found) if found.iter().all(|&note| unite(notes[note], row.clone(), schema)) => {}
            Some(found) => clashes.add(&row.place, Some(&notes[found[0]].place)),
        }
    }
    clashes.refuse(
        "the outcome, patient or split differs from what another row gives the same note",
        "correct the rows, choose the multilabel task, or name the right column as `data.columns.patient` or \
         `data.columns.split`",
    )?;
    strays.warn("the id of a label is that of no note", observer);
    stage.exclude("no note has the id", strays.count());
    Ok(stage)
}
