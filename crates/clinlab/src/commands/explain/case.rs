//! All that is shown of one note, or of one stay.

use std::ops::Range;

use clinlab_data::{Cleaning, Example, timeline::for_each_stage};
use clinlab_metrics::{Unsupported, unsupported};
use clinlab_runs::{Observer, Silent};
use clinlab_spec::Result;
use clinlab_tasks::{AnyPredictor, AttentionMap, Detail, Evidence, Explanation};
use serde_json::{Value, json};

/// A map of more cannot be read.
const MAP_TOKENS: usize = 24;

pub struct Case {
    /// The note as it was written. A stay's notes are joined by blank lines.
    pub note: Example,
    /// The explanation, whose passages are byte ranges of the note.
    pub explanation: Explanation,
    /// A generator's references, if the file has any. The note's own text is then blank unless it is the input.
    pub references: Vec<String>,
    /// Each label's.
    pub titles: Vec<Option<String>>,
    /// Each label's score after each note, if a timeline is asked for.
    pub timelines: Vec<Vec<f64>>,
    /// Each attention map, with its layer and its head.
    pub maps: Vec<([usize; 2], AttentionMap)>,
}

pub struct Explainer<'a> {
    pub predictor: &'a dyn AnyPredictor,
    pub cleaning: Cleaning,
    pub top: usize,
    pub has_timeline: bool,
    /// The heads to draw, if any map is wanted. With none, it is the usual ones.
    pub heads: Option<&'a [[usize; 2]]>,
    pub title: &'a dyn Fn(&str) -> Option<String>,
    pub observer: &'a dyn Observer,
}

impl Explainer<'_> {
    fn timelines(&self, stay: &[Example], evidence: &[Evidence]) -> Result<Vec<Vec<f64>>> {
        let (mut notes, mut timelines) = (stay.to_vec(), vec![Vec::new(); evidence.len()]);
        for note in notes.iter_mut() {
            note.text = self.cleaning.trace(&[&note.text]).text.into();
        }
        for_each_stage(&notes, |stages, _| {
            for row in self.predictor.predict_rows(stages, Detail::All, &Silent)? {
                for (scores, Evidence { label, .. }) in timelines.iter_mut().zip(evidence) {
                    scores.extend(
                        row.get("score").or_else(|| row.get("scores")?.get(label)).and_then(Value::as_f64),
                    );
                }
            }
            Ok(())
        })?;
        Ok(timelines)
    }

    /// From the best label's heaviest passage on.
    fn maps(&self, read: &Example, evidence: &[Evidence]) -> Result<Vec<([usize; 2], AttentionMap)>> {
        let Some(asked) = self.heads.filter(|_| !read.text.trim().is_empty()) else { return Ok(Vec::new()) };
        let start = evidence.first().and_then(|it| it.passages.first()).map_or(0, |(bytes, _)| bytes.start);
        let layers = self
            .predictor
            .language_model()
            .and_then(|it| it.backbone.attention_heads())
            .map_or(0, |[layers, _]| layers);
        let usual = (0..layers).filter(|&layer| layer == 0 || layer == layers - 1).map(|layer| [layer, 0]);
        let mut passage = read.clone();
        let word_start =
            read.text[..start].trim_end_matches(|letter: char| letter.is_ascii_alphanumeric()).len();
        passage.text = read.text[word_start..].into();
        let heads = if asked.is_empty() { usual.collect() } else { asked.to_vec() };
        heads
            .into_iter()
            .map(|[layer, head]| {
                Ok(([layer, head], self.predictor.attention(&passage, layer, head, MAP_TOKENS)?))
            })
            .collect()
    }

    pub fn explain(&self, stay: &[Example]) -> Result<Case> {
        let parts: Vec<_> = stay.iter().map(|note| note.text.as_str()).collect();
        let (cleaned, mut note) = (self.cleaning.trace(&parts), stay[0].clone());
        note.text = cleaned.text.as_str().into();
        // The text of a graph is a reference, which the model must not see.
        let has_graph = !note.facts.is_empty();
        let references =
            if has_graph { stay[0].references().map(String::from).collect() } else { note.outputs.clone() };
        if has_graph {
            note.text = Default::default();
        }
        let mut explanation = self.predictor.explain_example(&note, self.top, self.observer)?;
        let (mut titles, mut timelines, mut maps) = Default::default();
        if let Explanation::Labels(_, evidence) = &mut explanation {
            titles = evidence.iter().map(|it| (self.title)(&it.label)).collect();
            timelines =
                self.has_timeline.then(|| self.timelines(stay, evidence)).transpose()?.unwrap_or_default();
            maps = self.maps(&note, evidence)?;
            for (bytes, _) in evidence.iter_mut().flat_map(|it| &mut it.passages) {
                *bytes = cleaned.origin(bytes.clone());
            }
        }
        if !has_graph {
            note.text = parts.join("\n\n").into();
        }
        Ok(Case { note, explanation, references, titles, timelines, maps })
    }
}

impl Case {
    /// The numbers and words of a generated `text` that the input does not hold.
    pub fn unsupported(&self, text: &str) -> Vec<Unsupported> {
        unsupported(text, &Vec::from_iter(self.note.facts.names().chain([self.note.text.as_str()])))
    }

    /// A passage's `start` and `end` count Unicode characters, less a leading byte-order mark.
    pub fn to_json(&self) -> Value {
        let Example { id, text, .. } = &self.note;
        let passage = |(bytes, weight): &(Range<usize>, f64)| {
            let first = text.len() - text.trim_start_matches('\u{feff}').len();
            let bytes = bytes.start.max(first)..bytes.end.max(first);
            let [start, end] = [bytes.start, bytes.end].map(|byte| text[first..byte].chars().count());
            json!({ "start": start, "end": end, "text": text[bytes], "weight": weight })
        };
        match &self.explanation {
            Explanation::Text(pieces) => {
                let written: String = pieces.iter().map(|it| it.text.as_str()).collect();
                let marks = self.unsupported(&written).into_iter().map(|Unsupported { bytes, is_number }| {
                    let [start, end] = [bytes.start, bytes.end].map(|byte| written[..byte].chars().count());
                    json!({ "start": start, "end": end, "text": written[bytes], "is_number": is_number })
                });
                let marks = Value::from_iter(marks);
                json!({ "id": id, "prediction": written, "pieces": pieces, "unsupported": marks, "references": self.references })
            }
            Explanation::Labels(method, evidence) => {
                let labels = evidence.iter().enumerate().map(|(index, it)| {
                    json!({
                        "label": it.label, "title": self.titles[index], "score": it.score, "predicted": it.predicted,
                        "evidence": Value::from_iter(it.passages.iter().map(passage)), "timeline": self.timelines.get(index),
                    })
                });
                json!({ "id": id, "method": method, "labels": Value::from_iter(labels) })
            }
        }
    }
}
