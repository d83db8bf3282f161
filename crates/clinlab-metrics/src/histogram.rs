//! How the scores of true and of false labels are spread, which is all that a plot of them needs.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::Predictions;

/// The bins' upper edges. They narrow towards 0 and 1, where thousands of labels have nearly all their scores.
/// Packs store only the counts, so new edges need a new version of the pack format.
static EDGES: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let tail = |steps: i32| (1..=steps).map(|step| 0.02 * 0.5f64.powf(f64::from(step) / 2.0));
    let (low, middle, high) =
        (tail(48).rev(), (1..50).map(|step| f64::from(step) / 50.0), tail(20).map(|it| 1.0 - it));
    low.chain(middle).chain(high).collect()
});

/// The scores of all pairs of an example and a label, in bins.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Histogram {
    /// From the lowest: the true pairs, the false ones, and the sum of their scores.
    bins: Vec<[f64; 3]>,
    /// The true labels that have no score.
    unseen: f64,
}

impl Histogram {
    /// That of `predictions`.
    pub fn of(predictions: &Predictions) -> Self {
        let edges = &*EDGES;
        let bins =
            predictions.bin_pairs(edges.len() + 1, |score| edges.partition_point(|&edge| edge < score));
        Self { bins, unseen: predictions.unseen() as f64 }
    }

    /// Pools `other` with the histogram.
    pub fn add(&mut self, other: &Self) {
        self.bins.resize(other.bins.len().max(self.bins.len()), [0.0; 3]);
        for (sum, more) in self.bins.as_flattened_mut().iter_mut().zip(other.bins.as_flattened()) {
            *sum += more;
        }
        self.unseen += other.unseen;
    }

    /// The true and the false pairs above each edge, from the highest, and the numbers of both in all.
    fn above(&self) -> (Vec<[f64; 2]>, [f64; 2]) {
        let filled = self.bins.iter().rev().filter(|bin| bin[0] + bin[1] > 0.0);
        let sums: Vec<_> = filled
            .scan([0.0; 2], |sums, bin| {
                *sums = [sums[0] + bin[0], sums[1] + bin[1]];
                Some(*sums)
            })
            .collect();
        let [scored, falses] = sums.last().copied().unwrap_or_default();
        (sums, [scored + self.unseen, falses])
    }

    /// The false and the true positive rate at each edge.
    pub fn roc(&self) -> Vec<(f64, f64)> {
        let (above, [trues, falses]) = self.above();
        [[0.0; 2]].into_iter().chain(above).map(|[hits, extra]| (extra / falses, hits / trues)).collect()
    }

    /// The recall and the precision at each edge.
    pub fn precision_recall(&self) -> Vec<(f64, f64)> {
        let (above, [trues, _]) = self.above();
        above.into_iter().map(|[hits, extra]| (hits / trues, hits / (hits + extra))).collect()
    }

    /// The mean score and the share of true pairs, in each tenth of the scores that has any.
    pub fn calibration(&self) -> Vec<(f64, f64)> {
        let mut tenths = [[0.0; 3]; 10];
        for (bin, edge) in self.bins.iter().zip(EDGES.iter().chain([&1.0])) {
            let tenth = &mut tenths[((edge - 1e-9) * 10.0) as usize];
            *tenth = std::array::from_fn(|part| tenth[part] + bin[part]);
        }
        let filled = tenths.into_iter().filter(|[trues, falses, _]| trues + falses > 0.0);
        filled.map(|[trues, falses, sum]| (sum / (trues + falses), trues / (trues + falses))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Target;

    #[test]
    fn the_curves_pass_through_each_score() {
        let truth = vec![vec![0], vec![], vec![0], vec![]];
        let found = Histogram::of(&Predictions::new(Target::Binary, 1, vec![0.75, 0.5, 0.4375, 0.0], truth));
        assert_eq!(found.roc(), [(0.0, 0.0), (0.0, 0.5), (0.5, 0.5), (0.5, 1.0), (1.0, 1.0)]);
        assert_eq!(found.precision_recall(), [(0.5, 1.0), (0.5, 0.5), (1.0, 2.0 / 3.0), (1.0, 0.5)]);
        assert_eq!(found.calibration(), [(0.0, 0.0), (0.46875, 0.5), (0.75, 1.0)]);
    }
}
