//! A stored tagger at work.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use clinlab_data::Example;
use clinlab_runs::{Observer, Report, Scores};
use clinlab_spec::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    metrics::{Comparison, SpanCounts, SpanF1, SpanMetric, SpanPrecision, SpanRecall, reported, statistics},
    tagger::Tagger,
    tags::TagSet,
};
use crate::{
    AttributionMethod, Detail, Evaluation, Evidence, Explanation, Exported, Language, Predicted, Predictor,
    found_span::{FoundSpan, ScoredSpan},
    predictor::row,
};

pub struct SpansPredictor {
    pub tagger: Box<dyn Tagger>,
    pub tags: TagSet,
    pub metrics: Arc<[Box<dyn SpanMetric>]>,
}

/// A tagger's prediction for one note.
#[derive(Serialize)]
pub struct SpansPrediction {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patient: Option<String>,
    pub spans: Vec<FoundSpan>,
}

/// A line of a run's `predictions/`, which adds the truth.
#[derive(Serialize)]
struct StoredPrediction {
    #[serde(flatten)]
    prediction: SpansPrediction,
    true_spans: Vec<Value>,
}

fn prediction(example: &Example, spans: &[ScoredSpan], with_text: bool) -> SpansPrediction {
    let offsets = example.offsets();
    SpansPrediction {
        patient: example.patient.as_deref().map(String::from),
        spans: spans.iter().map(|span| span.found(&offsets, with_text)).collect(),
    }
}

impl SpansPredictor {
    /// A line of a run's `labels/` for each label of the model or of the notes.
    fn label_table(&self, notes: &[Comparison]) -> Vec<Scores> {
        let mut by_label: BTreeMap<&String, SpanCounts> =
            self.tags.labels.iter().map(|label| (label, SpanCounts::default())).collect();
        for (label, &counts) in notes.iter().flat_map(|note| &note.0) {
            by_label.entry(label).or_default().add(counts);
        }
        let line = |(label, counts): (&String, SpanCounts)| {
            let metrics: [&dyn SpanMetric; 3] = [&SpanPrecision {}, &SpanRecall {}, &SpanF1 {}];
            let [precision, recall, f1] = metrics.map(|metric| metric.statistics(&[counts]).value());
            let train_count = self.tags.labels.binary_search(label).map_or(0, |at| self.tags.counts[at]);
            row(json!({
                "label": label, "train_count": train_count, "count": counts.actual, "predicted": counts.predicted,
                "precision": precision, "recall": recall, "f1": f1,
            }))
        };
        by_label.into_iter().map(line).collect()
    }
}

impl Predictor for SpansPredictor {
    type Prediction = SpansPrediction;

    fn predict<'a>(
        &'a self,
        examples: &'a [Example],
        _: Detail,
        observer: &dyn Observer,
    ) -> Result<Predicted<'a, Self::Prediction>> {
        let found = self.tagger.tag(None, examples, observer)?;
        Ok(Box::new(examples.iter().zip(found).map(|(example, spans)| prediction(example, &spans, true))))
    }

    fn evaluate<'a>(
        &'a self,
        name: &str,
        examples: &'a [Example],
        observer: &dyn Observer,
    ) -> Result<Evaluation<'a>> {
        let found = self.tagger.tag(Some(name), examples, observer)?;
        let warn = |warning: String| observer.report(Report::Warning(&format!("{name}: {warning}")));
        let true_spans = || examples.iter().flat_map(|example| &example.spans);
        let unseen = true_spans().filter(|span| self.tags.labels.binary_search(&span.label).is_err()).count();
        if unseen > 0 {
            warn(format!(
                "{unseen} of {} spans have a label that is unseen in training, and count as misses",
                true_spans().count()
            ));
        }
        if found.iter().all(Vec::is_empty) {
            warn("the predictions are constant: no span is found in any note".into());
        }
        let notes = Comparison::of_each(&found, examples);
        let statistics =
            statistics(self.metrics.iter().map(Box::as_ref), &notes, &reported(&self.tags.labels));
        let records = examples.iter().zip(found).map(|(example, spans)| StoredPrediction {
            prediction: prediction(example, &spans, false),
            true_spans: example
                .spans
                .iter()
                .map(|it| json!({ "start": it.start, "end": it.end, "label": it.label }))
                .collect(),
        });
        Ok(Evaluation {
            labels: self.label_table(&notes),
            ..Evaluation::with_intervals(statistics, examples, records)
        })
    }

    /// Each label that has a span, with the score of its best one.
    fn explain(&self, example: &Example, _: usize, observer: &dyn Observer) -> Result<Explanation> {
        let mut spans = self.tagger.tag(None, std::slice::from_ref(example), observer)?.concat();
        spans.sort_by(|a, b| b.score.total_cmp(&a.score));
        let mut labels = Vec::<Evidence>::new();
        for ScoredSpan { bytes, label, score } in spans {
            match labels.iter_mut().find(|known| known.label == label) {
                Some(known) => known.passages.push((bytes, score)),
                None => {
                    labels.push(Evidence { label, score, predicted: true, passages: vec![(bytes, score)] })
                }
            }
        }
        Ok(Explanation::Labels(AttributionMethod::Spans, labels))
    }

    fn language(&self) -> Option<Language<'_>> {
        self.tagger.language()
    }

    fn export(&self, folder: &Path) -> Result<Exported> {
        self.tagger.export(folder)
    }
}
