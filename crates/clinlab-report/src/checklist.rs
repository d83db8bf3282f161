//! The TRIPOD+AI checklist (Collins et al. 2024, BMJ 385:e078378), with what the runs know filled in.

use std::collections::{BTreeMap, BTreeSet};

use clinlab_runs::Cohort;
use serde_json::Value;

use crate::{
    ResultsTable,
    headings::heading,
    layout::{Grid, plain},
};

/// Each item's number, what it asks for in our words, and whether the runs' facts answer it in full.
const ITEMS: [(&str, &str, bool); 52] = [
    ("1", "A title that names the kind of study, the population and the outcome", false),
    ("2", "A structured abstract", false),
    ("3a", "The clinical context, and why a model is needed", false),
    ("3b", "Who the model is for, and where it enters their care", false),
    ("3c", "Known inequalities between groups of patients", false),
    ("4", "The study's objectives", false),
    ("5a", "Where the data came from", false),
    ("5b", "The dates that the data covers", false),
    ("6a", "The setting, and the number of centres", false),
    ("6b", "Who was eligible", false),
    ("6c", "Treatments given, and how they were handled", false),
    ("7", "Preprocessing and quality checks", false),
    ("8a", "The outcome and its time horizon", false),
    ("8b", "Who judged the outcome, if that took judgement", false),
    ("8c", "Blinding of those who judged the outcome", false),
    ("9a", "How the predictors were chosen", false),
    ("9b", "What each predictor is, and when it was measured", false),
    ("9c", "Who judged the predictors, if that took judgement", false),
    ("10", "Why the study is large enough", false),
    ("11", "Missing data", true),
    ("12a", "How the data was divided", true),
    ("12b", "How predictors were transformed", true),
    ("12c", "The kind of model, its tuning and its internal validation", false),
    ("12d", "How differences between centres were handled", false),
    ("12e", "The measures and plots of performance", true),
    ("12f", "How the model was updated, as by recalibration", false),
    ("12g", "How predictions were computed", true),
    ("13", "Class imbalance, and recalibration after correcting it", true),
    ("14", "How fairness was addressed", false),
    ("15", "The model's output, and any threshold", false),
    ("16", "How the evaluation data differs from the training data", false),
    ("17", "Ethical approval and consent", false),
    ("18a", "Funding", false),
    ("18b", "Conflicts of interest", false),
    ("18c", "The protocol", false),
    ("18d", "Registration", false),
    ("18e", "Access to the data", false),
    ("18f", "Access to the code", false),
    ("19", "Involvement of patients and the public", false),
    ("20a", "The flow of participants", true),
    ("20b", "The participants' characteristics", true),
    ("20c", "The evaluation data beside the training data", true),
    ("21", "Participants and outcomes in each analysis", true),
    ("22", "The whole model, so that others can apply it", false),
    ("23a", "Performance with intervals, in key subgroups too", true),
    ("23b", "Differences in performance between centres", true),
    ("24", "The results of any updating", false),
    ("25", "Interpretation, with fairness and earlier studies", false),
    ("26", "Limitations", false),
    ("27a", "Poor or missing input when the model is used", false),
    ("27b", "What users must do and know", false),
    ("27c", "Next steps", false),
];

fn in_words(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(in_words).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            set.map(|(name, value)| format!("{name} {}", in_words(value))).collect::<Vec<_>>().join(", ")
        }
        other => other.to_string(),
    }
}

