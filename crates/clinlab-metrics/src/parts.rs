//! The predictions for some labels, for groups of labels, and for each label alone.

use clinlab_spec::Component;

use crate::{
    Predictions, ScoreMatrix, Target,
    curve::{Auprc, Auroc},
    decisions::{F1, Precision, Recall},
    formulas::Curve,
};

impl Predictions {
    /// The predictions for groups of labels. `group` numbers each label's, or leaves the label out, and is also
    /// asked about the true labels that the model does not know.
    ///
    /// A group scores as its best label does, and is true or predicted if any of its labels is. There is nothing to
    /// give if no label that the model knows is left.
    pub fn grouped(&self, group: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        // Groups with no known label are unknown themselves, so they are numbered last.
        let (mut columns, mut known) = (std::collections::BTreeMap::new(), 0);
        let column_of: Vec<_> = (0..self.all_labels())
            .map(|label| {
                let next = columns.len();
                let column = group(label).map(|group| *columns.entry(group).or_insert(next));
                known = if label < self.labels { columns.len() } else { known };
                column
            })
            .collect();
        if known == 0 {
            return None;
        }
        let (source, columns) = (self.scores.clone(), column_of.clone());
        let scores = ScoreMatrix::derived(self.truth.len(), known, move |example, best| {
            best.fill(f64::NEG_INFINITY);
            for (score, column) in source.row(example).into_iter().zip(&columns) {
                column.inspect(|&column| best[column] = best[column].max(score));
            }
        });
        let mapped = |labels: &[usize]| {
            let mut columns: Vec<_> = labels.iter().filter_map(|&label| column_of[label]).collect();
            columns.sort_unstable();
            columns.dedup();
            columns
        };
        let all_mapped = |all: &Vec<Vec<usize>>| all.iter().map(|labels| mapped(labels)).collect();
        Some(Self {
            target: self.target,
            labels: known,
            scores,
            truth: all_mapped(&self.truth),
            decisions: self.decisions.iter().map(mapped).collect(),
            places: self.places.clone(),
            evidence: self.evidence.as_ref().map(all_mapped),
        })
    }

    /// Without the labels that are true of no example, and the examples that have no true label.
    pub fn of_present_labels(&self) -> Option<Self> {
        let mut is_present = vec![false; self.all_labels()];
        for &label in self.truth.iter().flatten() {
            is_present[label] = true;
        }
        Some(self.grouped(|label| is_present[label].then_some(label))?.without_the_unlabelled())
    }

    /// Without the true labels that the model does not know, and the examples whose one class is such.
    #[must_use]
    pub fn without_unseen(&self) -> Self {
        let mut known = self.clone();
        for truth in known.truth.iter_mut() {
            truth.retain(|&label| label < self.labels);
        }
        if self.target == Target::Multiclass { known.without_the_unlabelled() } else { known }
    }

    fn without_the_unlabelled(self) -> Self {
        self.keeping(|index| !self.truth[index].is_empty())
    }

    /// The predictions for the examples whose places in their set are among the rising `places`.
    #[must_use]
    #[doc(hidden)]
    pub fn at_places(&self, places: &[u32]) -> Self {
        self.keeping(|index| places.binary_search(&(self.places[index] as u32)).is_ok())
    }

    fn keeping(&self, is_kept: impl Fn(usize) -> bool) -> Self {
        let kept: Vec<usize> = (0..self.truth.len()).filter(|&index| is_kept(index)).collect();
        let pick = |all: &Vec<Vec<usize>>| kept.iter().map(|&index| all[index].clone()).collect();
        let (source, rows) = (self.scores.clone(), kept.clone());
        let copy = move |row: usize, scores: &mut [f64]| scores.copy_from_slice(&source.row(rows[row]));
        Self {
            target: self.target,
            labels: self.labels,
            scores: ScoreMatrix::derived(kept.len(), self.labels, copy),
            truth: pick(&self.truth),
            decisions: self.decisions.select(kept.iter().copied()),
            places: kept.iter().map(|&index| self.places[index]).collect(),
            evidence: self.evidence.as_ref().filter(|_| !kept.is_empty()).map(pick),
        }
    }

    /// How each label fares, known or not.
    #[doc(hidden)]
    pub fn label_scores(&self) -> Vec<LabelScores> {
        let scores = |([hits, misses, false_alarms], curve): ([usize; 3], Curve)| {
            let (positives, predicted) = (hits + misses, hits + false_alarms);
            let share = |among: f64| Some(if among > 0.0 { hits as f64 / among } else { 0.0 });
            let metrics = [
                (Precision::NAME, share(predicted as f64)),
                (Recall::NAME, share(positives as f64)),
                (F1::NAME, share((predicted as f64).midpoint(positives as f64))),
                (Auroc::NAME, curve.roc_area()),
                (Auprc::NAME, curve.average_precision()),
            ];
            LabelScores {
                positives,
                predicted,
                metrics: metrics.map(|(name, value)| (name.into(), value)).into(),
            }
        };
        self.confusion_by_label().into_iter().zip(self.label_curves()).map(scores).collect()
    }
}

/// One row of the table of labels.
#[non_exhaustive]
pub struct LabelScores {
    /// The number of examples that have it.
    pub positives: usize,
    /// The number that the label is predicted for.
    pub predicted: usize,
    /// The binary metrics, by name.
    pub metrics: Vec<(String, Option<f64>)>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Metric, decisions::*, ranking::*};

    fn example(truth: Vec<Vec<usize>>) -> Predictions {
        let scores = vec![0.9, 0.6, 0.4, 0.1, 0.3, 0.8, 0.2, 0.7, 0.55, 0.65, 0.45, 0.05];
        Predictions::new(Target::Multilabel, 4, scores, truth).decided(0.5)
    }

    #[test]
    fn leaving_out_absent_labels_gives_edins_figures() {
        let present = example(vec![vec![0, 2], vec![0, 1], vec![1]]).of_present_labels().unwrap();
        let metrics: [(&dyn Metric, f64); 4] = [
            (&MicroF1 {}, 0.6),
            (&MacroF1Caml {}, 7.0 / 16.0),
            (&RPrecision {}, 5.0 / 6.0),
            (&MeanAveragePrecision {}, 17.0 / 18.0),
        ];
        for (metric, expected) in metrics {
            assert!((metric.measure(&present).unwrap() - expected).abs() < 1e-12, "{}", metric.name());
        }
    }

    #[test]
    fn an_unknown_label_counts_for_its_group_which_may_be_unknown_too() {
        let groups = [Some(7), Some(7), None, Some(3), Some(3), Some(1)];
        let found = example(vec![vec![0, 1, 2], vec![4], vec![5]]).grouped(|label| groups[label]).unwrap();
        assert_eq!(found.scores[..], [0.9, 0.1, 0.8, 0.7, 0.65, 0.05]);
        assert_eq!(
            (found.truth, Vec::from_iter(found.decisions.iter().map(<[usize]>::to_vec))),
            (vec![vec![0], vec![1], vec![2]], vec![vec![0], vec![0, 1], vec![0]])
        );
    }
}
