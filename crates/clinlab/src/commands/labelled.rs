//! Labelled notes that a trained model is scored or calibrated on.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use clinlab_data::{Example, InputKind, check_has_labels};
use clinlab_experiment::Model;
use clinlab_runs::{FlowStep, Leak};
use clinlab_spec::{Error, InputPaths, Result};

use super::notes::ReadFlags;
use crate::terminal::Terminal;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Leaks {
    /// Stop with an error
    Refuse,
    /// Leave these notes out, and report how many there were
    Exclude,
    /// Score these notes with the others, which inflates the scores
    Allow,
}

#[derive(Args)]
pub struct LabelledFlags {
    /// A table of ids and labels, if the notes' files have no labels; may be repeated
    #[arg(long = "label-file", value_name = "FILE")]
    label_files: Vec<PathBuf>,
    /// What to do about data leakage: notes whose patient or text the model was trained on
    #[arg(long, value_enum, default_value = "refuse")]
    leaks: Leaks,
    #[command(flatten)]
    reading: ReadFlags,
}

/// What messages call the set that `files` hold.
pub fn set_name(files: &[PathBuf]) -> String {
    InputPaths::from(files.to_vec()).name().display().to_string()
}

impl LabelledFlags {
    /// Reads `files` as one set, for the model that the user named as `run`.
    pub fn read(
        &self,
        files: &[PathBuf],
        run: &std::path::Path,
        model: &Model,
        terminal: &Terminal,
    ) -> Result<Vec<Example>> {
        if model.is_synthetic() {
            terminal.warn("this model was trained on synthetic notes");
        }
        let mut examples = self.reading.read(files, &self.label_files, model, model.schema(), terminal)?;
        check_has_labels("the file", &examples, model.schema())?;
        model.link(&mut examples, terminal)?;
        if model.schema().input != InputKind::TextPair {
            self.audit(&set_name(files), &run.display().to_string(), model, &mut examples, terminal)?;
        }
        Ok(examples)
    }

    /// Compares `examples` with the model's training data, and deals with the overlap as `--leaks` says.
    fn audit(
        &self,
        file: &str,
        run: &str,
        model: &Model,
        examples: &mut Vec<Example>,
        terminal: &Terminal,
    ) -> Result<()> {
        let Some(seen) = model.training_record()? else {
            terminal.warn(format_args!(
                "unknown provenance: {run} has no record of its training data, so it may have been trained \
                 on these notes"
            ));
            return Ok(());
        };
        if !seen.is_complete() {
            terminal
                .warn(format_args!("unknown provenance: part of what {run} was trained on is not recorded"));
        }
        if self.leaks == Leaks::Exclude {
            let mut stage = FlowStep::new("examples", examples.len());
            stage.remove(examples, "the model was trained on it", |example| seen.was_trained_on(example));
            if examples.is_empty() {
                return Err(Error::input(format!("{run} was trained on every example of {file}"))
                    .help("name a file of held-out notes"));
            }
            stage.report(terminal);
        }
        let leaks = seen.training_leaks(file, examples, run);
        if self.leaks == Leaks::Refuse {
            let help = "pass `--leaks exclude` to score only the other examples, or `--leaks allow` to \
                accept inflated scores";
            Leak::refuse(&leaks, help)?;
        }
        for leak in leaks.iter().chain(&seen.validation_leaks(file, examples, run)) {
            terminal.warn(&leak.message);
        }
        Ok(())
    }
}
