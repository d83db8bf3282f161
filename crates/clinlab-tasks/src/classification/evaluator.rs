//! Deciding on labels and measuring them, as `[eval]` says.

use std::borrow::Cow;

use clinlab_data::Example;
use clinlab_metrics::{
    Metric, Predictions, ScoreMatrix, Statistics, Target, ThresholdRule, confusion_by_threshold, log_loss,
};
use clinlab_runs::{MonitoredMetric, Observer, Phase, Scores, SetStatistics};
use clinlab_spec::{Problem, Result, Spec};
use clinlab_train::{TrainConfig, Validation};

use super::{
    calibration::CalibrationConfig,
    decisions::UNTUNED_THRESHOLD,
    labels::{LabelSet, PositiveClass},
};
use crate::{
    Detail,
    eval::{Absent, EvalConfig, Level, Unseen, monitored_metric},
};

/// Predictions, with the named ways in which their labels are grouped.
pub struct View<'a> {
    pub predictions: &'a Predictions,
    pub parts: Vec<(String, Vec<Option<usize>>)>,
}

impl View<'_> {
    /// What follows a metric's name for one of the parts.
    fn suffix(&self, part: Option<usize>) -> String {
        part.map_or(String::new(), |part| format!("/{}", self.parts[part].0))
    }
}

/// Reports a threshold `rule` at `key` that cannot be followed.
fn check_threshold(spec: &mut Spec, key: &str, rule: ThresholdRule, target: Target) {
    let (message, help) = match rule {
        ThresholdRule::Chosen(_) => return,
        _ if target == Target::Multiclass => {
            ("a multiclass task predicts its highest-scoring class, and has no threshold", "remove it")
        }
        ThresholdRule::Target(wanted) if wanted.all().count() != 1 => {
            ("a threshold can meet only one target", "give one of sensitivity, specificity and ppv")
        }
        _ => return,
    };
    spec.report(Problem::new(key, message, help));
}

/// The kind of target and the `[eval]` table.
pub struct Evaluator {
    pub target: Target,
    pub positive_class: Option<PositiveClass>,
    metrics: Vec<Box<dyn Metric>>,
    pub threshold: ThresholdRule,
    /// The threshold at which each epoch is validated.
    select_threshold: ThresholdRule,
    pub calibration: Option<CalibrationConfig>,
    pub unseen: Unseen,
    absent: Absent,
    pub bands: Vec<usize>,
    pub levels: Vec<Level>,
    pub detail: Detail,
}

