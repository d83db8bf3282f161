//! Measuring generated texts, and recording them.

use clinlab_data::Example;
use clinlab_metrics::{Generated, Metric, Statistics};
use clinlab_runs::{Scores, SetStatistics, Signatures};
use serde::Serialize;
use serde_json::json;

use super::search::GeneratedText;
use crate::{Evaluation, predictor::row};

pub const LOSS: &str = "loss";

/// A generator's text for one input.
#[derive(Serialize)]
pub struct GenerationPrediction {
    pub prediction: String,
    pub log_probability: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patient: Option<String>,
}

pub fn prediction((example, written): (&Example, GeneratedText)) -> GenerationPrediction {
    GenerationPrediction {
        prediction: written.text,
        log_probability: written.log_probability,
        patient: example.patient.as_deref().map(String::from),
    }
}

/// The note that a labelled example's text is written from, unless that is written from a graph alone.
fn input_text(example: &Example) -> Option<&str> {
    Some(example.text.as_str()).filter(|text| !text.is_empty() && !example.outputs.is_empty())
}

/// The results of the texts that were `written` for `examples`, whose references have this `loss`.
pub fn evaluation<'a>(
    metrics: &[Box<dyn Metric>],
    examples: &'a [Example],
    written: Vec<GeneratedText>,
    loss: f64,
) -> Evaluation<'a> {
    let (mut metrics, signatures, sample) =
        measure_texts(metrics, written.iter().map(|it| it.text.as_str()).zip(examples));
    metrics.insert(LOSS.into(), loss.into());
    let rows = examples.iter().zip(written).map(|pair @ (example, _)| {
        let mut record = row(json!(prediction(pair)));
        record.insert("references".into(), example.references().collect());
        // A note is left out, as it is from every other task's predictions.
        if !example.facts.is_empty() {
            record.extend(row(json!(example.facts)));
        }
        record
    });
    Evaluation { signatures, sample, ..Evaluation::new(metrics, examples, rows) }
}

/// The `metrics` of predictions beside their examples, how each one read the texts, and its statistics.
pub fn measure_texts<'a>(
    metrics: &[Box<dyn Metric>],
    predictions: impl Iterator<Item = (&'a str, &'a Example)>,
) -> (Scores, Signatures, SetStatistics) {
    let texts: Vec<_> = predictions
        .map(|(prediction, example)| (prediction, example, &example.facts))
        .map(|(prediction, example, facts)| Generated {
            prediction,
            references: example.references().collect(),
            entities: Some(facts.vertices())
                .filter(|entities| !entities.is_empty())
                .unwrap_or_else(|| facts.topic()),
            input: facts.names().chain(input_text(example)).collect(),
        })
        .collect();
    let (mut scores, mut sample) = (Scores::new(), SetStatistics::default());
    for metric in metrics {
        let statistics = metric.text_statistics(&texts);
        let value = statistics.as_ref().map_or_else(|| metric.measure_texts(&texts), Statistics::value);
        scores.insert(metric.name(), value.into());
        sample.metrics.extend(statistics.map(|it| (metric.name(), it)));
    }
    (
        scores,
        metrics.iter().filter_map(|metric| Some((metric.name(), metric.signature(&texts)?))).collect(),
        sample,
    )
}
