//! Deciding on labels and measuring them, as `[eval]` says.

use clinlab_metrics::{Metric, Predictions, Statistics, Target, confusion_by_threshold, tune_threshold};
use clinlab_runs::{Sample, Yardstick};
use clinlab_spec::{Problem, Spec};

use crate::{
    Detail, Scores, Validation,
    eval::{Absent, Eval, Level, Threshold, Unseen, yardstick},
};

pub struct Judge {
    metrics: Vec<Box<dyn Metric>>,
    threshold: Threshold,
    pub unseen: Unseen,
    absent: Absent,
    pub bands: Vec<usize>,
    pub levels: Vec<Level>,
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
        let by_label = [
            ("absent_labels", eval.absent_labels == Absent::Exclude),
            ("bands", !eval.bands.is_empty()),
            ("levels", !eval.levels.is_empty()),
        ];
        for (key, _) in by_label.into_iter().filter(|&(_, is_set)| is_set && target != Target::Multilabel) {
            spec.report(Problem::new(
                format!("eval.{key}"),
                format!("`{key}` is only for a multilabel task"),
                "remove it",
            ));
        }
        if !eval.bands.is_sorted_by(|a, b| a < b) {
            spec.report(Problem::new(
                "eval.bands",
                "the bands' least counts do not rise",
                "write them as [0, 1, 6, 51]",
            ));
        }
        Some(Self {
            metrics: Eval::metrics(spec, target)?,
            threshold: eval.threshold,
            unseen: eval.unseen_labels,
            absent: eval.absent_labels,
            bands: eval.bands,
            levels: eval.levels,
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

    /// The final figures of so many `examples`: each metric, and each again for every one of the `parts`, which group
    /// the labels.
    pub fn report(
        &self,
        predictions: &Predictions,
        examples: usize,
        parts: &[(String, Vec<Option<usize>>)],
    ) -> (Scores, Sample) {
        let (mut scores, mut sample) = (Scores::new(), Sample::default());
        let mut measure = |predictions: Option<&Predictions>, suffix: &str| {
            let present =
                predictions.filter(|_| self.absent == Absent::Exclude).map(Predictions::of_present_labels);
            let counted = present.as_ref().map_or(predictions, Option::as_ref);
            for metric in &self.metrics {
                let statistics =
                    counted.and_then(|it| Some(metric.statistics(it)?.among(examples, &it.places)));
                let value = statistics.as_ref().map_or_else(|| metric.measure(counted?), Statistics::value);
                scores.insert(metric.name() + suffix, value.into());
                sample.metrics.extend(statistics.map(|it| (metric.name() + suffix, it)));
            }
        };
        measure(Some(predictions), "");
        for (name, groups) in parts {
            measure(predictions.grouped(|label| groups[label]).as_ref(), &format!("/{name}"));
        }
        (scores, sample)
    }

    fn measure(&self, predictions: &Predictions) -> Scores {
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
