//! Reads examples from tables, text files and folders of text files.

mod detect;
mod graph_rows;
pub mod headings;
mod label_file;
mod labels;
mod layout;
mod number;
mod pairs;
mod spans;
mod tidy;
pub mod timeline;

use std::path::{MAIN_SEPARATOR, Path};

use clinlab_runs::{Observer, Report};
use clinlab_spec::{AtPath, Result};
use clinlab_table::{
    BadRows, Cell, Column, Format, Place, Table, decoded, encoding_named, open_bytes, plain_name, read_text,
};
pub use detect::CandidateColumns;
use detect::ColumnDetector;
pub(crate) use detect::{check_patient_headings, check_split_files};
pub use graph_rows::read_generated;
use headings::{is_unknown_patient, names_stay, time_kind};
pub(crate) use label_file::attach_labels;
use layout::ColumnSearch;
pub use layout::{BlankKeywords, Blanks, ColumnChoice, Columns, Layout, RepeatedIds, RepeatedTexts};
pub use number::read_number;
use spans::read_spans;
pub use spans::read_unchecked_spans;
use timeline::{NoteTimes, compare_naturally};
use walkdir::WalkDir;

use crate::{
    Example, ExampleSchema, InputKind, TargetKind, annotated, codes::numeric_code_error, graphs::webnlg,
    ids::plain, outcome, split::part_named,
};

