//! The `[eval]` table.

use std::collections::BTreeMap;

use clinlab_data::{Answer, Dataset, FurtherSet};
use clinlab_metrics::Metric;
use clinlab_spec::{Choice, Problem, Spec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::Task;

/// The keys of `metrics.json` that no further set may take.
const RESERVED: [&str; 5] = ["format", "baseline", "train", "valid", "test"];

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tuning {
    /// The one with the best micro-F1 on the validation split.
    Tuned,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Threshold {
    Chosen(Tuning),
    Fixed(#[schemars(range(min = 0, max = 1))] f64),
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unseen {
    /// They count as misses.
    #[default]
    Miss,
    /// They are left out, which flatters the model.
    Exclude,
}

/// How a trained model is scored. Only `threshold` bears on training.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Eval {
    /// The metrics to report. Unset, they are the task's usual ones.
    #[schemars(length(min = 1), extend("x-evaluation-only" = true))]
    pub metrics: Option<Vec<Choice<dyn Metric>>>,
    /// A label is predicted when its probability is above this.
    #[default(Threshold::Chosen(Tuning::Tuned))]
    pub threshold: Threshold,
    /// What becomes of true labels that the training split lacks.
    #[schemars(extend("x-evaluation-only" = true))]
    pub unseen_labels: Unseen,
    /// How many of each note's best scores `predictions/` keeps, beside those of the predicted labels.
    #[default(20)]
    #[schemars(range(min = 1), extend("x-evaluation-only" = true))]
    pub top_scores: usize,
    /// Whether `predictions/` keeps every score.
    #[schemars(extend("x-evaluation-only" = true))]
    pub all_scores: bool,
    /// Further test sets, by name.
    #[schemars(extend("x-evaluation-only" = true))]
    pub sets: BTreeMap<String, FurtherSet>,
}

impl Eval {
    /// Takes the data tables from `spec`, with the further sets that this one names.
    pub fn dataset(spec: &mut Spec, answer: Option<Answer>) -> Option<Dataset> {
        let eval: Self = spec.settings("eval");
        eval.problems().into_iter().for_each(|problem| spec.report(problem));
        Dataset::assemble(spec, answer, eval.sets)
    }

    /// For a task with metrics of its own, reports any attempt to choose others.
    pub fn keep_to_own_metrics(spec: &mut Spec) {
        for key in ["eval.metrics", "train.select_by"] {
            if spec.sets(key) {
                let message = format!("the `{}` task has metrics of its own", spec.type_of::<dyn Task>());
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
            Problem::new(format!("eval.sets.{name}"), format!("`{name}` cannot name a test set"), help)
        };
        let layouts = self.sets.iter().flat_map(|(name, set)| {
            set.layout.problems().into_iter().map(move |problem| problem.within(&format!("eval.sets.{name}")))
        });
        self.sets.keys().filter(|name| !fits(name)).map(problem).chain(layouts).collect()
    }
}
