//! The expected calibration error.

pub fn calibration_error(bins: usize, pairs: impl Iterator<Item = (f64, bool)>) -> Option<f64> {
    // A bin holds its upper edge, as in scikit-learn.
    let edges: Vec<_> = (1..bins).map(|edge| edge as f64 * (1.0 / bins as f64)).collect();
    let (mut gaps, mut count) = (vec![0.0; bins], 0.0);
    for (score, positive) in pairs {
        gaps[edges.partition_point(|&edge| edge < score)] += score - f64::from(positive);
        count += 1.0;
    }
    (count > 0.0).then(|| gaps.iter().map(|gap| gap.abs()).sum::<f64>() / count)
}
