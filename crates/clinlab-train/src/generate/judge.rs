//! Measuring generated texts.

use clinlab_data::Example;
use clinlab_metrics::{Generated, Metric};
use clinlab_runs::{Scores, Signatures};

/// The `metrics` of predictions beside their examples, and how each one read the texts.
pub fn measure_texts<'a>(
    metrics: &[Box<dyn Metric>],
    predictions: impl Iterator<Item = (&'a str, &'a Example)>,
) -> (Scores, Signatures) {
    let texts = Vec::from_iter(predictions.map(|(prediction, example @ Example { facts, .. })| Generated {
        prediction,
        references: example.references().collect(),
        entities:
            Some(facts.vertices()).filter(|entities| !entities.is_empty()).unwrap_or_else(|| facts.topic()),
        input: facts.names().collect(),
    }));
    (
        metrics.iter().map(|metric| (metric.name(), metric.measure_texts(&texts).into())).collect(),
        metrics.iter().filter_map(|metric| Some((metric.name(), metric.signature(&texts)?))).collect(),
    )
}
