//! Examples of generation in tables, and as they are typed.

use clinlab_runs::Observer;
use clinlab_spec::Result;
use clinlab_table::{Cell, Column, Place, Table};

use crate::{
    Example, ExampleSchema, GraphInput, Layout, TargetKind,
    graphs::cells::{is_blank, printed_list, read_names, read_triples},
    notes::FileRows,
    outcome,
};

const REFERENCES: Column = Column::required(&["references", "reference", "text", "abstract"]);

fn read_references(cell: Cell, place: &Place) -> Result<Vec<String>> {
    match cell {
        Cell::Absent => Ok(Vec::new()),
        Cell::List(texts) | Cell::Numbers(texts) => Ok(texts),
        Cell::Text(text) if is_blank(&text) => Ok(Vec::new()),
        Cell::Text(text) => Ok(printed_list(&text, place)?.unwrap_or_else(|| vec![text.into()])),
        Cell::Nested(_) => {
            Err(place.error("the references are nested", "write a string, or a list of strings"))
        }
    }
}

impl Layout {
    fn facts(&self, [keywords, entities, triples]: [Cell; 3], place: &Place) -> Result<GraphInput> {
        let names = |cell, column| read_names(cell, column, self.keyword_separator.as_deref(), place);
        Ok(GraphInput {
            keywords: names(keywords, "keywords")?,
            entities: names(entities, "entities")?,
            triples: read_triples(triples, place)?,
        })
    }

    pub(crate) fn graph_rows(
        &self,
        table: Table,
        schema: ExampleSchema,
        observer: &dyn Observer,
    ) -> Result<FileRows> {
        let (given, likely, mut examples) =
            (self.columns.clone().unwrap_or_default(), &self.likely_columns, Vec::new());
        let [_, id, patient, split] = self.columns_beside_text(&given, ExampleSchema::TEXT);
        let references = REFERENCES.mapped(&given.text).preferring(&likely.text);
        let columns = [
            Column::optional(&["keywords"]).mapped(&given.keywords).preferring(&likely.keywords),
            Column::optional(&["entities"]),
            Column::optional(&["triples"]).mapped(&given.triples).preferring(&likely.triples),
            if schema.target == TargetKind::Text { references } else { Column::optional(&[]) },
            id,
            patient,
            split,
            Column::optional(&["synthetic"]),
        ];
        let is_empty = |cell: &Cell| *cell == Cell::Absent || cell.is_blank();
        let mut detector = self.detector(&given);
        table.read_with_extra(
            columns,
            &detector.heading_filter(),
            observer,
            |place, [keywords, entities, triples, references, id, patient, split, synthetic], extra| {
                if self.keeps_blank_rows && id.is_blank() && [&keywords, &triples].into_iter().all(is_empty) {
                    return Ok(());
                }
                detector.add_row([&patient, &split], extra, &place)?;
                let (facts, references) = (
                    self.facts([keywords, entities, triples], &place)?,
                    read_references(references, &place)?,
                );
                let known = self.example(
                    String::new(),
                    [Cell::Absent, id, patient, split],
                    examples.len() + 1,
                    schema,
                    place,
                )?;
                let mut example = Example {
                    patient: known.patient,
                    ..Example::of_any_facts(known.id, facts, references, known.place)?
                };
                example.metadata.split = known.metadata.split;
                example.metadata.synthetic |=
                    matches!(synthetic, Cell::Text(flag) if outcome(&flag) == Some(true));
                examples.push(example);
                Ok(())
            },
        )?;
        Ok(FileRows { patient_heading: detector.fill(&mut examples)?, examples })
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

/// Each row's `prediction`, with its references and any keywords and triples.
pub fn read_generated(table: Table, keyword_separator: Option<String>) -> Result<Vec<(String, Example)>> {
    let layout = Layout { keyword_separator, ..Layout::default() };
    let optional: [&[&str]; 3] = [&["keywords"], &["entities"], &["triples"]];
    let ([keywords, entities, triples], mut rows) = (optional.map(Column::optional), Vec::new());
    let (file, columns) =
        (table.place.clone(), [Column::required(&["prediction"]), REFERENCES, keywords, entities, triples]);
    table.read(columns, |place, [prediction, references, keywords, entities, triples]| {
        let mut references =
            read_references(references, &place)?.into_iter().filter(|text| !text.trim().is_empty());
        let first = references
            .next()
            .ok_or_else(|| place.error("it has no reference", "fill it in, or remove the row"))?;
        let (prediction, facts) =
            (prediction.text("prediction", &place)?, layout.facts([keywords, entities, triples], &place)?);
        let example = Example::new(String::new(), first, Vec::new(), place);
        rows.push((
            prediction.unwrap_or_default().into(),
            Example { facts, other_texts: references.collect(), ..example },
        ));
        Ok(())
    })?;
    Some(rows)
        .filter(|rows| !rows.is_empty())
        .ok_or_else(|| file.error("it holds no rows", "name a file with at least one"))
}
