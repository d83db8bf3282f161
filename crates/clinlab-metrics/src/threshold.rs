//! Choosing the score above which a label is predicted.

use crate::{Predictions, formulas::Curve};

/// Edin et al. 2023 try the thresholds `i / 99`.
const STEPS: usize = 99;

fn threshold(step: usize) -> f64 {
    step as f64 / STEPS as f64
}

/// True and false positives, then true and false negatives, at 100 even thresholds from 0 to 1.
pub fn confusion_by_threshold(predictions: &Predictions) -> Vec<[u64; 4]> {
    let grid: Vec<f64> = (0..=STEPS).map(threshold).collect();
    // How many negatives and positives lie above exactly this many thresholds.
    let thresholds_below = |score: f64| {
        // The scaled score lies between two thresholds, or is rounded onto one of them.
        let lower = ((score * STEPS as f64) as usize).min(STEPS - 1);
        lower + usize::from(score > grid[lower]) + usize::from(score > grid[lower + 1])
    };
    let bins = predictions.bin_pairs(grid.len() + 1, thresholds_below);
    let mut above: Vec<_> =
        bins.into_iter().map(|[trues, falses, _]| [falses as u64, trues as u64]).collect();
    above[0][1] += predictions.unseen() as u64;
    let total = |counts: &[[u64; 2]], class: usize| counts.iter().map(|count| count[class]).sum();
    (1..above.len())
        .map(|cut| {
            let (rejected, accepted) = above.split_at(cut);
            [total(accepted, 1), total(accepted, 0), total(rejected, 0), total(rejected, 1)]
        })
        .collect()
}

/// The lowest of those thresholds that gives the highest micro-F1.
pub fn tune_threshold_on_grid(predictions: &Predictions) -> f64 {
    let f1 =
        |[hits, extra, _, missed]: [u64; 4]| (2 * hits) as f64 / (2 * hits + extra + missed).max(1) as f64;
    let scores: Vec<f64> = confusion_by_threshold(predictions).into_iter().map(f1).collect();
    threshold((0..scores.len()).fold(0, |best, step| if scores[step] > scores[best] { step } else { best }))
}

/// The threshold with the highest micro-F1, halfway between the lowest predicted score and the next one down. Of
/// equally good thresholds the lowest is taken. There is none unless a true label has a score above zero.
pub fn tune_threshold(predictions: &Predictions) -> Option<f64> {
    tune_threshold_on_curve(predictions, &predictions.curve())
}

pub(crate) fn tune_threshold_on_curve(predictions: &Predictions, curve: &Curve) -> Option<f64> {
    let lowest_predicted = curve.lowest_score_at_best_f1()?;
    let highest_rejected = |_, block: &[f64]| {
        block.iter().fold(
            0.0,
            |highest, &score| if score < lowest_predicted && score > highest { score } else { highest },
        )
    };
    let highest_rejected = predictions.scores.map_blocks(highest_rejected).into_iter().fold(0.0, f64::max);
    // The midpoint of two adjacent floats may round up, and a score must be strictly above the threshold.
    Some(highest_rejected.midpoint(lowest_predicted).min(lowest_predicted.next_down()))
}
