//! What each example adds to a metric, from which its value on any resample follows.

use serde::{Deserialize, Serialize};

use crate::{calibration::calibration_error, curve::Curve, decisions::Counts, text::corpus_bleu};

/// What an example's numbers mean, and how those of many become one value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Formula {
    /// A numerator and a denominator, each summed. 0/0 is undefined.
    Mean,
    /// Likewise, but 0/0 is 0.
    Share,
    /// Of so many labels, three times each one's number: plus 0 for a hit, 1 for a miss and 2 for a false alarm.
    MacroF1(usize),
    /// Likewise.
    MacroF1Caml(usize),
    /// A score, and the outcome as 1 or 0.
    Auroc,
    /// Likewise.
    Auprc,
    /// Likewise.
    AuprcTrapezoid,
    /// Likewise.
    Rp80,
    /// Likewise, in so many bins.
    Ece(usize),
    /// The reference's length, and then the matched and the written n-grams of each of so many orders.
    Bleu(usize),
}

/// A few numbers for each example. One that does not count has none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statistics {
    formula: Formula,
    /// How many of `values` are each example's.
    lengths: Vec<u32>,
    values: Vec<f64>,
}

impl Statistics {
    /// `rows` has an item for each example.
    #[doc(hidden)]
    pub fn new(formula: Formula, rows: impl IntoIterator<Item = impl IntoIterator<Item = f64>>) -> Self {
        let mut values = Vec::new();
        let add = |row| {
            let before = values.len();
            values.extend(row);
            (values.len() - before) as u32
        };
        Self { formula, lengths: rows.into_iter().map(add).collect(), values }
    }

    /// For the mean of the `values` that there are, one at most for each example.
    pub fn mean(values: impl IntoIterator<Item = Option<f64>>) -> Self {
        Self::new(Formula::Mean, values.into_iter().map(|value| value.into_iter().flat_map(|it| [it, 1.0])))
    }

    /// The same for so many `examples`, among which its own have these rising `places`.
    #[must_use]
    #[doc(hidden)]
    pub fn among(self, examples: usize, places: &[usize]) -> Self {
        let mut lengths = vec![0; examples];
        places.iter().zip(self.lengths).for_each(|(&place, length)| lengths[place] = length);
        Self { lengths, ..self }
    }

    /// Whether it is of so many `examples`, and safe to resample, as a stored one may not be.
    #[doc(hidden)]
    pub fn is_sound(&self, examples: usize) -> bool {
        let fits = |row: &[f64]| match self.formula {
            Formula::MacroF1(labels) | Formula::MacroF1Caml(labels) => {
                row.iter().all(|cell| (0.0..3.0 * labels as f64).contains(cell)) && row.len() <= 3 * labels
            }
            Formula::Bleu(_) => true,
            _ => row.is_empty() || row.len() == 2,
        };
        let is_modest = match self.formula {
            Formula::MacroF1(labels) | Formula::MacroF1Caml(labels) => labels <= 1 << 22,
            Formula::Ece(bins) => (1..=10_000).contains(&bins),
            Formula::Bleu(order) => (1..=4).contains(&order),
            _ => true,
        };
        is_modest
            && self.lengths.len() == examples
            && self.rows().count() == examples
            && self.rows().all(fits)
    }

    fn rows(&self) -> impl Iterator<Item = &[f64]> + Clone {
        self.lengths.iter().scan(&self.values[..], |rest, &length| rest.split_off(..length as usize))
    }

    /// The metric's value, unless that is undefined.
    pub fn value(&self) -> Option<f64> {
        self.resampled(&vec![1; self.lengths.len()])
    }

    /// Its value if each example stood as many times as `counts` says.
    #[doc(hidden)]
    pub fn resampled(&self, counts: &[u32]) -> Option<f64> {
        let rows =
            self.rows().zip(counts.iter().copied()).filter(|(row, count)| *count > 0 && !row.is_empty());
        let pairs = || {
            let repeated =
                |(row, count): (&[f64], u32)| std::iter::repeat_n((row[0], row[1] == 1.0), count as usize);
            rows.clone().flat_map(repeated)
        };
        match self.formula {
            Formula::Mean | Formula::Share => {
                let add = |[above, below]: [f64; 2], (row, count): (&[f64], u32)| {
                    [above + row[0] * f64::from(count), below + row[1] * f64::from(count)]
                };
                let [above, below] = rows.fold([0.0; 2], add);
                (below > 0.0).then(|| above / below).or((self.formula == Formula::Share).then_some(0.0))
            }
            Formula::MacroF1(labels) => Counts::of_labels(labels, rows).macro_f1(),
            Formula::MacroF1Caml(labels) => Counts::of_labels(labels, rows).macro_f1_caml(),
            Formula::Auroc => Curve::new(pairs(), 0).roc_area(),
            Formula::Auprc => Curve::new(pairs(), 0).average_precision(),
            Formula::AuprcTrapezoid => Curve::new(pairs(), 0).trapezoid_area(),
            Formula::Rp80 => Curve::new(pairs(), 0).recall_at_80(),
            Formula::Ece(bins) => calibration_error(bins, pairs()),
            Formula::Bleu(order) => corpus_bleu(order, rows),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Metric, Predictions, Target, calibration::*, curve::*, decisions::*, ranking::*};

    #[test]
    fn a_resample_scores_as_the_examples_repeated_would() {
        let (counts, truth) = ([2, 0, 1, 3, 1], [&[0, 2][..], &[1], &[], &[0, 3], &[1, 2]]);
        let many: [&dyn Metric; 7] = [
            &MicroF1 {},
            &MacroF1 {},
            &MacroF1Caml {},
            &ExactMatch {},
            &RPrecision {},
            &MeanAveragePrecision {},
            &LogLoss {},
        ];
        let binary: [&dyn Metric; 6] =
            [&Auroc {}, &Auprc {}, &AuprcTrapezoid {}, &Rp80 {}, &Brier {}, &F1 {}];
        for (target, labels, metrics) in [(Target::Multilabel, 3, &many[..]), (Target::Binary, 1, &binary)] {
            let of = |examples: Vec<usize>| {
                let scores = examples
                    .iter()
                    .flat_map(|at| (0..labels).map(move |label| ((5 * at + 3 * label + 6) % 7) as f64 / 7.0));
                let own = |&at: &usize| {
                    truth[at].iter().copied().filter(|&label| labels > 1 || label == 0).collect()
                };
                Predictions::new(target, labels, scores.collect(), examples.iter().map(own).collect())
                    .decided(0.4)
            };
            let repeated = of((0..5).flat_map(|at| vec![at; counts[at] as usize]).collect());
            for metric in metrics {
                let found = metric.statistics(&of((0..5).collect())).unwrap().resampled(&counts).unwrap();
                assert!((found - metric.measure(&repeated).unwrap()).abs() < 1e-12, "{}", metric.name());
            }
        }
    }
}
