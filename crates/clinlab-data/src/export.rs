//! Writes prepared examples in the form that `files` data reads.

use std::path::Path;

use clinlab_runs::write_with;
use clinlab_spec::Result;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{Example, ExampleSchema, GraphInput, Span, TargetKind};

const OWN_FIELDS: [&str; 8] =
    ["id", "patient", "label", "labels", "spans", "synthetic", "text", "references"];

#[derive(Serialize)]
struct ExportLine<'a> {
    id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    patient: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spans: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    synthetic: bool,
    #[serde(flatten)]
    facts: Option<&'a GraphInput>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    references: Option<Vec<&'a str>>,
    #[serde(flatten)]
    attributes: Map<String, Value>,
}

fn span_json(Span { start, end, label, fragments }: &Span) -> Value {
    let mut json = json!({ "start": start, "end": end, "label": label });
    if !fragments.is_empty() {
        json["fragments"] = json!(fragments);
    }
    json
}

/// Writes `examples` as JSON Lines that only their owner can read.
pub fn write_examples(path: &Path, examples: &[Example], schema: ExampleSchema) -> Result<()> {
    let has_several = examples.iter().any(|example| !example.other_texts.is_empty());
    let line = |example @ Example { id, text, labels, patient, .. }: &Example| {
        let mut line = Vec::with_capacity(text.len() * 9 / 8 + 256);
        let label = match schema.target {
            TargetKind::Binary | TargetKind::Class => labels.first().map(|label| json!(label)),
            TargetKind::Number => Some(json!(example.number)),
            _ => None,
        };
        let labels = (schema.target == TargetKind::Labels).then_some(&labels[..]);
        let (facts, references) = (
            schema.has_graph().then_some(&example.facts),
            has_several.then(|| example.references().collect()),
        );
        let references =
            references.or((schema.target == TargetKind::Output).then(|| example.references().collect()));
        let has_spans =
            schema.target == TargetKind::Spans || (schema.takes_spans() && !example.spans.is_empty());
        let spans = has_spans.then(|| example.spans.iter().map(span_json).collect());
        // The spans count in the text as it was given, which the exported spec cleans again.
        let given = example.given_text();
        let text = (!has_several).then_some(if has_spans { &*given } else { text.as_str() });
        let fields = ExportLine {
            id,
            patient: patient.as_deref(),
            label,
            labels,
            spans,
            synthetic: example.synthetic,
            facts,
            text,
            references,
            attributes: example
                .attributes_as_json()
                .filter(|(name, _)| !OWN_FIELDS.contains(&name.as_str()))
                .collect(),
        };
        serde_json::to_writer(&mut line, &fields).expect("keys are strings");
        line.push(b'\n');
        line
    };
    let lines = |some: &[Example]| some.par_iter().map(line).collect::<Vec<_>>();
    write_with(path, |file| examples.chunks(256).flat_map(lines).try_for_each(|line| file.write_all(&line)))
}
