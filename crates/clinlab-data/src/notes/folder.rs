//! A folder in which each file is a note.

use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use clinlab_runs::{Observer, Report};
use clinlab_spec::Result;
use clinlab_table::{
    Cell, Format, Place, decoded, encoding_named, is_documentation, open_bytes, plain_name, read_text,
    table_parts, visible_files,
};

use super::{Layout, collector::RowStream, field::FieldCells, timeline::compare_naturally};
use crate::{Example, ExampleSchema, SpillingExamples, TargetKind, split::part_named};

/// `name` less its extension. What follows a dot is no extension unless it begins with a letter, as in `1204.2`.
pub(super) fn without_extension(name: &str) -> &str {
    let is_extension =
        |end: &str| end.starts_with(char::is_alphabetic) && end.chars().all(char::is_alphanumeric);
    name.rsplit_once('.')
        .filter(|(stem, end)| !stem.is_empty() && is_extension(end))
        .map_or(name, |(stem, _)| stem)
}

/// The id of the note that is the whole file at `path`.
pub(super) fn stem(path: &Path) -> String {
    without_extension(&plain_name(path).to_string_lossy()).into()
}

/// The split that a file or a folder is named after, as `train`, `test.csv` and `dev-00001.parquet` are.
pub fn split_in_name(name: &Path) -> Option<crate::Part> {
    let name = name.file_name()?.to_string_lossy();
    let mut words = name.split(|letter: char| !letter.is_alphabetic());
    words.find_map(|word| part_named(Some(word))).filter(|_| !name.contains('='))
}

/// What a folder holds.
pub(super) enum FolderContent {
    /// These notes, beside files that are left out.
    Notes { notes: Vec<PathBuf>, others: Vec<PathBuf> },
    /// The parts of one table.
    Table,
}

impl Layout {
    pub(super) fn folder_content(&self, folder: &Path) -> Result<FolderContent> {
        let files = visible_files(folder)?;
        let data = || files.iter().filter(|file| !is_documentation(file));
        let is_table = |file: &Path| Format::of_path(file).is_some_and(Format::is_table);
        let is_text = |file: &Path| Format::of_path(file) == Some(Format::Text);
        let is_note: &dyn Fn(&Path) -> bool = match self.table.format {
            Some(Format::Text) if data().all(|file| is_table(file)) => &|_| true,
            Some(Format::Text) => &|file| !is_table(file),
            None if data().any(|file| is_text(file)) => &is_text,
            None if !data().any(|file| is_table(file)) => {
                let help = self.or_set(
                    "name a file, or a folder of notes",
                    "if each file is a note",
                    "format",
                    "\"txt\"",
                );
                return Err(
                    Place::file(folder.display()).error("the folder holds no .txt file and no table", help)
                );
            }
            _ => {
                self.refuse_parts_of_several_splits(folder, &files)?;
                return Ok(FolderContent::Table);
            }
        };
        let (mut notes, others): (Vec<_>, _) =
            files.iter().cloned().partition(|file| is_note(file) && !is_documentation(file));
        if self.as_timeline {
            notes.sort_by(|a, b| compare_naturally(a, b).then_with(|| a.cmp(b)));
        }
        Ok(FolderContent::Notes { notes, others })
    }

    /// Pooling them would undo the publisher's split.
    fn refuse_parts_of_several_splits(&self, folder: &Path, files: &[PathBuf]) -> Result<()> {
        let parts = table_parts(folder, &self.table).unwrap_or_else(|_| files.to_vec());
        let inside = parts.iter().filter_map(|part| part.strip_prefix(folder).ok());
        let mut splits = inside.filter_map(|part| part.ancestors().find_map(split_in_name));
        match splits.next() {
            Some(first) if !self.ignores_split && splits.any(|other| other != first) => Err(Place::file(folder.display()).error(
                "its files are named after different splits",
                "name each split's files as `data.train`, `data.valid` or `data.test`, with a glob such as \"train-*\"",
            )),
            _ => Ok(()),
        }
    }