fn stem(path: &Path) -> String {
    plain_name(path).file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// The rows of one file or folder.
pub(crate) struct FileRows {
    pub examples: Vec<Example>,
    /// The heading of the patient column, if that was found and not named.
    pub patient_heading: Option<String>,
}

impl From<Vec<Example>> for FileRows {
    fn from(examples: Vec<Example>) -> Self {
        Self { examples, patient_heading: None }
    }
}

impl Layout {
    /// Reads a table or one `.txt` note, or every `.txt` note in and below a folder. `format` overrides
    /// the extension.
    pub fn read_path(
        &self,
        path: &Path,
        format: Option<Format>,
        schema: ExampleSchema,
        observer: &dyn Observer,
    ) -> Result<Vec<Example>> {
        self.tidy_and_report(self.rows_at(path, format, schema, observer)?, path, schema, observer)
    }

    /// Reads an open table. If it is one note instead, that takes the id `name`.
    pub fn read(
        &self,
        table: Table,
        name: &str,
        schema: ExampleSchema,
        observer: &dyn Observer,
    ) -> Result<Vec<Example>> {
        self.tidy_and_report(
            self.rows(table, name, schema, observer)?.examples,
            Path::new(name),
            schema,
            observer,
        )
    }

    fn tidy_and_report(
        &self,
        mut rows: Vec<Example>,
        path: &Path,
        schema: ExampleSchema,
        observer: &dyn Observer,
    ) -> Result<Vec<Example>> {
        self.tidy(&mut rows, path, schema)?.report(observer);
        Ok(rows)
    }

    /// An example for each row or file, before repeats and blanks are dealt with.
    pub(crate) fn rows_at(
        &self,
        path: &Path,
        format: Option<Format>,
        schema: ExampleSchema,
        observer: &dyn Observer,
    ) -> Result<Vec<Example>> {
        Ok(self.file_rows(path, format, schema, observer)?.examples)
    }

    /// [`Self::rows_at`], with the heading of the patient column.
    pub(crate) fn file_rows(
        &self,
        path: &Path,
        format: Option<Format>,
        schema: ExampleSchema,
        observer: &dyn Observer,
    ) -> Result<FileRows> {
        if schema.has_graph() && format.is_none() && (path.is_dir() || webnlg::is_xml(path)) {
            return Ok(webnlg::read(path)?
                .into_iter()
                .map(|(_, example)| example)
                .collect::<Vec<_>>()
                .into());
        }
        if let Some(annotations) = annotated::recognise(path, format, self.annotations, schema) {
            return Ok(annotations.read_path(path, &self.encoding, schema, observer)?.into());
        }
        if !path.is_dir() || schema.input == InputKind::TextPair || schema.has_graph() {
            return self.rows(Table::open(path, format)?, &stem(path), schema, observer);
        }
        let (mut examples, mut others) = (Vec::new(), Vec::new());
        let mut entries = WalkDir::new(path).follow_links(true).min_depth(1).sort_by_file_name();
        if self.as_timeline {
            entries = entries
                .sort_by(|a, b| compare_naturally(a.path(), b.path()).then_with(|| a.path().cmp(b.path())));
        }
        for entry in
            entries.into_iter().filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        {
            observer.check_interrupted()?;
            let file = entry.reading(path)?.into_path();
            if file.is_dir() {
                continue;
            }
            if format == Some(Format::Text)
                || plain_name(&file).to_string_lossy().to_lowercase().ends_with(".txt")
            {
                examples.push(self.note_in_folder(path, &file, schema)?);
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
        let is_filed_by_split =
            |note: &Example| note.labels.iter().any(|label| part_named(Some(label)).is_some());
        if examples.iter().all(is_filed_by_split) {
            return Err(Place::file(path.display()).error(
                "its subfolders are named after splits, and would be taken for labels",
                "name each subfolder as `data.train`, `data.valid` or `data.test`",
            ));
        }
        Ok(examples.into())
    }

    /// The note's id is its path in `folder`, and its label is the subfolder that holds it.
    fn note_in_folder(&self, folder: &Path, file: &Path, schema: ExampleSchema) -> Result<Example> {
        let id = file.strip_prefix(folder).unwrap_or(file).with_file_name(stem(file));
        let (id, place) = (id.to_string_lossy().replace(MAIN_SEPARATOR, "/"), Place::file(file.display()));
        let labels = match id.split_once('/') {
            _ if schema == ExampleSchema::TEXT => Vec::new(),
            _ if schema == ExampleSchema::SPANS => {
                return Err(place.error(
                    "the note has no spans",
                    "put brat's .ann file beside it, or give JSON Lines with `spans`",
                ));
            }
            Some((subfolder, _)) => vec![subfolder.into()],
            None if file.with_extension("ann").exists() => {
                let help = "to take its labels from its .ann file, pass `--format brat`, or set `data.type = \"brat\"`";
                return Err(place.error("the note has no label", help));
            }
            None => {
                let help = "move it into a subfolder named after its label, or set `data.label_file`";
                return Err(place.error("the note has no label", help));
            }
        };
        let text = read_text(decoded(open_bytes(file)?, encoding_named(&self.encoding)?), &place)?;
        let stay = || id.rsplit_once('/').map_or("", |(stay, _)| stay).into();
        let id = if self.as_timeline { stay() } else { id };
        if schema.target == TargetKind::Number {
            return self.with_target(id, text, Cell::List(labels), schema, place);
        }
        Ok(Example::new(id, text, labels, place))
    }

    fn rows(
        &self,
        table: Table,
        name: &str,
        schema: ExampleSchema,
        observer: &dyn Observer,
    ) -> Result<FileRows> {
        let mut table = table.encoded(&self.encoding)?.quoted(self.quotes);
        table.keeps_blank_rows = self.keeps_blank_rows;
        let file = table.place.clone();
        if let Some(annotations) = annotated::of_format(table.format, self.annotations) {
            return Ok(annotations.read_stream(table, schema, observer)?.into());
        }
        if table.format == Format::Text && schema == ExampleSchema::TEXT {
            let text = read_text(decoded(table.bytes, table.encoding), &file)?;
            return Ok(vec![Example::new(
                if self.as_timeline { "" } else { name }.into(),
                text,
                Vec::new(),
                file,
            )]
            .into());
        }
        if table.format == Format::Text && schema == ExampleSchema::GRAPH {
            return Ok(vec![self.typed(
                &read_text(decoded(table.bytes, table.encoding), &file)?,
                name,
                file,
            )?]
            .into());
        }
        let rows = match schema.input {
            InputKind::TextPair => self.pairs(table)?.into(),
            InputKind::Graph => self.graph_rows(table, schema, observer)?,
            InputKind::Text => self.note_rows(table, schema, observer)?,
        };
        if rows.examples.is_empty() {
            return Err(file.error("it holds no rows", "name a file with at least one"));
        }
        Ok(rows)
    }

    fn note_rows(&self, table: Table, schema: ExampleSchema, observer: &dyn Observer) -> Result<FileRows> {
        let (given, likely) = (self.columns.clone().unwrap_or_default(), &self.likely_columns);
        let [labels, id, patient, split] = self.columns_beside_text(&given, schema);
        let text = Column::required(&["text"]).mapped(&given.text).preferring(&likely.text);
        let time_search = ColumnSearch { given: &given.time, likely: &likely.time };
        let time = if self.as_timeline { time_search.named() } else { Column::optional(&[]) };
        let columns = [
            text,
            labels,
            id,
            patient,
            split,
            time,
            self.span_column(&given, schema),
            Column::optional(&["synthetic"]),
        ];

        let (mut detector, mut times) = (self.detector(&given), NoteTimes::new(self.date_order));
        let (is_candidate, detects_time) =
            (detector.heading_filter(), self.as_timeline && time_search.detects());
        let is_extra = |heading: &str| {
            let is_read_already = text.is_named(heading) || labels.is_named(heading);
            !is_read_already && (is_candidate(heading) || (detects_time && time_kind(heading).is_some()))
        };
        let (mut examples, mut stray_evidence) = (Vec::new(), BadRows::default());
        table.read_with_extra(columns, &is_extra, observer, |place, cells, extra| {
            let [text, labels, id, patient, split, time, spans, synthetic] = cells;
            // Where rows have ids, skipping a blank one shifts no other.
            if self.keeps_blank_rows && text.is_blank() && id.is_blank() {
                return Ok(());
            }
            detector.add_row([&patient, &split], extra, &place)?;
            let text = text.text("text", &place)?.unwrap_or_default().into();
            let mut example =
                self.example(text, [labels, id, patient, split], examples.len() + 1, schema, place)?;
            let spans = read_spans(&spans, &example.text, &example.place)?;
            if schema.target == TargetKind::Spans {
                example = example.with_spans(spans);
            } else {
                if spans.iter().any(|span| example.labels.binary_search(&span.label).is_err()) {
                    stray_evidence.add(&example.place, None);
                }
                example.add_spans(spans);
            }
            example.metadata.synthetic |=
                matches!(synthetic, Cell::Text(flag) if outcome(&flag) == Some(true));
            if self.as_timeline {
                example.metadata.time = times.read(&time, extra, &example.place)?;
            }
            examples.push(example);
            Ok(())
        })?;
        stray_evidence
            .warn("a span is no evidence, since its label is not among its note's labels,", observer);
        Ok(FileRows { patient_heading: detector.fill(&mut examples)?, examples })
    }

    fn span_column<'a>(&'a self, given: &'a Columns, schema: ExampleSchema) -> Column<'a> {
        let usual = if schema.target == TargetKind::Spans {
            Column::required(&["spans"])
        } else {
            Column::optional(&["spans"])
        };
        match (&given.spans, &self.likely_columns.spans) {
            _ if !schema.takes_spans() => Column::optional(&[]),
            (Some(ColumnChoice::Name(name)), _) => Column::called(name, true),
            (None, Some(ColumnChoice::Name(name))) => usual.preferring_name(name),
            (Some(ColumnChoice::Detect(false)), _) | (None, Some(ColumnChoice::Detect(false)))
                if schema.target == TargetKind::Labels =>
            {
                Column::optional(&[])
            }
            _ => usual,
        }
    }

    /// The columns of the labels and the id, and those that are named as the patient and the split.
    pub(crate) fn columns_beside_text<'a>(
        &'a self,
        given: &'a Columns,
        schema: ExampleSchema,
    ) -> [Column<'a>; 4] {
        let likely = &self.likely_columns;
        let labels = Column::required(&["labels", "label"]).mapped(&given.labels).preferring(&likely.labels);
        let id = Column::optional(&["id"]);
        let id = if self.as_timeline { id.or_matching(names_stay) } else { id };
        let [patient, split] = self.searches(given).map(ColumnSearch::named);
        [
            match schema.target {
                TargetKind::None | TargetKind::Spans => Column::optional(&[]),
                TargetKind::Labels => labels.of_codes(),
                TargetKind::Class => labels.of_labels(),
                _ => labels,
            },
            id.mapped(&given.id).preferring(&likely.id),
            patient,
            split,
        ]
    }

    fn searches<'a>(&'a self, given: &'a Columns) -> [ColumnSearch<'a>; 2] {
        let likely = &self.likely_columns;
        [
            ColumnSearch { given: &given.patient, likely: &likely.patient },
            ColumnSearch { given: &given.split, likely: &likely.split },
        ]
    }

    /// What finds the patient and the split of a table, where `given` does not name them.
    pub(crate) fn detector(&self, given: &Columns) -> ColumnDetector {
        let [patient, split] = self
            .searches(given)
            .map(|search| search.detects() && !(self.shares_columns && search.is_named()));
        ColumnDetector::new(patient, split && !self.ignores_split, self.detect_columns == Some(false))
    }

    /// An example whose labels, or whose number, `cell` holds.
    fn with_target(
        &self,
        id: String,
        text: String,
        cell: Cell,
        schema: ExampleSchema,
        place: Place,
    ) -> Result<Example> {
        if schema.target == TargetKind::Number {
            let number = read_number(&cell, &place)?;
            return Ok(Example { number, ..Example::new(id, text, Vec::new(), place) });
        }
        Ok(Example::new(id, text, self.labels_or_none(cell, schema, &place)?, place))
    }

    pub(crate) fn example(
        &self,
        text: String,
        [labels, id, patient, split]: [Cell; 4],
        number: usize,
        schema: ExampleSchema,
        place: Place,
    ) -> Result<Example> {
        let id = id.text("id", &place)?.map(str::trim);
        if id == Some("") {
            return Err(place.error("column `id` is blank", "give every row an id, or none"));
        }
        let id = id
            .map_or_else(|| if self.as_timeline { String::new() } else { number.to_string() }, String::from);
        let numeric_labels = matches!(labels, Cell::Numbers(_));
        if numeric_labels && self.labels_are_named_icd() {
            return Err(numeric_code_error(&place));
        }
        let mut example = self.with_target(id, text, labels, schema, place)?;
        example.metadata.numeric_labels = numeric_labels;
        let patient = patient.value("patient", &example.place)?.filter(|id| !is_unknown_patient(id));
        example.patient = patient.map(|id| plain(id).into());
        example.metadata.split = split.value("split", &example.place)?.map(String::from);
        Ok(example)
    }
}
