//! The `[eval]` table.

use std::collections::{BTreeMap, BTreeSet};

use clinlab_data::{Dataset, EvalSet, ExampleSchema, Grouping};
use clinlab_metrics::{Metric, Target, ThresholdRule};
use clinlab_runs::MonitoredMetric;
use clinlab_spec::{Choice, Kind, Problem, Result, Spec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smart_default::SmartDefault;

/// The keys of `metrics.json` that no further set may take.
const RESERVED: [&str; 6] = ["format", "baseline", "signatures", "train", "valid", "test"];

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unseen {
    /// Labels that training never saw count as misses.
    #[default]
    Miss,
    /// Labels that training never saw are left out, which flatters the model.
    Exclude,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Absent {
    /// Labels with no example in the set are kept, so predicting such a label is a false positive.
    #[default]
    Keep,
    /// Labels with no example in the set are left out, and so are notes that have no label, as in Edin et al. 2023.
    Exclude,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// The label's category, which is the highest code above it, such as 428 for 428.21. `labels.code_system` gives the
    /// hierarchy.
    Category,
    /// The code's ICD-9 or ICD-10 chapter, or its category if it has no chapter.
    Chapter,
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Self::Category => "category",
            Self::Chapter => "chapter",
        }
    }
}

/// How a trained model is evaluated. Changing this table does not retrain the model.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EvalConfig {
    /// The metrics to report. Defaults to the usual metrics for the task.
    #[schemars(length(min = 1), extend("x-evaluation-only" = true))]
    pub metrics: Option<Vec<Choice<dyn Metric>>>,
    /// The decision threshold: a label is predicted when its probability is above it. Give a number, a tuning method,
    /// or a target such as `{ sensitivity = 0.8 }`.
    #[schemars(extend("x-evaluation-only" = true))]
    pub threshold: ThresholdRule,
    /// Also reports each metric for subgroups, under names such as auroc/sex=F. Each item is a column, or a numeric
    /// column with bands, as in `["sex", { column = "age", bands = [40, 65] }]`.
    #[schemars(length(max = 32), extend("x-evaluation-only" = true))]
    pub by: Vec<Grouping>,
    /// What to do with true labels that do not occur in the training split.
    #[schemars(extend("x-evaluation-only" = true))]
    pub unseen_labels: Unseen,
    /// What to do with labels that no note has in the set being scored.
    #[schemars(extend("x-evaluation-only" = true))]
    pub absent_labels: Absent,
    /// Also reports each metric for bands of labels, grouped by their number of training notes. Each item is the lower
    /// bound of a band, so [1, 6, 51] gives micro_f1/1-5, micro_f1/6-50 and micro_f1/51+.
    #[schemars(length(max = 32), extend("x-evaluation-only" = true))]
    pub bands: Vec<usize>,
    /// Also reports each metric at these levels of the code hierarchy, under names such as micro_f1/category.
    #[schemars(length(max = 2), extend("x-evaluation-only" = true))]
    pub levels: Vec<Level>,
    /// The number of top-ranked labels whose probabilities the run's `predictions/` folder keeps for each note. The
    /// probabilities of all predicted labels are kept even if there are more of them.
    #[default(20)]
    #[schemars(range(min = 1), extend("x-evaluation-only" = true))]
    pub top_scores: usize,
    /// Whether the run's `predictions/` folder keeps the probability of every label for each note.
    #[schemars(extend("x-evaluation-only" = true))]
    pub all_scores: bool,
    /// Evaluation sets, by name: other test sets that the model is also scored on.
    #[schemars(extend("x-evaluation-only" = true))]
    pub sets: BTreeMap<String, EvalSet>,
}

impl EvalConfig {
    /// Takes the data tables from `spec`, with the further sets that this one names.
    pub fn dataset(spec: &mut Spec, schema: Option<ExampleSchema>) -> Option<Dataset> {
        let eval: Self = spec.settings("eval");
        for problem in eval.problems() {
            spec.report(problem);
        }
        Dataset::assemble(spec, schema, eval.sets, eval.by)
    }

    /// Builds the metrics to report for labels or texts.
    pub fn metrics(spec: &mut Spec, target: Target) -> Option<Vec<Box<dyn Metric>>> {
        Self::metrics_or(spec, target, usual_metrics(target))
    }

    /// [`EvalConfig::metrics`], with the `usual` ones of a task's own choice.
    pub(crate) fn metrics_or(
        spec: &mut Spec,
        target: Target,
        usual: &[&str],
    ) -> Option<Vec<Box<dyn Metric>>> {
        Self::build_metrics(spec, usual, |spec, key, choice| {
            metric_for(spec, key, &choice, target).map(|metric| (metric.name(), metric))
        })
    }

