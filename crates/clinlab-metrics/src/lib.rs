//! Classification, ranking and text metrics over plain slices.
//!
//! A value is a fraction, or `None` where the data leaves it undefined. A true label that the model
//! does not know is a miss: it is never predicted, and it ranks below every other.

mod auc;
mod calibration;
mod clinical;
mod curve;
mod curves;
mod decisions;
mod evidence;
mod formulas;
mod histogram;
mod parts;
mod predictions;
mod ranking;
mod resampler;
mod risk_curves;
mod score_matrix;
mod statistics;
mod text;
mod threshold;
mod threshold_rule;

pub use calibration::ideal_value;
use clinlab_spec::{Catalog, Kind, register};
pub use curve::log_loss;
pub use evidence::is_evidence_for;
pub use formulas::{Coefficients, LogisticPoint, logit, pearson, sigmoid, spearman};
pub use histogram::Histogram;
pub use parts::LabelScores;
pub use predictions::{Predictions, Target};
pub use resampler::{Lanes, RESAMPLES_AT_ONCE, Resampler};
pub use risk_curves::RiskCurves;
pub use score_matrix::{ScoreMatrix, ScoreWriter};
pub use statistics::{Formula, Statistics};
pub use text::{Generated, Unsupported, numbers, unsupported};
pub use threshold::{confusion_by_threshold, tune_threshold, tune_threshold_on_grid};
pub use threshold_rule::{OperatingPoints, ThresholdRule, ThresholdTarget, Tuning};

/// What a metric must be told about each example, beyond its true labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Need {
    /// Which labels were predicted.
    Decisions,
    /// This many of the highest scores.
    TopScores(usize),
    /// As many of the highest scores as it has true labels.
    ScoreForEachTruth,
    /// The order of the labels that are scored. One that is not is never retrieved.
    Ranking,
    /// The score of every label.
    AllScores,
}

/// One number that sums up a set of predictions. It gives its statistics, or if it has none, only its value.
pub trait Metric: Send + Sync {
    /// The key of the metric's value in results, such as `p@5`.
    fn name(&self) -> String;

    /// The kinds of target that it is defined for.
    fn targets(&self) -> &'static [Target];

    /// What the metric reads.
    fn need(&self) -> Need {
        Need::AllScores
    }

    /// Whether a larger value is a better one.
    fn higher_is_better(&self) -> bool {
        true
    }

    /// Whether the metric's value depends on how many false labels are scored, as an area under the ROC curve does.
    #[doc(hidden)]
    fn counts_true_negatives(&self) -> bool {
        self.need() == Need::AllScores
    }

    /// Whether the metric reads [`Predictions::evidence`].
    #[doc(hidden)]
    fn reads_evidence(&self) -> bool {
        false
    }

    /// What each example adds to it. Without these, a report gives it no interval.
    fn statistics(&self, _: &Predictions) -> Option<Statistics> {
        None
    }

    /// The metric's value, unless that is undefined, as an area under a curve is without a positive.
    fn measure(&self, predictions: &Predictions) -> Option<f64> {
        self.statistics(predictions)?.value()
    }

    /// What each text adds to it, if its target is [`Target::Generation`].
    #[doc(hidden)]
    fn text_statistics(&self, _: &[Generated]) -> Option<Statistics> {
        None
    }

    /// The metric's value for texts.
    #[doc(hidden)]
    fn measure_texts(&self, texts: &[Generated]) -> Option<f64> {
        self.text_statistics(texts)?.value()
    }

    /// How the metric reads these texts, if two of its values compare only when that is the same.
    #[doc(hidden)]
    fn signature(&self, _: &[Generated]) -> Option<String> {
        None
    }
}

impl Kind for dyn Metric {
    const NAME: &'static str = "metric";
}

/// Registers the built-in metrics.
pub fn register(catalog: &mut Catalog) {
    use auc::*;
    use calibration::*;
    use clinical::*;
    use curve::*;
    use decisions::*;
    use ranking::*;

    register!(catalog, dyn Metric:
        MicroF1, MacroF1, MacroF1Caml, MicroAuc, MacroAuc, PrecisionAt, RecallAt, RPrecision, MeanAveragePrecision, MeanAveragePrecisionAt,
        ExactMatch, Accuracy, F1, Precision, Recall, Auroc, Auprc, AuprcTrapezoid, Rp80, LogLoss, Brier, Ece);
    register!(catalog, dyn Metric: CalibrationSlope, CalibrationIntercept, Sensitivity, Specificity, Ppv, Npv, Mcc, NetBenefit);
    evidence::register(catalog);
    text::register(catalog);
}

const BINARY: &[Target] = &[Target::Binary];
const MANY_LABELS: &[Target] = &[Target::Multiclass, Target::Multilabel];
const ANY: &[Target] = &[Target::Binary, Target::Multiclass, Target::Multilabel];

/// Declares a metric that has no options, by its `statistics`.
macro_rules! metric {
    ($(#[$doc:meta])* $type:ident = $name:literal, $targets:expr, $need:ident, statistics = $statistics:expr $(, measure = $measure:expr)? $(, higher_is_better = $higher:literal)?) => {
        $(#[$doc])*
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        pub(crate) struct $type {}

        impl clinlab_spec::Component for $type {
            const NAME: &'static str = $name;
        }

        impl $crate::Metric for $type {
            fn name(&self) -> String {
                $name.into()
            }

            fn targets(&self) -> &'static [$crate::Target] {
                $targets
            }

            fn need(&self) -> $crate::Need {
                $crate::Need::$need
            }

            $(fn higher_is_better(&self) -> bool {
                $higher
            })?

            fn statistics(&self, predictions: &$crate::Predictions) -> Option<$crate::Statistics> {
                let statistics: fn(&$crate::Predictions) -> Option<$crate::Statistics> = $statistics;
                statistics(predictions)
            }

            $(fn measure(&self, predictions: &$crate::Predictions) -> Option<f64> {
                let measure: fn(&$crate::Predictions) -> Option<f64> = $measure;
                measure(predictions)
            })?
        }
    };
}

use metric;
