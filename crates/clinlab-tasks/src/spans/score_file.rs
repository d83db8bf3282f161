//! Scores a file of anyone's predicted spans.

use clinlab_data::read_unchecked_spans;
use clinlab_runs::Scores;
use clinlab_spec::{Result, Spec};
use clinlab_table::{Column, Table};

use super::metrics::{Comparison, SpanMetric, reported, statistics, values};
use crate::eval::metrics_named;

/// The `metrics` of a table whose rows each have predicted `spans` and `true_spans`, as a run's `predictions/` do.
/// `spec` only supplies the components. Gives nothing unless the first metric is one of spans.
pub fn score_spans(
    spec: Spec,
    metrics: &[&str],
    open: impl FnOnce() -> Result<Table>,
) -> Option<Result<Scores>> {
    let score = |metrics: Vec<Box<dyn SpanMetric>>| {
        let (table, mut notes) = (open()?, Vec::new());
        let file = table.place.clone();
        table.read(
            [Column::required(&["spans"]), Column::required(&["true_spans"])],
            |place, [predicted, truth]| {
                notes.push(Comparison::new(
                    &read_unchecked_spans(&predicted, &place)?,
                    &read_unchecked_spans(&truth, &place)?,
                ));
                Ok(())
            },
        )?;
        if notes.is_empty() {
            return Err(file.error("it holds no predictions", "give each line `spans` and `true_spans`"));
        }
        Ok(values(statistics(
            metrics.iter().map(Box::as_ref),
            &notes,
            &reported(notes.iter().flat_map(|note| note.0.keys())),
        )))
    };
    Some(metrics_named(spec, metrics)?.and_then(score))
}
