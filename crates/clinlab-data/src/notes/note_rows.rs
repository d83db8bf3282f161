//! Notes in a table, one in each row.

use clinlab_runs::Observer;
use clinlab_spec::Result;
use clinlab_table::{BadRows, Cell, Column, Place, Table};

use super::{
    ColumnChoice, Columns, FileRows, Layout,
    collector::{RowCollector, RowStream},
    columns::ColumnSearch,
    detect::ColumnDetector,
    field::{Field, FieldCells},
    headings::{is_unknown_patient, names_stay, time_kind},
    read_number,
    references::read_references,
    spans::read_spans,
    timeline::NoteTimes,
};
use crate::{
    Example, ExampleSchema, TargetKind, attribute_columns, codes::numeric_code_error, ids::plain, outcome,
    read_attributes,
};

/// The next `N` of a row's cells.
pub(super) fn take<'c, const N: usize>(cells: &mut impl Iterator<Item = Cell<'c>>) -> [Cell<'c>; N] {
    std::array::from_fn(|_| cells.next().unwrap_or(Cell::Absent))
}

impl Layout {
    pub(super) fn text_separator(&self) -> &str {
        self.text_separator.as_deref().unwrap_or("\n\n")
    }

    pub(super) fn note_rows(
        &self,
        table: Table,
        schema: ExampleSchema,
        stream: Option<&RowStream>,
        observer: &dyn Observer,
    ) -> Result<FileRows> {
        let (given, likely) = (self.columns.clone().unwrap_or_default(), &self.likely_columns);
        let usual_text = Column::required(&["text"]).with_key("columns.text");
        let text = Field::new(usual_text, given.text.as_ref(), likely.text.as_ref());
        let labels = self.label_field(&given, schema);
        let time_search = ColumnSearch { given: &given.time, likely: &likely.time };
        let time = if self.as_timeline { time_search.named("columns.time") } else { Column::optional(&[]) };
        let others = [time, self.span_column(&given, schema), Column::optional(&["synthetic"])];
        let columns: Vec<_> = text
            .columns()
            .chain(labels.columns())
            .chain(self.identity_columns(&given))
            .chain(others)
            .chain(attribute_columns(&self.attributes))
            .collect();

        let (detector, mut times) = (self.detector(&given), NoteTimes::new(self.date_order));
        let (is_candidate, detects_time) =
            (detector.heading_filter(), self.as_timeline && time_search.detects());
        let is_extra = |heading: &str| {
            let is_read_already = text.is_named(heading) || labels.is_named(heading);
            !is_read_already && (is_candidate(heading) || (detects_time && time_kind(heading).is_some()))
        };
        let (rows, mut stray_evidence) = (RowCollector::new(detector, stream), BadRows::default());
        let rows = rows.read(table, &columns, &is_extra, observer, |rows, place, cells, extra| {
            let cells = &mut cells.into_iter();
            let (text, labels) = (text.take(cells, &place)?, labels.take(cells, &place)?);
            let [id, patient, split, time, spans, synthetic] = take(cells);
            // Where rows have ids, skipping a blank one shifts no other.
            if self.keeps_blank_rows && text.is_blank() && id.is_blank() {
                return Ok(());
            }
            rows.detect([&patient, &split], extra, &place)?;
            let text = text.text(self.text_separator(), &place)?;
            let mut example =
                self.example(text, labels, [id, patient, split], rows.number(), schema, place)?;
            if !self.attributes.is_empty() {
                example.attributes = read_attributes(&self.attributes, cells, &example.place)?;
            }
            let spans = read_spans(&spans, &example.text, &example.place)?;
            if schema.target == TargetKind::Spans {
                example = example.with_spans(spans);
            } else {
                if spans.iter().any(|span| example.labels.binary_search(&span.label).is_err()) {
                    stray_evidence.add(&example.place, None);
                }
                example.add_spans(spans);
            }
            example.synthetic |= matches!(synthetic, Cell::Text(flag) if outcome(&flag) == Some(true));
            if self.as_timeline {
                example.metadata.time = times.read(&time, extra, &example.place)?;
            }
            rows.push(example)
        })?;
        stray_evidence.warn(
            "a span is not used as evidence, since its label is not among its note's labels,",
            observer,
        );
        Ok(rows)
    }

    fn span_column<'a>(&'a self, given: &'a Columns, schema: ExampleSchema) -> Column<'a> {
        let usual = Column::required(&["spans"]).with_key("columns.spans");
        let usual = if schema.target == TargetKind::Spans { usual } else { usual.or_absent() };
        match (&given.spans, &self.likely_columns.spans) {
            _ if !schema.takes_spans() => Column::optional(&[]),
            (Some(ColumnChoice::Name(name)), _) => usual.mapped(Some(name)),
            (None, Some(ColumnChoice::Name(name))) => usual.preferring(Some(name)),
            (Some(ColumnChoice::Detect(false)), _) | (None, Some(ColumnChoice::Detect(false)))
                if schema.target == TargetKind::Labels =>
            {
                Column::optional(&[])
            }
            _ => usual,
        }
    }

