//! Joins a file of predictions with one of the truth, by the notes' ids.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io::{BufRead, BufReader, Cursor, Read},
    path::Path,
};

use clap::ValueEnum;
use clinlab_data::{CodeSystem, Example, ExampleSchema, Layout, ids::plain, is_pubtator};
use clinlab_spec::Result;
use clinlab_table::{BadRows, Cell, Column, Format, LARGEST_ROW, Place, Table, TableOptions, read_lines};
use serde_json::{Map, Value, json};

use crate::terminal::Terminal;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Missing {
    /// Count the note's true labels or spans as false negatives
    Miss,
    /// Leave the note out, as CodiEsp's scorer does
    Exclude,
}

const PREDICTED: [&str; 6] = ["id", "scores", "score", "predicted", "value", "spans"];
const TRUE: [&str; 4] = ["id", "labels", "label", "spans"];

/// The fields of one note.
struct Row {
    id: String,
    fields: Map<String, Value>,
    place: Place,
}

/// Whether `line` is an id and a label, and no JSON or header.
fn is_pair(line: &str) -> bool {
    let is_heading = |cell: &str| {
        PREDICTED.iter().chain(&TRUE).chain(&["code"]).any(|name| cell.trim().eq_ignore_ascii_case(name))
    };
    !line.trim_start().starts_with('{')
        && line.trim().split('\t').count() == 2
        && !line.split('\t').any(is_heading)
}

/// Lines of an id and a label, as one row for each id, whose `field` lists its labels in order.
fn read_pairs(text: impl Read, file: &Place, field: &str) -> Result<Vec<Row>> {
    let (mut rows, mut numbers) = (Vec::<Row>::new(), HashMap::new());
    read_lines(text, file, |place, line| {
        let [id, label] = line.trim().split('\t').map(str::trim).collect::<Vec<_>>()[..] else {
            return Err(place.error(
                "the line is not an id, a tab and a label",
                "write every line in the same format as the first line",
            ));
        };
        let number = *numbers.entry(id.to_owned()).or_insert_with(|| {
            rows.push(Row { id: id.into(), fields: Map::from_iter([(field.into(), json!([]))]), place });
            rows.len() - 1
        });
        rows[number].fields[field].as_array_mut().expect("it was made a list").push(label.into());
        Ok(())
    })?;
    Ok(rows)
}

/// The rows of a table with these columns, of which the first is the id, or else of lines of an id and a label.
fn read_rows<const N: usize>(mut table: Table, names: &[&str; N], pairs_field: &str) -> Result<Vec<Row>> {
    if matches!(table.format, Format::JsonLines | Format::Csv | Format::Tsv | Format::Text) {
        let (file, format) = (table.place.clone(), table.format);
        let mut text = BufReader::new(table.into_text()?);
        let mut start = Vec::new();
        while start.trim_ascii().is_empty() {
            let line = text.by_ref().take(LARGEST_ROW as u64).read_until(b'\n', &mut start);
            if line.map_err(|cause| file.unreadable(cause))? == 0 {
                break;
            }
        }
        let has_pairs = is_pair(&String::from_utf8_lossy(&start));
        let text = Cursor::new(start).chain(text);
        if has_pairs {
            return read_pairs(text, &file, pairs_field);
        }
        table = Table::stream(&file.to_string(), text, format, &TableOptions::default());
    }
    let columns: [Column; N] = std::array::from_fn(|at| {
        if at == 0 { Column::required(&names[..1]) } else { Column::optional(&names[at..=at]) }
    });
    let mut rows = Vec::new();
    table.read(columns, |place, cells| {
        let id = cells[0].text("id", &place)?.unwrap_or_default().trim().into();
        let value = |cell: Cell| match cell {
            Cell::Absent => None,
            Cell::Text(text) => Some(json!(text)),
            Cell::List(items) | Cell::Numbers(items) => Some(json!(items)),
            Cell::Nested(json) => serde_json::from_str(json).ok(),
        };
        let fields = names
            .iter()
            .zip(cells)
            .skip(1)
            .filter_map(|(name, cell)| Some((name.to_string(), value(cell)?)))
            .collect();
        rows.push(Row { id, fields, place });
        Ok(())
    })?;
    Ok(rows)
}

fn read_truth(path: &Path, is_of_spans: bool, terminal: &Terminal) -> Result<Vec<Row>> {
    if !(is_of_spans || path.is_dir() || is_pubtator(path)) {
        return read_rows(Table::open(path)?, &TRUE, "labels");
    }
    let schema = if is_of_spans { ExampleSchema::SPANS } else { ExampleSchema::LABELS };
    let mut layout = Layout::default();
    layout.table.format = path.is_dir().then_some(Format::Brat);
    let notes = layout.read_paths(&path.to_path_buf().into(), None, schema, terminal)?;
    let row = |note: Example| {
        let fields = [("spans".into(), json!(note.spans)), ("labels".into(), json!(note.labels))];
        Row { fields: Map::from_iter(fields), id: note.id.into(), place: note.place }
    };
    Ok(notes.into_iter().map(row).collect())
}

