//! Maps from a classifier's scores to calibrated probabilities.

use clinlab_metrics::{Coefficients, LogisticPoint, logit, sigmoid};
use serde::{Deserialize, Serialize};

use crate::probabilities::softmax;

/// A score, its outcome, and how much the pair counts.
pub type WeightedScore = (f64, bool, f64);

/// A fitted map.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CalibrationMap {
    /// The sigmoid of a straight line in the score's logit.
    Logistic { intercept: f64, slope: f64 },
    /// Straight lines between these scores and their probabilities, both of which rise.
    Isotonic(Vec<[f64; 2]>),
    /// The softmax of the classes' log-probabilities over the temperature, plus each one's offset.
    Softmax { temperature: f64, offsets: Vec<f64> },
}

fn scale_classes(row: &mut [f64], temperature: f64, offsets: &[f64]) {
    for (score, offset) in row.iter_mut().zip(offsets) {
        *score = score.max(f64::MIN_POSITIVE).ln() / temperature + offset;
    }
    softmax(row);
}

impl CalibrationMap {
    /// Fits the `coefficients` by maximum likelihood, with `offset` added to the intercept.
    pub fn logistic(
        coefficients: Coefficients,
        offset: f64,
        pairs: impl Iterator<Item = WeightedScore> + Clone,
    ) -> Option<Self> {
        let fit = |coefficients: Coefficients, targets: [f64; 2]| {
            let point = |(score, outcome, weight): WeightedScore| LogisticPoint {
                x: logit(score),
                offset,
                outcome: targets[usize::from(outcome)],
                weight,
            };
            coefficients.fit(pairs.clone().map(point))
        };
        // Scores that separate the outcomes have no best slope, so Platt's smoothed targets stand in for 0 and 1.
        let smoothed = || {
            let count = |class: bool| pairs.clone().filter(|pair| pair.1 == class).count() as f64;
            fit(coefficients, [1.0 / (count(false) + 2.0), 1.0 - 1.0 / (count(true) + 2.0)])
        };
        let [intercept, slope] = fit(coefficients, [0.0, 1.0]).or_else(smoothed)?;
        Some(Self::Logistic { intercept: intercept + offset, slope })
    }

    /// Adds one number to every logit, so that the mean probability is the prevalence.
    pub fn intercept_only(pairs: impl Iterator<Item = WeightedScore> + Clone) -> Option<Self> {
        let points = pairs.map(|(score, outcome, weight)| LogisticPoint {
            x: 0.0,
            offset: logit(score),
            outcome: outcome.into(),
            weight,
        });
        let [intercept, _] = Coefficients::Intercept.fit(points)?;
        Some(Self::Logistic { intercept, slope: 1.0 })
    }

    /// Whether higher scores get higher probabilities. If not, the map reverses or erases the model's ranking.
    pub fn is_increasing(&self) -> bool {
        match self {
            Self::Logistic { slope, .. } => *slope > 0.0,
            Self::Isotonic(knots) => knots.windows(2).any(|pair| pair[0][1] < pair[1][1]),
            Self::Softmax { .. } => true,
        }
    }

    /// Pools adjacent violators, in memory that grows with the positives alone.
    pub fn isotonic(pairs: impl Iterator<Item = WeightedScore> + Clone) -> Self {
        #[derive(Clone, Copy)]
        struct Block {
            /// The lowest and the highest.
            scores: [f64; 2],
            positives: f64,
            weight: f64,
        }
        let mut levels: Vec<f64> = pairs.clone().filter(|pair| pair.1).map(|pair| pair.0).collect();
        levels.sort_unstable_by(f64::total_cmp);
        levels.dedup();
        // A block for each score that a positive has, and one between each two for the negatives, which would be pooled anyway.
        let mut binned = vec![None::<Block>; 2 * levels.len() + 1];
        for (score, outcome, weight) in pairs {
            let below = levels.partition_point(|&level| level < score);
            let bin = 2 * below + usize::from(levels.get(below) == Some(&score));
            let block = binned[bin].get_or_insert(Block { scores: [score; 2], positives: 0.0, weight: 0.0 });
            block.scores = [block.scores[0].min(score), block.scores[1].max(score)];
            block.positives += f64::from(outcome) * weight;
            block.weight += weight;
        }
        let mut blocks = Vec::<Block>::new();
        for mut block in binned.into_iter().flatten() {
            while let Some(last) =
                blocks.pop_if(|last| last.positives / last.weight >= block.positives / block.weight)
            {
                block = Block {
                    scores: [last.scores[0], block.scores[1]],
                    positives: last.positives + block.positives,
                    weight: last.weight + block.weight,
                };
            }
            blocks.push(block);
        }
        let mut knots: Vec<_> = blocks
            .iter()
            .flat_map(|block| block.scores.map(|score| [score, block.positives / block.weight]))
            .collect();
        knots.dedup();
        Self::Isotonic(knots)
    }

    /// The temperature, from 0.01 to 100, with the lowest log loss. Each of `rows` has its true class and its weight.
    pub fn softmax(offsets: Vec<f64>, rows: &[(&[f64], usize, f64)]) -> Self {
        // The loss is convex in one over the temperature, so bisection finds where its slope is zero.
        let slope = |temperature: f64| -> f64 {
            let of_row = |&(scores, class, weight): &(&[f64], usize, f64)| {
                let (mut scaled, log) = (scores.to_vec(), |score: f64| score.max(f64::MIN_POSITIVE).ln());
                scale_classes(&mut scaled, temperature, &offsets);
                weight
                    * (scaled.iter().zip(scores).map(|(share, &score)| share * log(score)).sum::<f64>()
                        - log(scores[class]))
            };
            rows.iter().map(of_row).sum()
        };
        let (mut low, mut high) = (0.01f64, 100.0);
        for _ in 0..40 {
            let middle = (low * high).sqrt();
            *(if slope(middle) > 0.0 { &mut low } else { &mut high }) = middle;
        }
        Self::Softmax { temperature: (low * high).sqrt(), offsets }
    }

    /// Calibrates the scores of one note.
    pub fn apply(&self, row: &mut [f64]) {
        match self {
            Self::Logistic { intercept, slope } => {
                row.iter_mut().for_each(|score| *score = sigmoid(intercept + slope * logit(*score)))
            }
            Self::Softmax { temperature, offsets } => scale_classes(row, *temperature, offsets),
            Self::Isotonic(knots) => {
                for score in row {
                    let next = knots.partition_point(|knot| knot[0] <= *score);
                    *score = match (knots[..next].last(), knots.get(next)) {
                        (Some([x0, y0]), Some([x1, y1])) => y0 + (y1 - y0) * (*score - x0) / (x1 - x0),
                        (Some([_, y]), None) | (None, Some([_, y])) => *y,
                        (None, None) => *score,
                    };
                }
            }
        }
    }
}
