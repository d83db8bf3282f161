use std::path::PathBuf;

use clap::Args;
use clinlab_data::has_column;
use clinlab_experiment::{Model, compute_on};
use clinlab_runs::Scores;
use clinlab_spec::{Error, Result};
use serde_json::{Value, json};

use super::{
    labelled::{LabelledFlags, set_name},
    score::UnseenFlag,
    threshold::ThresholdFlag,
    writing::DecodeFlags,
};
use crate::{
    console::Console,
    hardware::Hardware,
    output::{Output, columns, score_table, shown, signature_lines},
};

/// Evaluate a trained model on new labelled notes
#[derive(Args)]
pub struct EvaluateCommand {
    /// The trained model: a run's folder, or a copy of its model/ subfolder
    run: PathBuf,
    /// Labelled notes in the same form as the training data. All files are scored as one set; `-` reads stdin
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Compute these metrics instead of the spec's metrics
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    metrics: Vec<String>,
    /// Report the metrics for each value of this column, instead of for the spec's subgroups. For a numeric column, add
    /// cut points, as in age:40,65; may be repeated
    #[arg(long, value_name = "COLUMN[:BANDS]", value_parser = grouping)]
    by: Vec<String>,
    /// How to score true labels that the model does not know [default: as in the spec]
    #[arg(long)]
    unseen_labels: Option<UnseenFlag>,
    /// Print the scores of each label instead of the overall metrics
    #[arg(long)]
    by_label: bool,
    #[command(flatten)]
    threshold: ThresholdFlag,
    #[command(flatten)]
    decoding: DecodeFlags,
    #[command(flatten)]
    notes: LabelledFlags,
    #[command(flatten)]
    hardware: Hardware,
}

/// An item of `eval.by`, as TOML.
fn grouping(text: &str) -> Result<String, std::convert::Infallible> {
    let bands = |(column, bands): (&str, &str)| {
        let bands: Vec<f64> = bands.split(',').map(|band| band.trim().parse().ok()).collect::<Option<_>>()?;
        Some(format!("{{ column = {}, bands = {bands:?} }}", json!(column)))
    };
    Ok(text.rsplit_once(':').and_then(bands).unwrap_or_else(|| json!(text).to_string()))
}

impl EvaluateCommand {
    pub(crate) fn execute(self, Console { registry, output, terminal }: &Console) -> Result<()> {
        let names: Vec<_> = self.metrics.iter().map(|name| name.trim()).collect();
        let changes = [
            (!names.is_empty()).then(|| format!("eval.metrics={}", json!(names))),
            (!self.by.is_empty()).then(|| format!("eval.by=[{}]", self.by.join(", "))),
            self.unseen_labels.map(|unseen| format!("eval.unseen_labels={}", json!(unseen))),
        ];
        let flags: Vec<_> = changes
            .into_iter()
            .flatten()
            .chain(self.threshold.flags())
            .chain(self.decoding.flags.clone())
            .collect();
        let model = Model::find(&self.run, &flags, &registry.catalog)?;
        self.decoding.validate(&model)?;
        self.threshold.validate(&model)?;
        let (examples, name) =
            (self.notes.read(&self.files, &self.run, &model, terminal)?, set_name(&self.files));
        for column in
            model.groupings().iter().map(|it| it.column()).filter(|column| !has_column(&examples, column))
        {
            if !self.by.is_empty() {
                return Err(Error::input(format!("{name} has no column `{column}`")).help("correct `--by`"));
            }
            terminal.warn(format_args!("{name} has no column `{column}`, so those subgroups are not scored"));
        }
        let compute = self.hardware.open()?;
        compute_on(&compute, || {
            let predictor = model.open(compute.device())?;
            let mut found = predictor.evaluate_set(&name, &examples, terminal)?;
            for line in signature_lines([&found.signatures]).iter() {
                terminal.say(line);
            }
            if self.by_label {
                return show_labels(found.labels, output);
            }
            found.add_subgroups(model.groupings(), &name, &examples, terminal)?;
            let columns = [("model", &found.metrics), ("baseline", &found.baseline)];
            output.either(
                json!(found.metrics),
                score_table(&columns[..if found.baseline.is_empty() { 1 } else { 2 }]),
            )
        })
    }
}

fn show_labels(rows: Vec<Scores>, output: &Output) -> Result<()> {
    let none = || {
        Error::input("only a multilabel or multiclass model has a table of labels")
            .help("leave out `--by-label`")
    };
    let header = rows.first().ok_or_else(none)?.keys().cloned().collect();
    if output.json {
        return rows.into_iter().try_for_each(|row| output.line(Value::Object(row)));
    }
    let cell = |value: &Value| value.as_str().map_or_else(|| shown(value), String::from);
    output.line(columns([header].into_iter().chain(rows.iter().map(|row| row.values().map(cell).collect()))))
}
