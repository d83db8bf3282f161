//! Scores a file of anyone's predicted numbers.

use clinlab_data::{Example, read_number};
use clinlab_runs::Scores;
use clinlab_spec::{Result, Spec};
use clinlab_table::{Cell, Column, Table};

use super::metrics::{RegressionMetric, measure};
use crate::eval::metrics_named;

/// The `metrics` of a table whose rows each have a `label` and a predicted `value`, as a run's `predictions/` do.
/// `spec` only supplies the components. Gives nothing unless the first metric is one of regression.
pub fn score_numbers(
    spec: Spec,
    metrics: &[&str],
    open: impl FnOnce() -> Result<Table>,
) -> Option<Result<Scores>> {
    let score = |metrics: Vec<Box<dyn RegressionMetric>>| {
        let (predictions, examples) = read(open()?)?;
        Ok(measure(&metrics, &predictions, &examples))
    };
    Some(metrics_named(spec, metrics)?.and_then(score))
}

fn read(table: Table) -> Result<(Vec<f64>, Vec<Example>)> {
    let file = table.place.clone();
    let (mut predictions, mut examples) = (Vec::new(), Vec::new());
    table.read([Column::required(&["value"]), Column::required(&["label"])], |place, [value, label]| {
        let number = |cell: &Cell, column: &str| {
            let number = read_number(cell, &place).ok().flatten();
            number.ok_or_else(|| {
                place.error(format!("`{column}` is not a finite number"), "write one, such as 3.5")
            })
        };
        predictions.push(number(&value, "value")?);
        let mut example = Example::default();
        example.number = Some(number(&label, "label")?);
        examples.push(example);
        Ok(())
    })?;
    if examples.is_empty() {
        return Err(file.error("it holds no predictions", "give each line a `label` and a `value`"));
    }
    Ok((predictions, examples))
}
