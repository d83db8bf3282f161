//! The arithmetic of metrics, on plain numbers. [`Statistics`](crate::Statistics) applies it to each resample.

mod bleu;
mod calibration;
mod chrf;
mod correlation;
mod counts;
mod curve;
mod levels;
mod logistic;

pub(crate) use bleu::corpus_bleu;
pub(crate) use calibration::{CalibrationTerm, calibration_bin, calibration_error};
pub(crate) use chrf::chrf;
pub(crate) use correlation::r_squared;
pub use correlation::{pearson, spearman};
pub(crate) use counts::{ConfusionCounts, matthews_correlation};
pub(crate) use curve::Curve;
pub(crate) use levels::Levels;
pub use logistic::{Coefficients, LogisticPoint, logit, sigmoid};

pub(crate) fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}
