//! How well two lists of numbers agree.

use super::mean;

/// Pearson's correlation, unless a list is constant.
pub fn pearson(first: &[f64], second: &[f64]) -> Option<f64> {
    let centred = |values: &[f64]| {
        let centre =
            mean(values.iter().copied()).filter(|_| values.iter().any(|value| *value != values[0]))?;
        Some(values.iter().map(|value| value - centre).collect::<Vec<_>>())
    };
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (a, b) = (centred(first)?, centred(second)?);
    Some(dot(&a, &b) / (dot(&a, &a) * dot(&b, &b)).sqrt())
}

/// Spearman's correlation, in which ties share their mean rank.
pub fn spearman(first: &[f64], second: &[f64]) -> Option<f64> {
    let ranks = |values: &[f64]| {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let rank =
            |value: &f64| sorted.partition_point(|it| it < value) + sorted.partition_point(|it| it <= value);
        values.iter().map(|value| rank(value) as f64).collect::<Vec<_>>()
    };
    pearson(&ranks(first), &ranks(second))
}

/// One minus the squared error of `predicted` over that of the mean of `truth`, unless the truth is constant.
pub fn r_squared(predicted: &[f64], truth: &[f64]) -> Option<f64> {
    let centre = mean(truth.iter().copied()).filter(|_| truth.iter().any(|value| *value != truth[0]))?;
    let residual: f64 =
        predicted.iter().zip(truth).map(|(predicted, truth)| (predicted - truth).powi(2)).sum();
    let total: f64 = truth.iter().map(|truth| (truth - centre).powi(2)).sum();
    Some(1.0 - residual / total)
}
