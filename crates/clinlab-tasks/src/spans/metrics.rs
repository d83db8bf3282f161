//! The metrics of spans, as seqeval computes them: a span is right if its bounds and its label are.

use std::collections::{BTreeMap, BTreeSet};

use clinlab_data::{Example, Span};
use clinlab_metrics::{Formula, Statistics};
use clinlab_runs::{MonitoredMetric, Scores};
use clinlab_spec::{Catalog, Component, Kind, register};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::found_span::ScoredSpan;

/// The metrics that are reported if `eval.metrics` is unset.
pub const DEFAULT_METRICS: [&str; 3] = ["span_f1", "span_precision", "span_recall"];

/// The numbers of right, of predicted and of true spans.
#[derive(Clone, Copy, Default)]
pub struct SpanCounts {
    pub hits: usize,
    pub predicted: usize,
    pub actual: usize,
}

/// One note's counts for each label. A split span counts from its first offset to its last.
pub struct Comparison(pub BTreeMap<String, SpanCounts>);

impl Comparison {
    pub fn new(predicted: &[Span], truth: &[Span]) -> Self {
        let [predicted, truth] = [predicted, truth]
            .map(|spans| spans.iter().map(|it| (&it.label, it.start, it.end)).collect::<BTreeSet<_>>());
        let mut counts = BTreeMap::<String, SpanCounts>::new();
        for span in predicted.union(&truth) {
            let (is_predicted, is_true) = (predicted.contains(span), truth.contains(span));
            counts.entry(span.0.clone()).or_default().add(SpanCounts {
                hits: (is_predicted && is_true).into(),
                predicted: is_predicted.into(),
                actual: is_true.into(),
            });
        }
        Self(counts)
    }

    /// Of the spans that a model has `found` in each of `examples`.
    pub fn of_each(found: &[Vec<ScoredSpan>], examples: &[Example]) -> Vec<Self> {
        let compare = |(found, example): (&Vec<ScoredSpan>, &Example)| {
            let offsets = example.offsets();
            let predicted: Vec<_> = found
                .iter()
                .map(|span| Span::new(offsets.characters(span.bytes.clone()), span.label.clone()))
                .collect();
            Self::new(&predicted, &example.spans)
        };
        found.iter().zip(examples).map(compare).collect()
    }

    pub fn total(&self) -> SpanCounts {
        let mut total = SpanCounts::default();
        self.0.values().for_each(|&counts| total.add(counts));
        total
    }
}

impl SpanCounts {
    pub fn add(&mut self, other: Self) {
        *self = Self {
            hits: self.hits + other.hits,
            predicted: self.predicted + other.predicted,
            actual: self.actual + other.actual,
        };
    }
}

/// The components that `eval.metrics` and `train.select_by` can choose for spans.
pub trait SpanMetric: Send + Sync {
    /// The metric's name and direction.
    fn monitored(&self) -> MonitoredMetric;

    /// What each note adds to the metric.
    fn statistics(&self, counts: &[SpanCounts]) -> Statistics;
}

impl Kind for dyn SpanMetric {
    const NAME: &'static str = "metric";
}

/// Declares a metric by the count that its hits are divided by, given the numbers of predicted and of true spans.
macro_rules! span_metric {
    ($(#[$doc:meta])* $type:ident = $name:literal, $among:expr) => {
        $(#[$doc])*
        #[derive(Deserialize, JsonSchema)]
        pub struct $type {}

        impl Component for $type {
            const NAME: &'static str = $name;
        }

        impl SpanMetric for $type {
            fn monitored(&self) -> MonitoredMetric {
                MonitoredMetric::higher_is_better($name)
            }

            fn statistics(&self, counts: &[SpanCounts]) -> Statistics {
                let among: fn(f64, f64) -> f64 = $among;
                let rows = counts.iter().map(|it| [it.hits as f64, among(it.predicted as f64, it.actual as f64)]);
                Statistics::new(Formula::Share, rows)
            }
        }
    };
}

span_metric! {
    /// F1 over all spans. A predicted span is correct if its start, its end and its label all match a true span.
    SpanF1 = "span_f1", f64::midpoint
}

span_metric! {
    /// The fraction of the predicted spans whose start, end and label match a true span.
    SpanPrecision = "span_precision", |predicted, _| predicted
}

span_metric! {
    /// The fraction of the true spans that are predicted with the correct start, end and label.
    SpanRecall = "span_recall", |_, actual| actual
}

pub fn register(catalog: &mut Catalog) {
    register!(catalog, dyn SpanMetric: SpanF1, SpanPrecision, SpanRecall);
}

/// The statistics of each of `metrics` by its name, and then those of each label alone, named as `span_f1/Disease`.
pub fn statistics<'a>(
    metrics: impl IntoIterator<Item = &'a dyn SpanMetric> + Clone,
    notes: &[Comparison],
    labels: &[&str],
) -> Vec<(String, Statistics)> {
    let mut all = Vec::new();
    for label in [None].into_iter().chain(labels.iter().map(Some)) {
        let of_note = |note: &Comparison| {
            label.map_or_else(|| note.total(), |&label| note.0.get(label).copied().unwrap_or_default())
        };
        let (counts, suffix) = (
            Vec::from_iter(notes.iter().map(of_note)),
            label.map_or(String::new(), |label| format!("/{label}")),
        );
        all.extend(
            metrics
                .clone()
                .into_iter()
                .map(|metric| (metric.monitored().metric + &suffix, metric.statistics(&counts))),
        );
    }
    all
}

/// The value of each of [`statistics`].
pub fn values(statistics: Vec<(String, Statistics)>) -> Scores {
    statistics.into_iter().map(|(name, statistics)| (name, statistics.value().into())).collect()
}

/// Each label gets metrics of its own only if there are several, and no more than this.
const MOST_LABELS_REPORTED: usize = 20;

/// The labels that get metrics of their own, out of `labels`.
pub fn reported<'a>(labels: impl IntoIterator<Item = &'a String>) -> Vec<&'a str> {
    let labels: BTreeSet<&str> = labels.into_iter().map(String::as_str).collect();
    if (2..=MOST_LABELS_REPORTED).contains(&labels.len()) { labels.into_iter().collect() } else { Vec::new() }
}