    /// Builds each of `eval.metrics`, or else the `usual` ones. `build` is given a key and its choice, and gives the
    /// metric with its name, which no other may have.
    pub(crate) fn build_metrics<M>(
        spec: &mut Spec,
        usual: &[&str],
        build: impl Fn(&mut Spec, &str, Choice<dyn Metric>) -> Option<(String, M)>,
    ) -> Option<Vec<M>> {
        let usual = || usual.iter().copied().map(Choice::named).collect();
        let choices = spec.settings::<Self>("eval").metrics.unwrap_or_else(usual);
        let (count, mut names, mut metrics) = (choices.len(), BTreeSet::new(), Vec::new());
        for (index, choice) in choices.into_iter().enumerate() {
            let key = format!("eval.metrics.{index}");
            let Some((name, metric)) = build(spec, &key, choice) else { continue };
            if !names.insert(name.clone()) {
                let help = "keep one; `clinlab score` measures a run's predictions in other ways";
                spec.report(Problem::new(key, format!("`{name}` is listed twice"), help));
            }
            metrics.push(metric);
        }
        (metrics.len() == count).then_some(metrics)
    }

    /// Reports each key that bears only on labels, unless it is at its default.
    pub fn refuse_label_options(spec: &mut Spec) {
        let [ours, usual] = [spec.settings("eval"), Self::default()].map(|eval| json!(eval));
        for key in
            ["threshold", "unseen_labels", "absent_labels", "bands", "levels", "top_scores", "all_scores"]
                .into_iter()
                .filter(|&key| ours[key] != usual[key])
        {
            let message = format!("the `{}` task has no labels", spec.type_in("task"));
            spec.report(Problem::new(format!("eval.{key}"), message, "remove it"));
        }
        if spec.sets("train.select_threshold") {
            let message = format!("the `{}` task has no threshold", spec.type_in("task"));
            spec.report(Problem::new("train.select_threshold", message, "remove it"));
        }
    }

    /// For a task with metrics of its own, reports any attempt to choose others.
    pub fn refuse_chosen_metrics(spec: &mut Spec) {
        Self::refuse_label_options(spec);
        for key in ["eval.metrics", "train.select_by"] {
            if spec.sets(key) {
                let message = format!("the `{}` task has metrics of its own", spec.type_in("task"));
                spec.report(Problem::new(key, message, format!("remove `{key}`")));
            }
        }
    }

    /// A set's name becomes a key, a file name and a TensorBoard tag.
    fn problems(&self) -> Vec<Problem> {
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '_';
        let fits = |name: &str| {
            (1..=64).contains(&name.len()) && name.chars().all(plain) && !RESERVED.contains(&name)
        };
        let problem = |name: &String| {
            let help = format!("use up to 64 of a-z, 0-9, - and _, and none of {}", RESERVED.join(", "));
            Problem::new(
                format!("eval.sets.{name}"),
                format!("`{name}` is not a valid name for an evaluation set"),
                help,
            )
        };
        let layouts = self.sets.iter().flat_map(|(name, set)| {
            set.layout.problems().into_iter().map(move |problem| problem.within(&format!("eval.sets.{name}")))
        });
        self.sets
            .keys()
            .filter(|name| !fits(name))
            .map(problem)
            .chain(layouts)
            .chain(Grouping::problems(&self.by, "eval.by"))
            .collect()
    }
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

pub fn monitored_metric(metric: &dyn Metric) -> MonitoredMetric {
    MonitoredMetric { metric: metric.name(), higher_is_better: metric.higher_is_better() }
}

fn usual_metrics(target: Target) -> &'static [&'static str] {
    match target {
        Target::Binary => &["auroc", "auprc", "f1", "accuracy"],
        Target::Multiclass => &["accuracy", "macro_f1", "macro_auc"],
        Target::Generation => &[
            "bleu1",
            "bleu2",
            "bleu3",
            "bleu4",
            "rouge_l",
            "entity_coverage",
            "repetition",
            "unsupported_numbers",
        ],
        _ => &["micro_f1", "macro_f1", "micro_auc", "macro_auc", "map", "p@5"],
    }
}

/// The metrics of kind `K` with these `names`, or nothing unless the first is one. `spec` only supplies the components.
pub fn metrics_named<K: Kind + ?Sized>(mut spec: Spec, names: &[&str]) -> Option<Result<Vec<Box<K>>>> {
    let build = |spec: &mut Spec, name: &str| spec.choice::<K>("eval.metrics", &Choice::named(name));
    build(&mut spec.clone(), names.first()?)?;
    let built: Vec<_> = names.iter().map(|name| build(&mut spec, name)).collect();
    Some(spec.finish(built.into_iter().collect()).map(|(metrics, _)| metrics))
}