    /// An example for each of `notes`, which are in `folder`. If `folder` is one of several, it may be a class itself.
    pub(super) fn folder_rows(
        &self,
        folder: &Path,
        [notes, others]: [&[PathBuf]; 2],
        is_one_of_several: bool,
        schema: ExampleSchema,
        stream: Option<&RowStream>,
        observer: &dyn Observer,
    ) -> Result<Vec<Example>> {
        if let Some(first) = others.first() {
            let warning = format!(
                "files that are not notes are left out: {} in all, first {}",
                others.len(),
                first.display()
            );
            let warning =
                match others.iter().any(|file| Format::of_path(file).is_none() && !is_documentation(file)) {
                    true => self.or_set(warning, "to read notes with any extension", "format", "\"txt\""),
                    false => warning,
                };
            observer.report(Report::Warning(&warning));
        }
        let is_class =
            is_one_of_several && schema.has_target() && notes.iter().all(|it| it.parent() == Some(folder));
        let root = folder.parent().filter(|_| is_class).unwrap_or(folder);
        if let Some(stream) = stream.filter(|_| !notes.is_empty()) {
            notes.iter().try_for_each(|file| stream.send(self.note_in_folder(root, file, schema)))?;
            return Ok(Vec::new());
        }
        let mut examples = SpillingExamples::default();
        for file in notes {
            observer.check_interrupted()?;
            examples.push(self.note_in_folder(root, file, schema)?)?;
        }
        let examples = examples.finish();
        let is_filed_by_split =
            |note: &Example| note.labels.iter().any(|label| part_named(Some(label)).is_some());
        match examples.iter().all(is_filed_by_split) {
            _ if examples.is_empty() => Err(Place::file(folder.display())
                .error("the folder holds no note", "name a file, or a folder of notes")),
            true => Err(Place::file(root.display()).error(
                "its subfolders are named after splits, and would be taken for labels",
                "name each subfolder as `data.train`, `data.valid` or `data.test`",
            )),
            false => Ok(examples),
        }
    }

    /// The note's id is its path in `folder`, and its label is the subfolder that holds it.
    fn note_in_folder(&self, folder: &Path, file: &Path, schema: ExampleSchema) -> Result<Example> {
        let id = file.strip_prefix(folder).unwrap_or(file).with_file_name(stem(file));
        let (id, place) = (id.to_string_lossy().replace(MAIN_SEPARATOR, "/"), Place::file(file.display()));
        let labels = match id.split_once('/') {
            _ if schema == ExampleSchema::TEXT => Vec::new(),
            _ if schema == ExampleSchema::SPANS => {
                let help = "put brat's .ann file beside it, or give JSON Lines with `spans`";
                return Err(place.error("the note has no spans", help));
            }
            _ if schema == ExampleSchema::TEXT_TO_TEXT => {
                let help = self.or_set(
                    "give a table with both",
                    "if a table gives the references",
                    "label_file",
                    "\"FILE\"",
                );
                return Err(place.error("the note has no reference text", help));
            }
            Some((subfolder, _)) => vec![subfolder.into()],
            None => {
                let (case, key, value) = match file.with_extension("ann").exists() {
                    true => ("to take its labels from its .ann file", "format", "\"brat\""),
                    false => ("if a table gives its labels", "label_file", "\"FILE\""),
                };
                let help = self.or_set("move it into a subfolder named after its label", case, key, value);
                return Err(place.error("the note has no label", help));
            }
        };
        let text = read_text(decoded(open_bytes(file)?, encoding_named(&self.table.encoding)?), &place)?;
        let stay = || id.rsplit_once('/').map_or("", |(stay, _)| stay).into();
        let id = if self.as_timeline { stay() } else { id };
        if schema.target == TargetKind::Number {
            return self.with_target(id, text, FieldCells::Whole(Cell::List(labels)), schema, place);
        }
        Ok(Example::new(id, text, labels, place))
    }
}