impl ResultsTable<'_> {
    /// What `fact` says of the rows' runs, with the rows' names unless it is the same for all.
    fn of_rows(&self, fact: impl Fn(&Cohort) -> Option<String>) -> Option<String> {
        let each: Vec<_> = self
            .record
            .rows
            .iter()
            .filter_map(|row| Some((&row.name, fact(&row.outcomes().next()?.cohort))))
            .collect();
        if each.iter().all(|(_, own)| *own == each[0].1) {
            return each.into_iter().next()?.1;
        }
        let mut alike = BTreeMap::<_, Vec<&str>>::new();
        each.iter()
            .filter(|(_, own)| own.is_some())
            .for_each(|(name, own)| alike.entry(own.clone().unwrap_or_default()).or_default().push(name));
        Some(
            alike
                .into_iter()
                .map(|(own, names)| format!("({}) {own}", names.join(", ")))
                .collect::<Vec<_>>()
                .join(" "),
        )
    }

    /// The settings at `keys`, as a sentence.
    fn settings(&self, keys: &[&str]) -> Option<String> {
        self.of_rows(|cohort| {
            let set: Vec<_> = keys
                .iter()
                .filter_map(|&key| Some(format!("{key} is {}", in_words(cohort.settings.get(key)?))))
                .collect();
            (!set.is_empty()).then(|| set.join("; ") + ".")
        })
    }

    fn sizes(&self) -> String {
        let sizes = self.described_sets().iter().map(|set| {
            let patients = set.patients.map_or(String::new(), |count| format!(" of {count} patients"));
            let positives =
                set.positives.map_or(String::new(), |count| format!(", {count} with the outcome"));
            format!("{}: {} examples{patients}{positives}.", set.set, set.examples)
        });
        sizes.collect::<Vec<_>>().join(" ")
    }

    /// What the runs know of an item.
    fn answer(&self, item: &str) -> Option<String> {
        let features = |cohort: &Cohort| {
            cohort.settings.get("data.columns.features").map(in_words).filter(|it| !it.is_empty())
        };
        let calibration = |cohort: &Cohort| {
            let method = cohort
                .settings
                .get("calibration")?
                .get("type")
                .and_then(Value::as_str)
                .unwrap_or("the task's default");
            Some(format!("Scores were calibrated on the validation split ({method} map)."))
        };
        let columns: BTreeSet<_> = self
            .record
            .rows
            .iter()
            .flat_map(|row| row.groups(&self.set))
            .map(|it| it.column.as_str())
            .collect();
        let subgroups = (!columns.is_empty()).then(|| Vec::from_iter(columns).join(", "));
        let other_sets = !self.test_sets().is_empty();
        match item {
            "5a" => self.settings(&["data.type"]),
            "6b" | "20a" => Some("The flow of the cohort counts each exclusion.".into()),
            "7" => self.settings(&["data.cleaning", "tokenizer.type"]),
            "8a" => self.settings(&["task.type", "data.readmission_days"]),
            "9b" => self.of_rows(|cohort| {
                let text = cohort
                    .settings
                    .get("tokenizer.type")
                    .is_none_or(|it| it != "none")
                    .then(|| "the notes' text".into());
                Some(format!(
                    "Predictors: {}.",
                    text.into_iter().chain(features(cohort)).collect::<Vec<String>>().join(", ")
                ))
            }),
            "10" | "21" => Some(self.sizes()),
            "11" => self.of_rows(|cohort| {
                let imputed = features(cohort).map(|_| {
                    " A missing number was replaced by the training mean, with an indicator if any training \
                     value was missing. A missing category was treated as a category of its own."
                });
                Some(format!(
                    "Examples that were left out are counted in the flow of the cohort.{}",
                    imputed.unwrap_or_default()
                ))
            }),
            "12a" => Some(format!(
                "{} {}",
                self.settings(&["split.type", "refit"]).unwrap_or(
                    "The data came with its own splits."
                        .into()
                ),
                self.sizes()
            )),
            "12b" => self.of_rows(|cohort| {
                let scaled = features(cohort).map(|_| {
                    " Numbers were standardised and categories one-hot encoded, using the training split alone."
                });
                Some(format!(
                    "The tokenizer is {}.{}",
                    in_words(cohort.settings.get("tokenizer.type")?),
                    scaled.unwrap_or_default()
                ))
            }),
            "12c" => {
                self.settings(&["learner.type", "encoder.type", "head.type", "loss.type", "train.select_by"])
            }
            "12e" => Some(format!(
                "{}.",
                self.metrics.iter().map(|metric| heading(metric)).collect::<Vec<_>>().join(", ")
            )),
            "12f" => self.of_rows(calibration),
            "12g" => Some("By the stored model, as `clinlab predict` computes them.".into()),
            "13" => self.of_rows(|cohort| {
                let weights = cohort
                    .settings
                    .get("loss.class_weights")
                    .map(|_| "The classes were weighted in the loss. ");
                let balanced = cohort.was_balanced.then_some("The training split was balanced by sampling. ");
                let done: String = balanced.into_iter().chain(weights).collect();
                let done = if done.is_empty() { "Imbalance was not corrected. " } else { &done };
                Some(format!("{done}{}", calibration(cohort).unwrap_or("Scores were not calibrated.".into())))
            }),
            "14" => Some(format!(
                "Each metric is reported by {}, with a test of each gap between subgroups.",
                subgroups?
            )),
            "15" => self.of_rows(|cohort| {
                let rule = serde_json::from_value::<clinlab_metrics::ThresholdRule>(
                    cohort.settings.get("eval.threshold")?.clone(),
                )
                .ok()?;
                Some(format!(
                    "A score from 0 to 1, with a threshold {rule} ({:.4} in the first run).",
                    cohort.threshold?
                ))
            }),
            "16" | "20b" | "20c" => Some("See the characteristics of each set.".into()),
            "18f" => Some(
                "`clinlab pack` writes the specs and the results into one file that others can verify."
                    .into(),
            ),
            "22" => Some("Each run's model folder holds all that prediction needs.".into()),
            "23a" if self.resamples > 0 => Some(format!(
                "See the tables, with 95% confidence intervals from {}, and subgroups by {}.",
                self.resamples_in_words(),
                subgroups?
            )),
            "12d" | "23b" => {
                other_sets.then(|| "The test sets are scored separately, and shown side by side.".into())
            }
            _ => None,
        }
    }

    /// The checklist, which has rows only if the runs predict one outcome for each patient.
    pub(crate) fn checklist(&self) -> Grid {
        let task = self.cohort.and_then(|cohort| cohort.settings.get("task.type")?.as_str());
        let row = |&(item, asks, is_whole): &(&str, &str, bool)| {
            let answer = self.answer(item);
            let status = match (&answer, is_whole) {
                (None, _) => "to write",
                (Some(_), false) => "to complete",
                (Some(_), true) => "filled in",
            };
            plain([item.into(), asks.into(), status.into(), answer.unwrap_or_default()]).collect()
        };
        Grid {
            caption: "The TRIPOD+AI checklist, abridged (Collins et al., BMJ 2024;385:e078378). The status \
                shows which items the authors must still write or complete."
                .into(),
            worded: 4,
            header: ["item", "what it asks for", "status", "information from the runs"]
                .map(String::from)
                .into(),
            rows: ITEMS
                .iter()
                .filter(|_| matches!(task, Some("binary" | "multiclass" | "regression")))
                .map(row)
                .collect(),
        }
    }
}
