//! How well two lists of numbers agree.

use crate::mean;

/// Pearson's correlation, unless a list is constant.
pub fn pearson(first: &[f64], second: &[f64]) -> Option<f64> {
    let centred = |values: &[f64]| {
        let centre =
            mean(values.iter().copied()).filter(|_| values.iter().any(|value| *value != values[0]))?;
        Some(Vec::from_iter(values.iter().map(|value| value - centre)))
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
        Vec::from_iter(values.iter().map(|value| rank(value) as f64))
    };
    pearson(&ranks(first), &ranks(second))
}
