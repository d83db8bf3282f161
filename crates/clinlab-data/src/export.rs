//! Writes prepared examples in the form that `files` data reads.

use std::path::Path;

use clinlab_runs::write_with;
use clinlab_spec::Result;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Example, ExampleSchema, GraphInput, TargetKind};

#[derive(Serialize)]
struct ExportLine<'a> {
    id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    patient: Option<&'a String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<&'a [String]>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    synthetic: bool,
    #[serde(flatten)]
    facts: Option<&'a GraphInput>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    references: Option<Vec<&'a str>>,
}

/// Writes `examples` as JSON Lines that only their owner can read.
pub fn write_examples(path: &Path, examples: &[Example], schema: ExampleSchema) -> Result<()> {
    let has_several = examples.iter().any(|example| !example.other_texts.is_empty());
    let line = |example @ Example { id, text, labels, patient, metadata, facts, .. }: &Example| {
        let mut line = Vec::with_capacity(text.len() * 9 / 8 + 256);
        let label = match schema.target {
            TargetKind::Binary | TargetKind::Class => labels.first().map(|label| json!(label)),
            TargetKind::Number => Some(json!(example.number)),
            _ => None,
        };
        let labels = (schema.target == TargetKind::Labels).then_some(&labels[..]);
        let (facts, references) =
            (schema.has_graph().then_some(facts), has_several.then(|| example.references().collect()));
        let text = (!has_several).then_some(text.as_str());
        let fields = ExportLine {
            id,
            patient: patient.as_ref(),
            label,
            labels,
            synthetic: metadata.synthetic,
            facts,
            text,
            references,
        };
        serde_json::to_writer(&mut line, &fields).expect("keys are strings");
        line.push(b'\n');
        line
    };
    let lines = |some: &[Example]| some.par_iter().map(line).collect::<Vec<_>>();
    write_with(path, |file| examples.chunks(256).flat_map(lines).try_for_each(|line| file.write_all(&line)))
}
