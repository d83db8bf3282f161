//! Reads examples from tables, text files and folders of either.

mod collector;
mod columns;
mod detect;
mod field;
mod folder;
mod graph_rows;
pub mod headings;
mod label_file;
mod labels;
mod layout;
mod like_training;
mod note_rows;
mod number;
mod pairs;
mod references;
mod spans;
mod streaming;
mod tidy;
pub mod timeline;
mod training_files;

use std::path::{Path, PathBuf};

use clinlab_runs::Observer;
use clinlab_spec::{InputPaths, Result};
use clinlab_table::{Format, Place, Table, read_text};
pub(crate) use collector::FileRows;
use collector::RowStream;
pub use columns::{ColumnChoice, ColumnNames, Columns};
use compact_str::ToCompactString;
pub use detect::CandidateColumns;
pub(crate) use detect::{check_patient_headings, check_split_files};
pub use folder::split_in_name;
use folder::{FolderContent, stem};
pub use graph_rows::read_generated;
pub use layout::{BlankKeywords, Blanks, Layout, RepeatedIds, RepeatedTexts};
pub use number::read_number;
pub use spans::read_unchecked_spans;
pub use streaming::NoteInput;

use crate::{Example, ExampleSchema, InputKind, annotated, graphs::webnlg, has_column, spill::Spiller};

impl FileRows {
    /// The rows of each of `paths` in turn. Those that have no id are numbered on, as in one file.
    pub fn of_all(paths: &[PathBuf], mut read: impl FnMut(&Path) -> Result<Self>) -> Result<Self> {
        let (mut all, mut spiller) = (Self::default(), Spiller::default());
        for path in paths {
            let mut rows = read(path)?;
            all.patient_headings.extend(rows.patient_headings);
            for (number, example) in (all.examples.len() + 1..).zip(&mut rows.examples) {
                if example.has_no_own_id {
                    example.id = number.to_compact_string();
                }
            }
            if all.examples.is_empty() {
                all.examples = rows.examples;
            } else {
                all.examples.append(&mut rows.examples);
            }
            spiller.catch_up(&mut all.examples)?;
        }
        Ok(all)
    }
}

impl Layout {
    /// Reads tables, `.txt` notes and folders of either, as one set. A `label_file` gives the labels that they lack.
    pub fn read_paths(
        &self,
        paths: &InputPaths,
        label_file: Option<&InputPaths>,
        schema: ExampleSchema,
        observer: &dyn Observer,
    ) -> Result<Vec<Example>> {
        let Some(label_file) = label_file else {
            let rows = self.rows_at(paths, schema, observer)?.examples;
            return self.finish(rows, &paths.name(), schema, observer);
        };
        let mut rows = self.beside_label_file().rows_at(paths, ExampleSchema::TEXT, observer)?.examples;
        self.attach_labels(&mut rows.iter_mut().collect::<Vec<_>>(), label_file, schema, observer)?
            .report(observer);
        self.finish(rows, &paths.name(), schema, observer)
    }

    /// Reads a stream that messages call `name`. If it is one note, that takes `name` as its id.
    pub fn read_stream(
        &self,
        name: &str,
        bytes: impl std::io::Read + 'static,
        format: Format,
        schema: ExampleSchema,
        observer: &dyn Observer,
    ) -> Result<Vec<Example>> {
        let rows = self.pipe_rows(name, bytes, format, schema, None, observer)?;
        self.finish(rows.examples, Path::new(name), schema, observer)
    }

    fn pipe_rows(
        &self,
        name: &str,
        bytes: impl std::io::Read + 'static,
        format: Format,
        schema: ExampleSchema,
        stream: Option<&RowStream>,
        observer: &dyn Observer,
    ) -> Result<FileRows> {
        let mut layout = self.clone();
        layout.table.format = Some(format);
        let layout = layout.for_notes(Path::new(""));
        layout.rows(Table::stream(name, bytes, format, &layout.table), name, schema, stream, observer)
    }

    fn finish(
        &self,
        mut rows: Vec<Example>,
        path: &Path,
        schema: ExampleSchema,
        observer: &dyn Observer,
    ) -> Result<Vec<Example>> {
        self.tidy(&mut rows, path, schema)?.report(observer);
        if let Some(lacking) = self.features().names().iter().find(|name| !has_column(&rows, name)) {
            let cause = format!("there is no column `{lacking}`, which the model reads beside the text");
            return Err(Place::file(path.display())
                .error(cause, "give a table that has it, with a blank where it is not known"));
        }
        if let Some(names) = &self.label_names {
            names.apply(&mut rows, schema)?;
        }
        Ok(rows)
    }

    /// An example for each row or file, before repeats and blanks are dealt with.
    pub(crate) fn rows_at(
        &self,
        paths: &[PathBuf],
        schema: ExampleSchema,
        observer: &dyn Observer,
    ) -> Result<FileRows> {
        FileRows::of_all(paths, |path| {
            self.for_notes(path).file_rows(path, paths.len() > 1, schema, None, observer)
        })
    }

    fn file_rows(
        &self,
        path: &Path,
        is_one_of_several: bool,
        schema: ExampleSchema,
        stream: Option<&RowStream>,
        observer: &dyn Observer,
    ) -> Result<FileRows> {
        let format = self.table.format;
        if schema.has_graph() && format.is_none() && webnlg::holds_xml(path) {
            return Ok(webnlg::read(path)?
                .into_iter()
                .map(|(_, example)| example)
                .collect::<Vec<_>>()
                .into());
        }
        if let Some(annotations) = annotated::recognise(path, format, self.annotations, schema) {
            return Ok(annotations.read_path(path, &self.table, schema, observer)?.into());
        }
        if schema.input == InputKind::Text {
            if path.is_dir() {
                if let FolderContent::Notes { notes, others } = self.folder_content(path)? {
                    return Ok(self
                        .folder_rows(path, [&notes, &others], is_one_of_several, schema, stream, observer)?
                        .into());
                }
            } else if is_one_of_several && format.or(Format::of_path(path)) == Some(Format::Text) {
                let folder = path.parent().unwrap_or(path);
                return Ok(self
                    .folder_rows(folder, [&[path.into()], &[]], true, schema, stream, observer)?
                    .into());
            }
        }
        self.rows(Table::open_with(path, &self.table)?, &stem(path), schema, stream, observer)
    }

    fn rows(
        &self,
        mut table: Table,
        name: &str,
        schema: ExampleSchema,
        stream: Option<&RowStream>,
        observer: &dyn Observer,
    ) -> Result<FileRows> {
        table.keeps_blank_rows = self.keeps_blank_rows;
        let file = table.place.clone();
        if let Some(annotations) = annotated::of_format(table.format, self.annotations) {
            return Ok(annotations.read_stream(table, schema, observer)?.into());
        }
        if table.format == Format::Text && !schema.has_target() {
            let text = read_text(table.into_text()?, &file)?;
            let example = match schema.has_graph() {
                true => self.typed(&text, name, file)?,
                false => {
                    Example::new(if self.as_timeline { "" } else { name }.into(), text, Vec::new(), file)
                }
            };
            return Ok(vec![example].into());
        }
        let rows = match schema.input {
            InputKind::TextPair => self.pairs(table)?.into(),
            InputKind::Graph => self.graph_rows(table, schema, stream, observer)?,
            InputKind::Text => self.note_rows(table, schema, stream, observer)?,
        };
        if rows.examples.is_empty() && stream.is_none_or(|stream| stream.rows() == 0) {
            return Err(file.error("it holds no rows", "name a file with at least one"));
        }
        Ok(rows)
    }
}
