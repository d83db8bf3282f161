//! Reads examples from tables, text files and folders of text files.

mod label_file;
mod labels;
mod layout;
mod pairs;
mod tidy;

use std::path::{MAIN_SEPARATOR, Path};

use clinlab_runs::{Observer, Report};
use clinlab_spec::{AtPath, Result};
pub(crate) use label_file::attach_labels;
pub use layout::{BlankKeywords, Blanks, Columns, Layout, RepeatedIds, RepeatedTexts};
use walkdir::WalkDir;

use crate::{
    Answer, Example,
    graphs::webnlg,
    ids::plain,
    outcome,
    table::{Cell, Column, Format, Place, Table, decoded, encoding_named, open_bytes, plain_name, read_text},
};

fn stem(path: &Path) -> String {
    plain_name(path).file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

impl Layout {
    /// Reads a table or one `.txt` note, or every `.txt` note in and below a folder. `format` overrides
    /// the extension.
    pub fn read_path(
        &self,
        path: &Path,
        format: Option<Format>,
        answer: Answer,
        observer: &dyn Observer,
    ) -> Result<Vec<Example>> {
        self.tidy_aloud(self.rows_at(path, format, answer, observer)?, path, answer, observer)
    }

    /// Reads an open table. If it is one note instead, that takes the id `name`.
    pub fn read(
        &self,
        table: Table,
        name: &str,
        answer: Answer,
        observer: &dyn Observer,
    ) -> Result<Vec<Example>> {
        self.tidy_aloud(self.rows(table, name, answer, observer)?, Path::new(name), answer, observer)
    }

    fn tidy_aloud(
        &self,
        mut rows: Vec<Example>,
        path: &Path,
        answer: Answer,
        observer: &dyn Observer,
    ) -> Result<Vec<Example>> {
        self.tidy(&mut rows, path, answer)?.report(observer);
        Ok(rows)
    }

    /// An example for each row or file, before repeats and blanks are dealt with.
    pub(crate) fn rows_at(
        &self,
        path: &Path,
        format: Option<Format>,
        answer: Answer,
        observer: &dyn Observer,
    ) -> Result<Vec<Example>> {
        if answer.has_facts() && format.is_none() && (path.is_dir() || webnlg::is_xml(path)) {
            return Ok(webnlg::read(path)?.into_iter().map(|(_, example)| example).collect());
        }
        if !path.is_dir() || answer == Answer::Rating || answer.has_facts() {
            return self.rows(Table::open(path, format)?, &stem(path), answer, observer);
        }
        let (mut examples, mut others) = (Vec::new(), Vec::new());
        let entries = WalkDir::new(path).follow_links(true).min_depth(1).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            observer.proceed()?;
            let file = entry.reading(path)?.into_path();
            if file.is_dir() {
                continue;
            }
            if format == Some(Format::Text)
                || plain_name(&file).to_string_lossy().to_lowercase().ends_with(".txt")
            {
                examples.push(self.note_in_folder(path, &file, answer)?);
            } else {
                others.push(file);
            }
        }
        if let Some(first) = others.first() {
            let (count, first) = (others.len(), first.display());
            observer.report(Report::Warning(&format!(
                "files not named .txt are left out: {count} in all, first {first}"
            )));
        }
        if examples.is_empty() {
            return Err(Place::file(path.display())
                .error("the folder holds no .txt file", "name a file, or a folder of notes"));
        }
        Ok(examples)
    }

    /// Its id is its path in `folder`, and its label is the subfolder that holds it.
    fn note_in_folder(&self, folder: &Path, file: &Path, answer: Answer) -> Result<Example> {
        let id = file.strip_prefix(folder).unwrap_or(file).with_file_name(stem(file));
        let (id, place) = (id.to_string_lossy().replace(MAIN_SEPARATOR, "/"), Place::file(file.display()));
        let labels = match id.split_once('/') {
            _ if answer == Answer::Unknown => Vec::new(),
            Some((subfolder, _)) => vec![subfolder.into()],
            None => {
                let help = "move it into a subfolder named after its label, or set `data.label_file`";
                return Err(place.error("the note has no label", help));
            }
        };
        let text = read_text(decoded(open_bytes(file)?, encoding_named(&self.encoding)?), &place)?;
        let stay = || id.rsplit_once('/').map_or("", |(stay, _)| stay).into();
        Ok(Example::new(if self.as_timeline { stay() } else { id }, text, labels, place))
    }

    fn rows(
        &self,
        table: Table,
        name: &str,
        answer: Answer,
        observer: &dyn Observer,
    ) -> Result<Vec<Example>> {
        let table = table.encoded(&self.encoding)?;
        let file = table.place.clone();
        if table.format == Format::Text && answer == Answer::Unknown {
            let text = read_text(decoded(table.bytes, table.encoding), &file)?;
            return Ok(vec![Example::new(
                if self.as_timeline { "" } else { name }.into(),
                text,
                Vec::new(),
                file,
            )]);
        }
        if table.format == Format::Text && answer == Answer::Facts {
            return Ok(vec![self.typed(
                &read_text(decoded(table.bytes, table.encoding), &file)?,
                name,
                file,
            )?]);
        }
        let no_rows = || file.error("it holds no rows", "name a file with at least one");
        if answer == Answer::Rating || answer.has_facts() {
            let rows =
                if answer.has_facts() { self.graph_rows(table, answer, observer) } else { self.pairs(table) };
            return Some(rows?).filter(|rows| !rows.is_empty()).ok_or_else(no_rows);
        }
        let given = self.columns.clone().unwrap_or_default();
        let [labels, id, patient, split] = self.columns_beside_text(&given, answer);
        let text = Column::required(&["text"]).mapped(&given.text).preferring(&self.likely_columns.text);
        let (columns, mut examples) =
            ([text, labels, id, patient, split, Column::optional(&["synthetic"])], Vec::new());
        table.read_watched(columns, observer, |place, [text, labels, id, patient, split, synthetic]| {
            let text = text.text("text", &place)?.unwrap_or_default().into();
            let synthetic = matches!(synthetic, Cell::Text(flag) if outcome(&flag) == Some(true));
            let mut example =
                self.example(text, [labels, id, patient, split], examples.len() + 1, answer, place)?;
            example.terms.synthetic |= synthetic;
            examples.push(example);
            Ok(())
        })?;
        if examples.is_empty() {
            return Err(no_rows());
        }
        Ok(examples)
    }

    pub(crate) fn columns_beside_text<'a>(&'a self, given: &'a Columns, answer: Answer) -> [Column<'a>; 4] {
        let likely = &self.likely_columns;
        let labels = Column::required(&["labels", "label"]).mapped(&given.labels).preferring(&likely.labels);
        [
            match answer {
                Answer::Unknown => Column::optional(&[]),
                Answer::Labels => labels.of_codes(),
                _ => labels,
            },
            Column::optional(&["id"]).mapped(&given.id).preferring(&likely.id),
            Column::optional(&["patient"]).mapped(&given.patient).preferring(&likely.patient),
            Column::optional(&["split"]).mapped(&given.split).preferring(&likely.split),
        ]
    }

    pub(crate) fn example(
        &self,
        text: String,
        [labels, id, patient, split]: [Cell; 4],
        number: usize,
        answer: Answer,
        place: Place,
    ) -> Result<Example> {
        let id = id.text("id", &place)?.map(str::trim);
        if id == Some("") {
            return Err(place.error("column `id` is blank", "give every row an id, or none"));
        }
        let id = id
            .map_or_else(|| if self.as_timeline { String::new() } else { number.to_string() }, String::from);
        let mut example = Example::new(id, text, self.labels_or_none(labels, answer, &place)?, place);
        example.patient = patient.value("patient", &example.place)?.map(|id| plain(id).into());
        example.terms.split = split.value("split", &example.place)?.map(String::from);
        Ok(example)
    }
}
