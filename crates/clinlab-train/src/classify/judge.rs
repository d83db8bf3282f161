//! Deciding on labels and measuring them, as `[eval]` says.

use clinlab_metrics::{Metric, Predictions, Target, confusion_by_threshold, tune_threshold};
use clinlab_runs::Yardstick;
use clinlab_spec::{Problem, Spec};

use crate::{
    Detail, Scores, Validation,
    eval::{Eval, Threshold, Unseen, yardstick},
};

pub struct Judge {
    metrics: Vec<Box<dyn Metric>>,
    threshold: Threshold,
    pub unseen: Unseen,
    pub detail: Detail,
}

impl Judge {
    pub fn assemble(spec: &mut Spec, target: Target) -> Option<Self> {
        let eval: Eval = spec.settings("eval");
        if target == Target::Multiclass && matches!(eval.threshold, Threshold::Fixed(_)) {
            spec.report(Problem::new(
                "eval.threshold",
                "a multiclass task predicts its best class, and has no threshold",
                "remove it",
            ));
        }
        Some(Self {
            metrics: Eval::metrics(spec, target)?,
            threshold: eval.threshold,
            unseen: eval.unseen_labels,
            detail: if eval.all_scores { Detail::All } else { Detail::Top(eval.top_scores) },
        })
    }

    pub fn yardsticks(&self) -> Vec<Yardstick> {
        self.metrics.iter().map(|metric| yardstick(&**metric)).collect()
    }

    /// The threshold to keep, given the scores on the validation split.
    pub fn threshold(&self, valid: &Predictions) -> f64 {
        match self.threshold {
            Threshold::Chosen(_) => tune_threshold(valid),
            Threshold::Fixed(threshold) => threshold,
        }
    }

    pub fn measure(&self, predictions: &Predictions) -> Scores {
        self.metrics.iter().map(|metric| (metric.name(), metric.measure(predictions).into())).collect()
    }

    pub fn validate(&self, valid: Predictions, select_by: &dyn Metric) -> Validation {
        if !valid.scores.iter().all(|score| score.is_finite()) {
            return Validation { merit: f64::NAN, metrics: Scores::new(), curve: Vec::new() };
        }
        let threshold = self.threshold(&valid);
        let valid = valid.decided(threshold);
        let value = select_by.measure(&valid);
        let mut metrics = Scores::from_iter([(select_by.name(), value.into())]);
        metrics.extend(self.measure(&valid));
        let merit = yardstick(select_by).merit(value.unwrap_or(0.0));
        Validation { merit, metrics, curve: confusion_by_threshold(&valid) }
    }
}
