//! Metrics of how scores separate positives from negatives.

use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{ANY, BINARY, Formula, MANY_LABELS, Metric, Predictions, Statistics, Target, mean, metric};

/// The counts around one score that a positive has.
#[derive(Clone, Copy, Default)]
struct Level {
    score: f64,
    positives_above: f64,
    positives_at: f64,
    negatives_above: f64,
    negatives_at: f64,
}

impl Level {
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
    levels: Vec<Level>,
    positives: f64,
    negatives: f64,
}

impl Curve {
    pub fn new(pairs: impl Iterator<Item = (f64, bool)> + Clone, missed: usize) -> Self {
        let mut scores: Vec<f64> = pairs.clone().filter(|pair| pair.1).map(|pair| pair.0).collect();
        scores.sort_unstable_by(|a, b| b.total_cmp(a));
        scores.dedup();
        // One more level takes the negatives that lie below every positive.
        let mut levels = vec![Level::default(); scores.len() + 1];
        for (score, positive) in pairs {
            let index = scores.partition_point(|&level| level > score);
            match (positive, scores.get(index) == Some(&score)) {
                (true, _) => levels[index].positives_at += 1.0,
                (false, true) => levels[index].negatives_at += 1.0,
                (false, false) => levels[index].negatives_above += 1.0,
            }
        }
        let (mut positives, mut negatives) = (0.0, 0.0);
        for level in &mut levels {
            level.positives_above = positives;
            level.negatives_above += negatives;
            (positives, negatives) = (level.found(), level.negatives_above + level.negatives_at);
        }
        levels.pop();
        for (level, score) in levels.iter_mut().zip(scores) {
            level.score = score;
        }
        Self { levels, positives: positives + missed as f64, negatives }
    }

    fn mean_over_positives(&self, value: impl Fn(&Level) -> f64) -> Option<f64> {
        let sum = self.levels.iter().fold(0.0, |sum, level| sum + level.positives_at * value(level));
        (self.positives > 0.0).then(|| sum / self.positives)
    }

    pub fn roc_area(&self) -> Option<f64> {
        let outranked =
            |level: &Level| 1.0 - (level.negatives_above + level.negatives_at / 2.0) / self.negatives;
        self.mean_over_positives(outranked).filter(|_| self.negatives > 0.0)
    }

    pub fn average_precision(&self) -> Option<f64> {
        self.mean_over_positives(Level::precision)
    }

    pub fn trapezoid_area(&self) -> Option<f64> {
        self.mean_over_positives(|level| level.precision().midpoint(level.precision_above()))
    }

    /// The lowest score that is predicted when F1 is at its best. No threshold lets a score of zero through.
    pub fn lowest_score_at_best_f1(&self) -> Option<f64> {
        let f1 = |level: &Level| {
            let predicted = level.found() + level.negatives_above + level.negatives_at;
            2.0 * level.found() / (predicted + self.positives)
        };
        let reachable = self.levels.iter().filter(|level| level.score > 0.0);
        reachable.max_by(|a, b| f1(a).total_cmp(&f1(b))).map(|level| level.score)
    }

    pub fn recall_at_80(&self) -> Option<f64> {
        let precise = self.levels.iter().rfind(|level| level.precision() > 0.799_999);
        (self.positives > 0.0).then(|| precise.map_or(0.0, Level::found) / self.positives)
    }
}

/// Each score of a binary task, with its outcome.
pub fn outcomes(predictions: &Predictions, formula: Formula) -> Option<Statistics> {
    Some(Statistics::new(formula, predictions.pairs().map(|(score, positive)| [score, positive.into()])))
}

metric! {
    /// The area under the ROC curve, over all pairs of an example and a label. A tie earns half.
    MicroAuc = "micro_auc", MANY_LABELS, AllScores,
    measure = |predictions| Curve::new(predictions.pairs(), predictions.unseen()).roc_area()
}

metric! {
    /// The mean area under the ROC curve of the labels that have a positive and a negative example.
    /// A label that the model does not know scores 0.5.
    MacroAuc = "macro_auc", MANY_LABELS, AllScores,
    measure = |predictions| mean((0..predictions.all_labels()).filter_map(|label| {
        let column = predictions.rows().map(|(scores, truth)| {
            (scores.get(label).copied().unwrap_or(0.0), truth.binary_search(&label).is_ok())
        });
        Curve::new(column.collect::<Vec<_>>().into_iter(), 0).roc_area()
    }))
}

metric! {
    /// The area under the ROC curve. A tie earns half.
    Auroc = "auroc", BINARY, AllScores, statistics = |predictions| outcomes(predictions, Formula::Auroc)
}

metric! {
    /// Average precision: the area under the precision-recall curve, taken in steps.
    Auprc = "auprc", BINARY, AllScores, statistics = |predictions| outcomes(predictions, Formula::Auprc)
}

metric! {
    /// The area under the precision-recall curve by the trapezoid rule, as ClinicalBERT reports it.
    AuprcTrapezoid = "auprc_trapezoid", BINARY, AllScores,
    statistics = |predictions| outcomes(predictions, Formula::AuprcTrapezoid)
}

metric! {
    /// The highest recall at a precision of at least 80%, or 0 if no threshold reaches that.
    Rp80 = "rp80", BINARY, AllScores, statistics = |predictions| outcomes(predictions, Formula::Rp80)
}

/// The mean negative log-likelihood of the truth; with several labels an example, the mean over
/// labels too. Each likelihood counts as at least 2^-52, so a true label that the model does not know adds 36.04 to
/// the sum. Lower is better.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct LogLoss {}

/// The `log_loss` of `predictions`, if their scores are probabilities.
pub fn log_loss(predictions: &Predictions) -> Option<f64> {
    LogLoss {}.measure(predictions)
}

impl Component for LogLoss {
    const NAME: &'static str = "log_loss";
}

impl Metric for LogLoss {
    fn name(&self) -> String {
        Self::NAME.into()
    }

    fn targets(&self) -> &'static [Target] {
        ANY
    }

    fn higher_is_better(&self) -> bool {
        false
    }

    fn statistics(&self, predictions: &Predictions) -> Option<Statistics> {
        let exclusive = predictions.target == Target::Multiclass;
        let rows = predictions.rows().map(|(scores, truth)| {
            let falses = (0..scores.len()).filter(|label| !exclusive && truth.binary_search(label).is_err());
            let trues = truth.iter().map(|&label| scores.get(label).copied().unwrap_or(0.0));
            trues.chain(falses.map(|label| 1.0 - scores[label])).fold([0.0; 2], |[sum, count], likelihood| {
                [sum - likelihood.clamp(f64::EPSILON, 1.0 - f64::EPSILON).ln(), count + 1.0]
            })
        });
        predictions.are_probabilities().then(|| Statistics::new(Formula::Mean, rows))
    }
}