/// The system of the true labels, which is flat if they show none.
fn code_system<'a>(truth: impl Iterator<Item = &'a Row>) -> CodeSystem {
    let lists = truth.filter_map(|row| row.fields.get("labels")?.as_array());
    let labels: BTreeSet<&str> = lists.flatten().filter_map(Value::as_str).collect();
    CodeSystem::infer(&Vec::from_iter(labels.into_iter().map(String::from))).unwrap_or(CodeSystem::Flat)
}

/// Labels are compared without regard to case, as the shared tasks' scorers do, and ICD codes with or without their dots.
fn respelt(value: Value, system: CodeSystem) -> Value {
    let spelling = |label: &str| system.canonical(label).to_lowercase();
    match value {
        Value::String(label) => spelling(&label).into(),
        Value::Array(labels) => labels.into_iter().map(|label| respelt(label, system)).collect(),
        Value::Object(scores) => scores.into_iter().map(|(label, score)| (spelling(&label), score)).collect(),
        other => other,
    }
}

fn by_id(rows: Vec<Row>) -> Result<BTreeMap<String, Row>> {
    let (mut all, mut repeats) = (BTreeMap::<String, Row>::new(), BadRows::default());
    for row in rows {
        let place = row.place.clone();
        all.insert(plain(&row.id).into(), row).inspect(|first| repeats.add(&place, Some(&first.place)));
    }
    repeats.refuse(
        "the id repeats an earlier one",
        "give each note one row, or write lines of an id, a tab and a label, with no header",
    )?;
    Ok(all)
}

/// The `predictions`, each with the truth of its id from the file at `path`, as JSON Lines.
pub fn join(predictions: Table, path: &Path, missing: Missing, terminal: &Terminal) -> Result<Table> {
    let file = predictions.place.clone();
    let predicted = read_rows(predictions, &PREDICTED, "predicted")?;
    let first = predicted
        .first()
        .ok_or_else(|| file.error("it holds no predictions", "name a file with at least one"))?
        .fields
        .clone();
    let is_of_spans = first.contains_key("spans");
    let mut truth = by_id(read_truth(path, is_of_spans, terminal)?)?;
    let takes_lists = is_of_spans
        || first.get("predicted").is_some_and(Value::is_array)
        || truth.values().any(|row| row.fields.contains_key("labels"));
    let true_field = if is_of_spans {
        "true_spans"
    } else if takes_lists {
        "labels"
    } else {
        "label"
    };
    let system = code_system(truth.values());
    let line = |mut fields: Map<String, Value>, truth: Option<Row>| {
        let known = truth.and_then(|mut row| {
            if is_of_spans {
                row.fields.remove("spans")
            } else {
                row.fields.remove("labels").or(row.fields.remove("label"))
            }
        });
        fields.insert(true_field.into(), known.unwrap_or(json!([])));
        let fields = fields
            .into_iter()
            .map(|(name, value)| (name, if is_of_spans { value } else { respelt(value, system) }));
        format!("{}\n", Value::from_iter(fields))
    };

    let (mut lines, mut unknown) = (String::new(), BadRows::default());
    let order: Vec<String> = predicted.iter().map(|row| plain(&row.id).into()).collect();
    let mut predicted = by_id(predicted)?;
    for Row { id, fields, place } in order.iter().filter_map(|id| predicted.remove(id)) {
        let known = truth.remove(plain(&id));
        if known.is_none() {
            unknown.add(&place, None);
        }
        lines += &line(fields, known);
    }
    let unpredicted: BadRows = truth.values().map(|row| &row.place).collect();
    let lacks_id = format!("{} lacks the id", path.display());
    if !takes_lists || unknown.count() == order.len() {
        unknown.refuse(&lacks_id, "give both files the same ids")?;
    }
    unknown.warn(&format!("{lacks_id}, so the note is scored as having no true labels or spans,"), terminal);
    match missing {
        Missing::Exclude => unpredicted.warn("a note has no prediction, and is left out,", terminal),
        Missing::Miss if !takes_lists => unpredicted.refuse(
            "a note has no prediction",
            "add a prediction for each note, or pass `--missing exclude`",
        )?,
        Missing::Miss => {
            unpredicted.warn(
                "a note has no prediction, and counts as missed unless `--missing exclude` is passed,",
                terminal,
            );
            let nothing: Map<String, Value> = first
                .keys()
                .map(|name| (name.clone(), if name == "scores" { json!({}) } else { json!([]) }))
                .collect();
            lines.extend(truth.into_values().map(|row| line(nothing.clone(), Some(row))));
        }
    }
    Ok(Table::stream(&file.to_string(), Cursor::new(lines), Format::JsonLines, &TableOptions::default()))
}
