//! Reads the spans in a cell.

use clinlab_spec::Result;
use clinlab_table::{Cell, Place, is_missing};
use serde_json::Value;

use crate::{
    Span,
    span::{Quoting, SpanChecker},
};

const SHAPE: &str = r#"write a list such as [{"start": 0, "end": 4, "label": "Disease"}]"#;

/// One span as it is written.
struct WrittenSpan {
    parts: Vec<[usize; 2]>,
    label: String,
    quoted: Option<String>,
}

/// pandas writes whole numbers as 4.0, and Parquet's come as strings.
fn offset(value: &Value) -> Option<usize> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    (number >= 0.0 && number.fract() == 0.0).then_some(number as usize)
}

/// An object, or a list of a start, an end and a label, as spaCy and doccano write it.
fn written(span: &Value) -> Option<WrittenSpan> {
    let [start, end, label] = match span.as_array().map(Vec::as_slice) {
        Some([start, end, label]) => [start, end, label],
        _ => [&span["start"], &span["end"], &span["label"]],
    };
    let label =
        label.as_str().map(String::from).or_else(|| label.as_u64().map(|number| number.to_string()))?;
    let parts = match span["fragments"].as_array().filter(|parts| !parts.is_empty()) {
        Some(parts) => {
            parts.iter().map(|part| Some([offset(&part[0])?, offset(&part[1])?])).collect::<Option<_>>()?
        }
        None => vec![[offset(start)?, offset(end)?]],
    };
    Some(WrittenSpan { parts, label, quoted: span["text"].as_str().map(String::from) })
}

fn read_written(cell: &Cell, place: &Place) -> Result<Vec<WrittenSpan>> {
    let json = match cell {
        Cell::Absent => return Ok(Vec::new()),
        Cell::List(items) if items.is_empty() => return Ok(Vec::new()),
        Cell::Text(text) if is_missing(text.trim()) => return Ok(Vec::new()),
        Cell::Text(text) => text,
        Cell::Nested(json) => *json,
        _ => "",
    };
    let help = format!("{SHAPE}, or set `columns.spans = false` if the column is something else");
    let items: Vec<Value> = serde_json::from_str(json)
        .map_err(|_| place.error("the spans are not a JSON list of objects", help))?;
    let read = |(number, span)| {
        written(span).ok_or_else(|| {
            place.error(
                format!("span {number} lacks a label, or a start and an end that are whole numbers"),
                SHAPE,
            )
        })
    };
    (1..).zip(&items).map(read).collect()
}

/// The spans of a note with this `text`.
pub(super) fn read_spans(cell: &Cell, text: &str, place: &Place) -> Result<Vec<Span>> {
    let all = read_written(cell, place)?;
    if all.is_empty() {
        return Ok(Vec::new());
    }
    let checker = SpanChecker::new(text, Quoting::Exact);
    let check = |(number, it): (usize, WrittenSpan)| {
        checker.span(it.parts, &it.label, it.quoted.as_deref(), &format!("span {number}"), place)
    };
    (1..).zip(all).map(check).collect()
}

/// The spans of a note whose text is not at hand, each from its first offset to its last.
pub fn read_unchecked_spans(cell: &Cell, place: &Place) -> Result<Vec<Span>> {
    let span = |WrittenSpan { parts, label, .. }| {
        let (start, end) =
            parts.iter().fold((usize::MAX, 0), |(start, end), part| (start.min(part[0]), end.max(part[1])));
        Span::new(start..end, label)
    };
    Ok(read_written(cell, place)?.into_iter().map(span).collect())
}
