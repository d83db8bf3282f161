//! Macro averages, from the counts of each label.

use super::mean;

/// Each label's hits, misses and false alarms.
pub struct ConfusionCounts(Vec<[u32; 3]>);

impl From<Vec<[usize; 3]>> for ConfusionCounts {
    fn from(counts: Vec<[usize; 3]>) -> Self {
        Self(counts.into_iter().map(|label| label.map(|count| count as u32)).collect())
    }
}

impl ConfusionCounts {
    /// From rows in the form of [`Formula::MacroF1`](crate::Formula::MacroF1), each with how often it stands.
    pub fn of_labels<'a>(labels: usize, rows: impl Iterator<Item = (&'a [f64], u32)>) -> Self {
        let mut counts = vec![[0; 3]; labels];
        let cells = counts.as_flattened_mut();
        for (row, times) in rows {
            row.iter().for_each(|&cell| cells[cell as u32 as usize] += times);
        }
        Self(counts)
    }

    pub fn macro_f1(&self) -> Option<f64> {
        let present = self.0.iter().filter(|[hits, misses, _]| hits + misses > 0);
        mean(present.map(|&[hits, misses, extra]| f64::from(2 * hits) / f64::from(2 * hits + misses + extra)))
    }

    pub fn macro_f1_caml(&self) -> Option<f64> {
        let share = |others: usize| {
            mean(self.0.iter().map(|it| f64::from(it[0]) / f64::from((it[0] + it[others]).max(1))))
        };
        let (recall, precision) = (share(1)?, share(2)?);
        Some(if precision > 0.0 { 2.0 * precision * recall / (precision + recall) } else { 0.0 })
    }
}

/// From the true negatives, the false negatives, the false positives and the true positives. As in scikit-learn, 0/0 is 0.
pub fn matthews_correlation(counts: &[f64]) -> f64 {
    let [rejected, missed, extra, hits] = std::array::from_fn(|index| counts[index]);
    let scale = ((hits + extra) * (hits + missed) * (rejected + extra) * (rejected + missed)).sqrt();
    if scale > 0.0 { (hits * rejected - extra * missed) / scale } else { 0.0 }
}