    pub(super) fn label_field<'a>(&'a self, given: &'a Columns, schema: ExampleSchema) -> Field<'a> {
        let usual = Column::required(&["labels", "label"]).with_key("columns.labels");
        let outputs =
            Column::required(&["target", "summary", "references", "reference"]).with_key("columns.target");
        let outputs_in = |usual| Field::new(usual, given.outputs(), self.likely_columns.outputs());
        let usual = match schema.target {
            TargetKind::Output => return outputs_in(outputs),
            TargetKind::None if self.reads_any_references => return outputs_in(outputs.or_absent()),
            TargetKind::None | TargetKind::Spans | TargetKind::Text => return Field::NONE,
            TargetKind::Labels => usual.of_codes(),
            TargetKind::Class => usual.of_labels(),
            _ => usual,
        };
        Field::new(usual, given.labels.as_ref(), self.likely_columns.labels.as_ref())
    }

    /// The column of the id, and those that are named as the patient and the split.
    pub(super) fn identity_columns<'a>(&'a self, given: &'a Columns) -> [Column<'a>; 3] {
        let id = if self.needs_ids { Column::required(&["id"]) } else { Column::optional(&["id"]) };
        let id = if self.as_timeline { id.or_matching(names_stay) } else { id };
        let [patient, split] = self.searches(given);
        [
            id.with_key("columns.id").mapped(given.id.as_ref()).preferring(self.likely_columns.id.as_ref()),
            patient.named("columns.patient"),
            split.named("columns.split"),
        ]
    }

    /// Beside a label file, either table may lack the patient and the split.
    fn searches<'a>(&'a self, given: &'a Columns) -> [ColumnSearch<'a>; 2] {
        let likely = &self.likely_columns;
        [(&given.patient, &likely.patient), (&given.split, &likely.split)].map(
            |(given, likely)| match given {
                Some(_) if self.needs_ids => ColumnSearch { given: &None, likely: given },
                _ => ColumnSearch { given, likely },
            },
        )
    }

    /// What finds the patient and the split of a table, where `given` does not name them.
    pub(super) fn detector(&self, given: &Columns) -> ColumnDetector {
        let [patient, split] =
            self.searches(given).map(|search| search.detects() && !(self.needs_ids && search.is_named()));
        ColumnDetector::new(patient, split && !self.ignores_split, self.detect_columns == Some(false))
    }

    /// An example whose labels, number or outputs `cells` hold.
    pub(super) fn with_target(
        &self,
        id: String,
        text: String,
        cells: FieldCells,
        schema: ExampleSchema,
        place: Place,
    ) -> Result<Example> {
        match cells {
            cells if schema.target == TargetKind::Output || self.reads_any_references => {
                let mut outputs = Vec::new();
                for cell in cells.into_cells() {
                    outputs.extend(
                        read_references(cell, &place)?.into_iter().filter(|text| !text.trim().is_empty()),
                    );
                }
                let mut example = Example::new(id, text, Vec::new(), place);
                example.outputs = outputs;
                Ok(example)
            }
            FieldCells::Whole(cell) if schema.target == TargetKind::Number => {
                let mut example = Example::new(id, text, Vec::new(), place);
                example.number = read_number(&cell, &example.place)?;
                Ok(example)
            }
            FieldCells::Whole(cell) => {
                Ok(Example::new(id, text, self.labels_or_none(cell, schema, &place)?, place))
            }
            FieldCells::Parts(flags) => {
                let labels = self.flagged_labels(flags, schema, &place)?;
                let mut example = Example::new(id, text, labels.clone().unwrap_or_default(), place);
                example.metadata.has_label_flags = labels.is_some();
                Ok(example)
            }
        }
    }

    /// The example of one row, which is the `number`th of its table.
    pub(super) fn example(
        &self,
        text: String,
        labels: FieldCells,
        [id, patient, split]: [Cell; 3],
        number: usize,
        schema: ExampleSchema,
        place: Place,
    ) -> Result<Example> {
        let own_id = id.text("id", &place)?.map(str::trim);
        if own_id == Some("") {
            return Err(place.error("column `id` is blank", "give every row an id, or none"));
        }
        let id = own_id
            .map_or_else(|| if self.as_timeline { String::new() } else { number.to_string() }, String::from);
        let numeric_labels = matches!(labels, FieldCells::Whole(Cell::Numbers(_)));
        if numeric_labels && self.labels_are_named_icd() {
            return Err(numeric_code_error(&place));
        }
        let mut example = self.with_target(id, text, labels, schema, place)?;
        if numeric_labels {
            example.metadata.numeric_labels = true;
        }
        example.has_no_own_id = own_id.is_none() && !self.as_timeline;
        let patient = patient.value("patient", &example.place)?.filter(|id| !is_unknown_patient(id));
        example.patient = patient.map(|id| plain(id).into());
        if let Some(split) = split.value("split", &example.place)? {
            example.metadata.split = Some(split.into());
        }
        Ok(example)
    }
}