impl Evaluator {
    /// `has_epochs` says whether the learner reads `[train]`.
    pub fn assemble(
        spec: &mut Spec,
        target: Target,
        positive_class: Option<PositiveClass>,
        has_epochs: bool,
    ) -> Option<Self> {
        let eval: EvalConfig = spec.settings("eval");
        let select_threshold = has_epochs
            .then(|| spec.settings::<TrainConfig>("train").select_threshold)
            .flatten()
            .unwrap_or_default();
        check_threshold(spec, "eval.threshold", eval.threshold, target);
        check_threshold(spec, "train.select_threshold", select_threshold, target);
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
                "the bands' lower bounds are not in increasing order",
                "write them as [0, 1, 6, 51]",
            ));
        }
        Some(Self {
            target,
            positive_class,
            metrics: EvalConfig::metrics(spec, target)?,
            threshold: eval.threshold,
            select_threshold,
            calibration: CalibrationConfig::assemble(spec, target),
            unseen: eval.unseen_labels,
            absent: eval.absent_labels,
            bands: eval.bands,
            levels: eval.levels,
            detail: if eval.all_scores { Detail::All } else { Detail::Top(eval.top_scores) },
        })
    }

    /// Each example's true labels, as columns of `set`.
    pub fn truth(&self, set: &LabelSet, examples: &[Example]) -> Result<Vec<Vec<usize>>> {
        set.truth(examples, self.target, self.positive_class.as_ref())
    }

    /// The guess by label frequency, with no label decided on.
    pub fn baseline(&self, set: &LabelSet, truth: Vec<Vec<usize>>) -> Predictions {
        let frequencies = set.frequencies();
        let guess = ScoreMatrix::derived(truth.len(), frequencies.len(), move |_, row| {
            row.copy_from_slice(&frequencies)
        });
        Predictions::of_matrix(self.target, guess, truth)
    }

    pub fn monitored_metrics(&self) -> Vec<MonitoredMetric> {
        self.metrics.iter().map(|metric| monitored_metric(&**metric)).collect()
    }

    pub fn reads_evidence(&self) -> bool {
        self.metrics.iter().any(|metric| metric.reads_evidence())
    }

    /// The predictions for all labels, or for one of the view's parts, as they count.
    fn counted<'a>(&self, view: &View<'a>, part: Option<usize>) -> Option<Cow<'a, Predictions>> {
        let chosen = match part {
            None => Cow::Borrowed(view.predictions),
            Some(part) => Cow::Owned(view.predictions.grouped(|label| view.parts[part].1[label])?),
        };
        if self.absent == Absent::Exclude { chosen.of_present_labels().map(Cow::Owned) } else { Some(chosen) }
    }

    /// The final figures of so many `examples`: each metric, and each again for every part of the labels.
    ///
    /// `extended` adds the labels that the model has proposed beside its own. They are in no metric that counts true
    /// negatives, which thousands of them would inflate.
    pub fn report(
        &self,
        own: &View,
        extended: Option<&View>,
        examples: usize,
        observer: &dyn Observer,
    ) -> Result<(Scores, SetStatistics)> {
        let phase =
            Phase::begin(observer, "measuring", "metrics", self.metrics.len() * (1 + own.parts.len()));
        let (mut scores, mut sample) = (Scores::new(), SetStatistics::default());
        for part in [None].into_iter().chain((0..own.parts.len()).map(Some)) {
            let suffix = own.suffix(part);
            let (own, extended) = (self.counted(own, part), extended.map(|view| self.counted(view, part)));
            for metric in &self.metrics {
                let counted =
                    extended.as_ref().filter(|_| !metric.counts_true_negatives()).unwrap_or(&own).as_deref();
                let statistics =
                    counted.and_then(|it| Some(metric.statistics(it)?.among(examples, &it.places)));
                let value = statistics.as_ref().map_or_else(|| metric.measure(counted?), Statistics::value);
                scores.insert(metric.name() + &suffix, value.into());
                sample.metrics.extend(statistics.map(|it| (metric.name() + &suffix, it)));
                phase.advance(1)?;
            }
        }
        Ok((scores, sample))
    }

    /// Each metric of the guess by label frequency, which needs no statistics.
    pub fn measure(&self, view: &View) -> Scores {
        let mut scores = Scores::new();
        for part in [None].into_iter().chain((0..view.parts.len()).map(Some)) {
            let counted = self.counted(view, part);
            for metric in &self.metrics {
                scores.insert(
                    metric.name() + &view.suffix(part),
                    counted.as_ref().and_then(|it| metric.measure(it)).into(),
                );
            }
        }
        scores
    }

    /// The metric with this `name` on the `members` of so many `examples`, with its statistics if it has any.
    pub fn measure_subset(
        &self,
        name: &str,
        all: &Predictions,
        members: &[u32],
        examples: usize,
    ) -> Option<(Option<f64>, Option<Statistics>)> {
        let (metric, subset) =
            (self.metrics.iter().find(|metric| metric.name() == name)?, all.at_places(members));
        let counted = self.counted(&View { predictions: &subset, parts: Vec::new() }, None)?;
        let statistics = metric.statistics(&counted).map(|it| it.among(examples, &counted.places));
        Some((statistics.as_ref().map_or_else(|| metric.measure(&counted), Statistics::value), statistics))
    }

    pub fn validate(
        &self,
        valid: Predictions,
        select_by: &dyn Metric,
        observer: &dyn Observer,
    ) -> Result<Validation> {
        if valid.scores.first_row_failing(f64::is_finite).is_some() {
            return Ok(Validation::diverged());
        }
        let phase = Phase::begin(observer, "measuring", "metrics", 2 + self.metrics.len());
        let threshold = self.select_threshold.apply(&valid).unwrap_or(UNTUNED_THRESHOLD);
        let valid = valid.try_decided(threshold)?;
        phase.advance(1)?;
        let value = select_by.measure(&valid);
        phase.advance(1)?;
        let mut metrics = Scores::from_iter([(select_by.name(), value.into())]);
        for metric in &self.metrics {
            metrics.insert(metric.name(), metric.measure(&valid).into());
            phase.advance(1)?;
        }
        Ok(Validation {
            loss: log_loss(&valid),
            curve: confusion_by_threshold(&valid),
            ..Validation::new(&monitored_metric(select_by), metrics)
        })
    }
}
