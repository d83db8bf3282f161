//! Deciding on labels and measuring them, as `[eval]` says.

use clinlab_metrics::{Metric, Predictions, Target, confusion_by_threshold, tune_threshold};
use clinlab_runs::Yardstick;
use clinlab_spec::{Choice, Problem, Spec};

use crate::{
    Detail, Scores, Validation,
    eval::{Eval, Threshold, Unseen},
};

pub struct Judge {
    metrics: Vec<Box<dyn Metric>>,
    threshold: Threshold,
    pub unseen: Unseen,
    pub detail: Detail,
}

/// Builds the metric chosen at `key`, if it is defined for `target`.
pub fn metric_for(
    spec: &mut Spec,
    key: &str,
    choice: &Choice<dyn Metric>,
    target: Target,
) -> Option<Box<dyn Metric>> {
    let metric = spec.choice(key, choice)?;
    if !metric.targets().contains(&target) {
        let message = format!("`{}` is not defined for a {target} task", metric.name());
        spec.report(Problem::new(
            key,
            message,
            format!("choose one such as {}", usual_metrics(target).join(", ")),
        ));
    }
    Some(metric)
}

pub fn yardstick(metric: &dyn Metric) -> Yardstick {
    Yardstick { metric: metric.name(), higher_is_better: metric.higher_is_better() }
}

fn usual_metrics(target: Target) -> &'static [&'static str] {
    match target {
        Target::Binary => &["auroc", "auprc", "f1", "accuracy"],
        Target::Multiclass => &["accuracy", "macro_f1", "macro_auc"],
        _ => &["micro_f1", "macro_f1", "micro_auc", "macro_auc", "map", "p@5"],
    }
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
        let choices = eval
            .metrics
            .unwrap_or_else(|| usual_metrics(target).iter().copied().map(Choice::named).collect());
        let build = |(index, choice)| metric_for(spec, &format!("eval.metrics.{index}"), choice, target);
        let metrics: Vec<_> = choices.iter().enumerate().map(build).collect();
        Some(Self {
            metrics: metrics.into_iter().collect::<Option<_>>()?,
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
