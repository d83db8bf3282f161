//! The ROC and precision-recall curves.

use super::Levels;

/// The counts around one score that a positive has.
#[derive(Clone, Copy, Default)]
struct ThresholdCounts {
    score: f64,
    positives_above: f64,
    positives_at: f64,
    negatives_above: f64,
    negatives_at: f64,
}

impl ThresholdCounts {
    fn precision_above(&self) -> f64 {
        let above = self.positives_above + self.negatives_above;
        if above == 0.0 { 1.0 } else { self.positives_above / above }
    }

    fn found(&self) -> f64 {
        self.positives_above + self.positives_at
    }

    fn precision(&self) -> f64 {
        self.found() / (self.found() + self.negatives_above + self.negatives_at)
    }
}

/// Only the positives are sorted, since with thousands of labels they are few.
pub struct Curve {
    scores: Levels,
    levels: Vec<ThresholdCounts>,
    positives: f64,
    negatives: f64,
}

impl Curve {
    pub fn new(pairs: impl Iterator<Item = (f64, bool)> + Clone, missed: usize) -> Self {
        let positives: Vec<f64> = pairs.clone().filter(|pair| pair.1).map(|pair| pair.0).collect();
        let scores = Levels::new(positives.clone());
        let mut counts = vec![0; scores.cells()];
        pairs.for_each(|(score, _)| counts[scores.cell(score)] += 1);
        Self::from_counts(scores, &positives, &counts, missed)
    }

    /// `scores` are the levels of the `positives`, and `counts` says how many pairs of either class each of its cells has.
    pub fn from_counts(scores: Levels, positives: &[f64], counts: &[u64], missed: usize) -> Self {
        let mut levels = vec![ThresholdCounts::default(); scores.scores().len()];
        positives.iter().for_each(|&score| levels[scores.above(score)].positives_at += 1.0);
        let (mut positives, mut negatives) = (0.0, 0.0);
        for ((level, &score), &[above, at]) in
            levels.iter_mut().zip(scores.scores()).zip(counts.as_chunks().0)
        {
            (level.score, level.positives_above) = (score, positives);
            (level.negatives_above, level.negatives_at) =
                (negatives + above as f64, at as f64 - level.positives_at);
            (positives, negatives) = (level.found(), level.negatives_above + level.negatives_at);
        }
        let below_all = counts[counts.len() - 1] as f64;
        Self { scores, levels, positives: positives + missed as f64, negatives: negatives + below_all }
    }

    fn mean_over_positives(&self, value: impl Fn(&ThresholdCounts) -> f64) -> Option<f64> {
        let sum = self.levels.iter().fold(0.0, |sum, level| sum + level.positives_at * value(level));
        (self.positives > 0.0).then(|| sum / self.positives)
    }

    pub fn roc_area(&self) -> Option<f64> {
        let outranked = |level: &ThresholdCounts| {
            1.0 - (level.negatives_above + level.negatives_at / 2.0) / self.negatives
        };
        self.mean_over_positives(outranked).filter(|_| self.negatives > 0.0)
    }

    /// The numbers of positives and of negatives.
    pub fn sizes(&self) -> [f64; 2] {
        [self.positives, self.negatives]
    }

    /// The share of the other class that a pair is rightly ordered against, with ties as half: its placement value.
    #[inline]
    pub fn placement(&self, (score, positive): (f64, bool)) -> f64 {
        let index = self.scores.above(score);
        match self.levels.get(index) {
            Some(level) if positive => {
                1.0 - (level.negatives_above + level.negatives_at / 2.0) / self.negatives
            }
            Some(level) if level.score == score => {
                (level.positives_above + level.positives_at / 2.0) / self.positives
            }
            _ => index.checked_sub(1).map_or(0.0, |above| self.levels[above].found()) / self.positives,
        }
    }

    /// From the highest down, each score that a positive has, with the positives and the negatives that reach it.
    pub fn levels(&self) -> impl Iterator<Item = (f64, [f64; 2])> {
        self.levels
            .iter()
            .map(|level| (level.score, [level.found(), level.negatives_above + level.negatives_at]))
    }

    pub fn average_precision(&self) -> Option<f64> {
        self.mean_over_positives(ThresholdCounts::precision)
    }

    pub fn trapezoid_area(&self) -> Option<f64> {
        self.mean_over_positives(|level| level.precision().midpoint(level.precision_above()))
    }

    /// The lowest score that is predicted when F1 is at its best. No threshold lets a score of zero through.
    pub fn lowest_score_at_best_f1(&self) -> Option<f64> {
        let f1 = |level: &ThresholdCounts| {
            let predicted = level.found() + level.negatives_above + level.negatives_at;
            2.0 * level.found() / (predicted + self.positives)
        };
        let reachable = self.levels.iter().filter(|level| level.score > 0.0);
        reachable.max_by(|a, b| f1(a).total_cmp(&f1(b))).map(|level| level.score)
    }

    pub fn recall_at_80(&self) -> Option<f64> {
        let precise = self.levels.iter().rfind(|level| level.precision() > 0.799_999);
        (self.positives > 0.0).then(|| precise.map_or(0.0, ThresholdCounts::found) / self.positives)
    }
}
