//! Labels that are kept in a table apart from the notes.

use std::path::Path;

use clinlab_runs::{FlowStep, Observer};
use clinlab_spec::{InputPaths, Result};
use clinlab_table::{BadRows, ColumnName, Format, Table};
use foldhash::HashMap;

use super::{ColumnNames, FileRows, Layout, folder::without_extension, note_rows::take, tidy::unite};
use crate::{Example, ExampleSchema, attribute_columns, ids::plain, read_attributes};

/// Finds the notes that a label file's id stands for.
#[derive(Default)]
struct NoteIndex {
    by_id: HashMap<String, Vec<usize>>,
    /// Notes in subfolders, by the names of their files.
    by_name: HashMap<String, Vec<usize>>,
}

impl NoteIndex {
    fn new(notes: &[&mut Example]) -> Self {
        let mut index = Self::default();
        for (number, note) in notes.iter().enumerate() {
            index
                .by_id
                .entry(plain(note.id.strip_suffix(".txt").unwrap_or(&note.id)).into())
                .or_default()
                .push(number);
            if let Some((_, name)) = note.id.rsplit_once('/').filter(|_| note.place.row() == 0) {
                index.by_name.entry(name.into()).or_default().push(number);
            }
        }
        index
    }

    /// A note from a folder may be listed with its extension, or without its subfolder if no other has its name.
    fn find(&self, id: &str, notes: &[&mut Example]) -> &[usize] {
        let file = without_extension(id);
        let is_file = |found: &&Vec<usize>| notes[found[0]].place.row() == 0;
        let by_name = || {
            [id, file].into_iter().find_map(|name| self.by_name.get(name)).filter(|found| found.len() == 1)
        };
        let by_id = self.by_id.get(plain(id.strip_suffix(".txt").unwrap_or(id)));
        by_id.or_else(|| self.by_id.get(file).filter(is_file)).or_else(by_name).map_or(&[], Vec::as_slice)
    }
}

impl Layout {
    /// These options for notes whose labels are in another file.
    pub(crate) fn beside_label_file(&self) -> Self {
        Self { needs_ids: true, ..self.clone() }
    }

    /// What these options say about the label file at `path`.
    pub(super) fn own_for_label_file(&self, path: &Path) -> Self {
        let mut layout = self.beside_label_file();
        if let Some(own) = &self.label_file_layout {
            layout.table = own.table.clone();
            layout.table.encoding = own.table.encoding.clone().or(self.table.encoding.clone());
            layout.columns = own.columns.clone().or(layout.columns);
        } else if Format::of_path(path).is_some_and(Format::is_table)
            || !self.table.format.is_some_and(Format::is_table)
        {
            layout.table.format = None;
        }
        layout
    }

    fn label_rows(&self, path: &Path, schema: ExampleSchema, observer: &dyn Observer) -> Result<FileRows> {
        let known = self.training_files.as_ref().and_then(|files| files.labels.as_ref());
        let mut layout = self.own_for_label_file(path).like(known, path);
        if !layout.table.has_header() {
            layout.likely_columns.id.get_or_insert(ColumnName::Number(1));
            layout.likely_columns.labels.get_or_insert(ColumnNames::One(ColumnName::Number(2)));
            layout.likely_columns.target.get_or_insert(ColumnNames::One(ColumnName::Number(2)));
        }
        let given = layout.columns.clone().unwrap_or_default();
        let (labels, mut detector) = (layout.label_field(&given, schema), layout.detector(&given));
        let columns: Vec<_> = labels
            .columns()
            .chain(layout.identity_columns(&given))
            .chain(attribute_columns(&self.attributes))
            .collect();
        let mut rows = Vec::new();
        let table = Table::open_with(path, &layout.table)?;
        table.read_columns(&columns, &detector.heading_filter(), observer, &mut |place, cells, extra| {
            let cells = &mut cells.into_iter();
            let (labels, identity) = (labels.take(cells, &place)?, take::<3>(cells));
            detector.add_row([&identity[1], &identity[2]], extra, &place)?;
            let attributes = read_attributes(&self.attributes, cells, &place)?;
            let mut row = layout.example(String::new(), labels, identity, rows.len() + 1, schema, place)?;
            if !attributes.is_empty() {
                row.attributes = attributes;
            }
            rows.push(row);
            Ok(())
        })?;
        detector.fill(&mut rows)?;
        Ok(rows.into())
    }

    /// Gives each of `notes` what the rows with its id say.
    pub(crate) fn attach_labels(
        &self,
        notes: &mut [&mut Example],
        paths: &InputPaths,
        schema: ExampleSchema,
        observer: &dyn Observer,
    ) -> Result<FlowStep> {
        let rows = FileRows::of_all(paths, |path| self.label_rows(path, schema, observer))?.examples;
        let (index, mut stage) = (NoteIndex::new(notes), FlowStep::new("rows of labels", rows.len()));
        let (mut strays, mut clashes) = (BadRows::default(), BadRows::default());
        for row in &rows {
            match index.find(&row.id, notes) {
                [] => strays.add(&row.place, None),
                found if found.iter().all(|&note| unite(notes[note], row.clone(), schema)) => {}
                found => clashes.add(&row.place, Some(&notes[found[0]].place)),
            }
        }
        clashes.refuse(
            "the outcome, patient or split differs from what another row gives the same note",
            "correct the rows, choose the multilabel task, or name the right column as `data.columns.patient` or \
             `data.columns.split`",
        )?;
        if strays.count() == rows.len() {
            let help = self.or_set(
                "name these notes' own label file",
                "if the ids are in another column",
                "columns.id",
                "\"NAME\"",
            );
            strays.refuse("no label can be matched to a note, since the id matches no note", &help)?;
        }
        strays.warn("a label's id matches no note", observer);
        stage.exclude("no note has the id", strays.count());
        Ok(stage)
    }
}
