//! `clinlab errors`.

mod analysis;

use std::path::{Path, PathBuf};

pub use analysis::Analysis;
use clap::Args;
use clinlab_experiment::{Model, compute_on};
use clinlab_report::printable;
use clinlab_runs::RunFolder;
use clinlab_spec::{AtPath, Error, Result, suggestion};
use serde_json::json;

use super::{
    labelled::{LabelledFlags, set_name},
    predict::Titles,
    threshold::ThresholdFlag,
};
use crate::{console::Console, hardware::Hardware, output::columns};

/// A wider matrix cannot be read in a terminal.
const MOST_CLASSES: usize = 20;
const MOST_LABELS_IN_A_CELL: usize = 5;

/// Show a model's confusion matrix, its most confused labels and its worst examples
#[derive(Args)]
pub struct ErrorsCommand {
    /// A run's folder. If you also give FILE, a copy of the run's model/ subfolder is enough
    run: PathBuf,
    /// Labelled notes to analyse, instead of one of the run's own evaluation sets; `-` reads stdin
    #[arg(id = "files", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The run's split or evaluation set to analyse. Changing a model after studying its test errors biases its test
    /// scores
    #[arg(long, value_name = "SET", default_value = "valid", conflicts_with = "files")]
    on: String,
    /// List this many labels, pairs of confused labels and examples
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    #[command(flatten)]
    titles: Titles,
    #[command(flatten)]
    threshold: ThresholdFlag,
    #[command(flatten)]
    notes: LabelledFlags,
    #[command(flatten)]
    hardware: Hardware,
}

impl Analysis {
    /// From the predictions that the `run` of `model` stored for one of its sets.
    pub fn of_run(run: &Path, set: &str, model: &Model) -> Result<Self> {
        let manifest = RunFolder::manifest_at(run)?.ok_or_else(|| {
            Error::input(format!(
                "{} is a model without its run's folder, so it has no stored predictions to analyse",
                run.display()
            ))
            .help("name a file of labelled notes after the model")
        })?;
        let file = format!("predictions/{set}.jsonl");
        let text = manifest.read(run, &file)?.ok_or_else(|| {
            let sets = manifest
                .files
                .keys()
                .filter_map(|name| name.strip_prefix("predictions/")?.strip_suffix(".jsonl"));
            Error::input(format!("{} has no predictions for `{set}`", run.display()))
                .help(suggestion(set, Vec::from_iter(sets)))
        })?;
        let records: serde_json::Result<Vec<_>> = text.lines().map(serde_json::from_str).collect();
        Self::of(records.reading(&run.join(file))?.into_iter(), model.decisions()?.as_ref())
    }

    fn to_text(&self, set: &str, top: usize, named: &dyn Fn(&str) -> String) -> String {
        let mut parts =
            vec![format!("{set}: {} of {} examples have an error", self.mistakes.len(), self.examples)];
        let mut add = |caption: &str, header: Vec<String>, rows: Vec<Vec<String>>| {
            if !rows.is_empty() {
                let lines = [header]
                    .into_iter()
                    .chain(rows)
                    .map(|row| row.iter().map(|cell| printable(cell)).collect());
                parts.push(format!("{caption}\n{}", columns(lines)));
            }
        };
        let header = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>();
        if self.matrix.len() <= MOST_CLASSES {
            let classes = || self.matrix.keys();
            let rows = self.matrix.iter().map(|(truth, counts)| {
                [named(truth)]
                    .into_iter()
                    .chain(classes().map(|class| counts.get(class).unwrap_or(&0).to_string()))
                    .collect()
            });
            add(
                "Confusion matrix:",
                ["true \\ predicted".into()].into_iter().chain(classes().cloned()).collect(),
                rows.collect(),
            );
        }
        let mut labels = Vec::from_iter(&self.labels);
        labels.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.false_negatives + counts.false_positives));
        let rows = labels.into_iter().take(top).map(|(label, it)| {
            [named(label)]
                .into_iter()
                .chain(
                    [it.true_positives, it.false_negatives, it.false_positives]
                        .map(|count| count.to_string()),
                )
                .collect()
        });
        add(
            "Labels with the most errors:",
            header(&["label", "true positives", "false negatives", "false positives"]),
            rows.collect(),
        );
        let rows = self
            .confused
            .iter()
            .take(top)
            .filter(|_| self.matrix.len() != 2)
            .map(|it| vec![named(&it.truth), named(&it.predicted), it.count.to_string()]);
        add("Most confused labels:", header(&["true", "predicted instead", "examples"]), rows.collect());

        let list = |labels: &[String]| match labels {
            [label] if !self.matrix.is_empty() => named(label),
            _ if labels.len() > MOST_LABELS_IN_A_CELL => format!(
                "{} and {} more",
                labels[..MOST_LABELS_IN_A_CELL].join(", "),
                labels.len() - MOST_LABELS_IN_A_CELL
            ),
            _ => labels.join(", "),
        };
        let (names, digits) = match (self.labels.is_empty(), self.matrix.is_empty()) {
            (false, _) => (["id", "missed", "wrongly predicted", "errors"], 0),
            (_, false) => (["id", "true", "predicted", "score of the wrong answer"], 4),
            _ => (["id", "true", "predicted", "error"], 4),
        };
        let rows = self.mistakes.iter().take(top).map(|it| {
            vec![it.id.clone(), list(&it.truth), list(&it.predicted), format!("{:.digits$}", it.severity)]
        });
        add("Worst examples:", header(&names), rows.collect());
        parts.join("\n\n")
    }
}

impl ErrorsCommand {
    pub(crate) fn execute(self, Console { registry, output, terminal }: &Console) -> Result<()> {
        let flags: Vec<_> = self.threshold.flags().collect();
        if !flags.is_empty() && self.files.is_empty() {
            return Err(Error::input(
                "`--threshold` cannot change a run's stored predictions, which were made at the run's own threshold",
            )
            .help("name a file of labelled notes, or change `eval.threshold` and repeat `clinlab run`"));
        }
        let model = Model::find(&self.run, &flags, &registry.catalog)?;
        self.threshold.validate(&model)?;
        let title = self.titles.of_model(&self.run, &model, registry)?;
        let (set, mut analysis) = if self.files.is_empty() {
            (self.on.clone(), Analysis::of_run(&self.run, &self.on, &model)?)
        } else {
            let (examples, set) =
                (self.notes.read(&self.files, &self.run, &model, terminal)?, set_name(&self.files));
            let compute = self.hardware.open()?;
            let analysis = compute_on(&compute, || {
                let predictor = model.open(compute.device())?;
                Analysis::of(
                    predictor.evaluate_set(&set, &examples, terminal)?.rows,
                    model.decisions()?.as_ref(),
                )
            })?;
            (set, analysis)
        };
        let named =
            |label: &str| title(label).map_or_else(|| label.into(), |title| format!("{label} ({title})"));
        let (text, wrong) = (analysis.to_text(&set, self.top, &named), analysis.mistakes.len());
        analysis.confused.truncate(self.top);
        analysis.mistakes.truncate(self.top);
        let mut fields = json!(analysis);
        let titled = analysis
            .labels
            .keys()
            .chain(analysis.matrix.keys())
            .filter_map(|label| Some((label.clone(), json!(title(label)?))));
        (fields["set"], fields["wrong"], fields["titles"]) = (set.into(), wrong.into(), titled.collect());
        output.either(fields, text)
    }
}
