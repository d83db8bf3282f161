use std::path::PathBuf;

use clap::Args;
use clinlab_experiment::{Model, compute_on};
use clinlab_spec::{Error, Result};
use clinlab_tasks::CalibrationSet;
use serde_json::json;

use super::{
    labelled::{LabelledFlags, set_name},
    threshold::ThresholdFlag,
};
use crate::{console::Console, hardware::Hardware, new_folder::write_folder, output::score_table};

/// With fewer positives or negatives, a calibration's slope is mostly noise.
const FEWEST_OUTCOMES: usize = 100;

/// Recalibrate a classifier on another site's labelled notes.
///
/// Writes a copy of the model, whose calibration and decision threshold are fitted on those notes.
#[derive(Args)]
pub struct CalibrateCommand {
    /// The trained model: a run's folder, or a copy of its model/ subfolder
    run: PathBuf,
    /// Labelled notes in the same form as the training data. All files are read as one set; `-` reads stdin
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The output folder, which must be new or empty
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    /// The calibration method [default: logistic, or temperature for a multiclass task]
    #[arg(long, value_parser = ["logistic", "temperature", "isotonic"])]
    method: Option<String>,
    /// The true share of positive examples at the site, if the notes were sampled to have a different share
    #[arg(long, value_name = "SHARE")]
    prevalence: Option<f64>,
    #[command(flatten)]
    threshold: ThresholdFlag,
    #[command(flatten)]
    notes: LabelledFlags,
    #[command(flatten)]
    hardware: Hardware,
}

impl CalibrateCommand {
    pub(crate) fn execute(self, Console { registry, output, terminal }: &Console) -> Result<()> {
        let original = Model::find(&self.run, &[], &registry.catalog)?;
        if original.decisions()?.is_none() {
            return Err(Error::input(format!(
                "{} is not a classifier, so it has no probabilities to calibrate",
                self.run.display()
            ))
            .help("name a run of a binary, multiclass or multilabel task"));
        }
        // The first site's own choices, above all its prevalence, do not carry over.
        let mut flags = vec!["unset=calibration".into(), "calibration={}".into()];
        flags.extend(self.method.as_ref().map(|method| format!("calibration.type={method}")));
        flags.extend(self.prevalence.map(|share| format!("calibration.prevalence={share:?}")));
        flags.extend(self.threshold.flags());
        let model = Model::find(&self.run, &flags, &registry.catalog)?;
        let (examples, name) =
            (self.notes.read(&self.files, &self.run, &model, terminal)?, set_name(&self.files));
        let compute = self.hardware.open()?;
        let (before, after, threshold) = write_folder(&self.output, |folder| {
            compute_on(&compute, || {
                let mut predictor = model.open(compute.device())?;
                let before = original
                    .open(compute.device())?
                    .evaluate_set(&name, &examples, &clinlab_runs::Silent)?
                    .metrics;
                let calibrated = predictor
                    .calibrate_on(CalibrationSet { examples: &examples, balancing: None }, terminal)?;
                let calibrated = calibrated.expect("the model is a classifier");
                let count = |outcome| {
                    examples.iter().filter(|example| predictor.outcome_of(example) == Some(outcome)).count()
                };
                if let fewest @ 1..FEWEST_OUTCOMES = count(true).min(count(false)) {
                    terminal.warn(format_args!("{name} has only {fewest} examples of one outcome, and a calibration needs about {FEWEST_OUTCOMES} of each"));
                }
                model.save_calibrated(&calibrated, &examples, folder)?;
                let after = predictor.evaluate_set(&name, &examples, terminal)?.metrics;
                Ok((before, after, calibrated.threshold))
            })
        })?;
        output.either(
            json!({ "dir": self.output, "threshold": threshold, "before": before, "after": after }),
            format!(
                "{}\n\nwrote {}; these scores are on the notes that the calibration was fitted on, so check \
                 it on other notes with `clinlab evaluate`",
                score_table(&[("before", &before), ("after", &after)]),
                self.output.display()
            ),
        )
    }
}
