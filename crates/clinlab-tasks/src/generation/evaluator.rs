//! Measuring generated texts.

use clinlab_data::Example;
use clinlab_metrics::{Generated, Metric, Statistics};
use clinlab_runs::{Scores, SetStatistics, Signatures};

/// The `metrics` of predictions beside their examples, how each one read the texts, and its statistics.
pub fn measure_texts<'a>(
    metrics: &[Box<dyn Metric>],
    predictions: impl Iterator<Item = (&'a str, &'a Example)>,
) -> (Scores, Signatures, SetStatistics) {
    let texts: Vec<_> = predictions
        .map(|(prediction, example @ Example { facts, .. })| Generated {
            prediction,
            references: example.references().collect(),
            entities: Some(facts.vertices())
                .filter(|entities| !entities.is_empty())
                .unwrap_or_else(|| facts.topic()),
            input: facts.names().collect(),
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
