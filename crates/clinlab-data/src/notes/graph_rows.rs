//! Examples of generation in tables, and as they are typed.

use clinlab_runs::Observer;
use clinlab_spec::Result;
use clinlab_table::{Cell, Column, Place, Table};

use super::{
    FileRows,
    collector::{RowCollector, RowStream},
    field::{Field, FieldCells},
    note_rows::take,
    references::read_references,
};
use crate::{
    Example, ExampleSchema, GraphInput, Layout, TargetKind, Triple, attribute_columns,
    graphs::cells::{read_names, read_triple, read_triples},
    outcome, read_attributes,
};

const REFERENCES: Column = Column::required(&["references", "reference", "text", "abstract"]);

/// The triples in one cell, or the one that is in three.
fn triples_in(cells: FieldCells, place: &Place) -> Result<Vec<Triple>> {
    match cells {
        FieldCells::Whole(cell) => read_triples(cell, place),
        parts if parts.is_blank() => Ok(Vec::new()),
        FieldCells::Parts(parts) => {
            let texts = parts.iter().map(|(name, cell)| Ok(cell.text(name, place)?.unwrap_or_default()));
            Ok(vec![read_triple(texts.collect::<Result<Vec<_>>>()?, place)?])
        }
    }
}

impl Layout {
    fn facts(
        &self,
        [keywords, entities]: [Cell; 2],
        triples: FieldCells,
        place: &Place,
    ) -> Result<GraphInput> {
        let names = |cell, column| read_names(cell, column, self.keyword_separator.as_deref(), place);
        Ok(GraphInput {
            keywords: names(keywords, "keywords")?,
            entities: names(entities, "entities")?,
            triples: triples_in(triples, place)?,
        })
    }

    pub(super) fn graph_rows(
        &self,
        table: Table,
        schema: ExampleSchema,
        stream: Option<&RowStream>,
        observer: &dyn Observer,
    ) -> Result<FileRows> {
        let (given, likely) = (self.columns.clone().unwrap_or_default(), &self.likely_columns);
        let keywords = Column::optional(&["keywords"]).with_key("columns.keywords");
        let keywords = keywords.mapped(given.keywords.as_ref()).preferring(likely.keywords.as_ref());
        let triples = Column::optional(&["triples"]).with_key("columns.triples");
        let triples = Field::new(triples, given.triples.as_ref(), likely.triples.as_ref());
        let plain_triple: [&[&str]; 3] = [&["subject"], &["relation", "predicate"], &["object"]];
        let references = |usual: Column<'static>| {
            Field::new(usual.with_key("columns.text"), given.text.as_ref(), likely.text.as_ref())
        };
        let references = match schema.target {
            TargetKind::Text => references(REFERENCES),
            _ if self.reads_any_references => references(REFERENCES.or_absent()),
            _ => Field::NONE,
        };
        let singles = [keywords, Column::optional(&["entities"]), Column::optional(&["synthetic"])];
        let singles = singles
            .into_iter()
            .chain(plain_triple.map(Column::optional))
            .chain(self.identity_columns(&given));
        let columns: Vec<_> = singles
            .chain(triples.columns())
            .chain(references.columns())
            .chain(attribute_columns(&self.attributes))
            .collect();
        let is_empty = |cell: &Cell| *cell == Cell::Absent || cell.is_blank();
        let detector = self.detector(&given);
        let (is_extra, rows) = (detector.heading_filter(), RowCollector::new(detector, stream));
        rows.read(table, &columns, &is_extra, observer, |rows, place, cells, extra| {
            let cells = &mut cells.into_iter();
            let ([keywords, entities, synthetic], plain, identity) =
                (take(cells), take::<3>(cells), take::<3>(cells));
            let triples = match triples.take(cells, &place)? {
                FieldCells::Whole(Cell::Absent) if !plain.contains(&Cell::Absent) => {
                    FieldCells::Parts(plain_triple.iter().map(|names| names[0].into()).zip(plain).collect())
                }
                triples => triples,
            };
            let has_no_triple = triples.is_blank() || matches!(triples, FieldCells::Whole(Cell::Absent));
            if self.keeps_blank_rows && identity[0].is_blank() && is_empty(&keywords) && has_no_triple {
                return Ok(());
            }
            rows.detect([&identity[1], &identity[2]], extra, &place)?;
            let has_triple_columns = matches!(triples, FieldCells::Parts(_));
            let facts = self.facts([keywords, entities], triples, &place)?;
            let references = match references.take(cells, &place)? {
                FieldCells::Whole(cell) => read_references(cell, &place)?,
                parts => vec![parts.text(self.text_separator(), &place)?],
            };
            let no_labels = FieldCells::Whole(Cell::Absent);
            let known = self.example(String::new(), no_labels, identity, rows.number(), schema, place)?;
            let mut example =
                Example::of_any_facts(known.id.to_string(), facts, references, known.place.clone())?;
            example.patient.clone_from(&known.patient);
            example.attributes = read_attributes(&self.attributes, cells, &example.place)?;
            example.metadata.split.clone_from(&known.metadata.split);
            example.has_no_own_id = known.has_no_own_id;
            example.metadata.has_triple_columns = has_triple_columns;
            example.synthetic |= matches!(synthetic, Cell::Text(flag) if outcome(&flag) == Some(true));
            rows.push(example)
        })
    }

    /// One example, in which a line with a bar holds triples, and any other keywords.
    pub(crate) fn typed(&self, text: &str, name: &str, file: Place) -> Result<Example> {
        let mut facts = GraphInput::default();
        for (number, line) in (1..).zip(text.lines()) {
            let (place, cell) = (file.at(number, number), Cell::Text(line.into()));
            match line.contains(['|', '｜']) {
                true => facts.triples.extend(read_triples(cell, &place)?),
                false => facts.keywords.extend(read_names(
                    cell,
                    "keywords",
                    self.keyword_separator.as_deref(),
                    &place,
                )?),
            }
        }
        Example::of_facts(name.into(), facts, Vec::new(), file)
    }
}

/// Each row's `prediction`, with its references and any keywords and triples, or any `input` text.
pub fn read_generated(table: Table, keyword_separator: Option<String>) -> Result<Vec<(String, Example)>> {
    let layout = Layout { keyword_separator, ..Layout::default() };
    let optional: [&[&str]; 4] = [&["keywords"], &["entities"], &["triples"], &["input"]];
    let ([keywords, entities, triples, input], mut rows) = (optional.map(Column::optional), Vec::new());
    let (file, columns) = (
        table.place.clone(),
        [Column::required(&["prediction"]), REFERENCES, keywords, entities, triples, input],
    );
    table.read(columns, |place, [prediction, references, keywords, entities, triples, input]| {
        let mut outputs = read_references(references, &place)?;
        outputs.retain(|text| !text.trim().is_empty());
        if outputs.is_empty() {
            return Err(place.error("it has no reference", "fill it in, or remove the row"));
        }
        let facts = layout.facts([keywords, entities], FieldCells::Whole(triples), &place)?;
        let prediction = prediction.text("prediction", &place)?.unwrap_or_default().into();
        let input = input.text("input", &place)?.unwrap_or_default().into();
        let mut example = Example::new(String::new(), input, Vec::new(), place);
        (example.facts, example.outputs) = (facts, outputs);
        rows.push((prediction, example));
        Ok(())
    })?;
    Some(rows)
        .filter(|rows| !rows.is_empty())
        .ok_or_else(|| file.error("it holds no rows", "name a file with at least one"))
}
