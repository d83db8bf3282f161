use std::{fs, path::PathBuf, time::Duration};

use clap::Args;
use clinlab_experiment::{EnsembleConfig, Experiment, Model};
use clinlab_runs::{Fingerprint, Outcome, Plan, RunFolder, RunRequest, Runs, entries};
use clinlab_spec::{AtPath, DEFAULT_VARIANT, Error, Result, Spec, escape_path};
use serde_json::{Map, json};

use crate::{
    Registry, console::Console, flags::Overrides, hardware::Hardware, new_folder::write_folder,
    output::score_table, terminal::Terminal,
};

/// Combine trained models into an ensemble.
///
/// The decision threshold is tuned again, on the first run's validation split.
#[derive(Args)]
pub struct EnsembleCommand {
    /// The runs' folders. After the first, a copy of a run's model/ subfolder is also accepted
    #[arg(value_name = "RUN", num_args = 2.., required = true)]
    runs: Vec<PathBuf>,
    /// The output folder, which must be new or empty
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    /// A weight for each run, in order [default: all equal]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = weight)]
    weights: Vec<f64>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    hardware: Hardware,
}

fn weight(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|weight| EnsembleConfig::WEIGHTS.contains(weight))
        .ok_or("write a positive number, such as 2")
}

impl EnsembleCommand {
    /// The ensemble of the runs, on the data of the first.
    fn experiment(&self, registry: &Registry, terminal: &Terminal) -> Result<Experiment> {
        if !self.weights.is_empty() && self.weights.len() != self.runs.len() {
            let message = format!("there are {} runs and {} weights", self.runs.len(), self.weights.len());
            return Err(Error::input(message).help("give one weight for each run"));
        }
        let (mut members, mut weights, mut schemas) = (Map::new(), Map::new(), Vec::new());
        let mut first = None;
        for (number, run) in self.runs.iter().enumerate() {
            let model = Model::find(run, &[], &registry.catalog)?;
            if model.training_record()?.is_none() {
                terminal.warn(format_args!(
                    "unknown provenance: {} has no record of its training data, so it may have been trained \
                     on the held-out notes",
                    run.display()
                ));
            }
            schemas.push(model.schema());
            if schemas[0] != schemas[number] {
                return Err(Error::input(format!(
                    "{} was trained for a different task from {}",
                    run.display(),
                    self.runs[0].display()
                ))
                .help("combine only models of the same task"));
            }
            let folder = model.folder().canonicalize().reading(run)?;
            members.insert(format!("{number:03}"), escape_path(&folder.to_string_lossy()).into());
            first.get_or_insert(folder);
            weights.extend(self.weights.get(number).map(|&weight| (format!("{number:03}"), json!(weight))));
        }
        let first = first.unwrap_or_default();
        let Some(run) =
            first.parent().filter(|run| first.ends_with(RunFolder::MODEL) && run.join("spec.toml").exists())
        else {
            return Err(Error::input(format!(
                "{} is a model without its run's folder, so its validation split is unknown",
                self.runs[0].display()
            ))
            .help("give a whole run's folder as the first run"));
        };
        let mut tables = EnsembleConfig::tables(registry.resolver().resolve_stored(run)?.tables(), members);
        tables["ensemble"]["weights"] = weights.into();
        let text = toml::to_string(&tables)
            .map_err(|cause| Error::input(format!("the weights cannot be written: {cause}")))?;
        Experiment::check(Spec::parse(
            "the ensemble",
            &text,
            &self.overrides.flags,
            &registry.catalog,
            &registry.entries,
        )?)
    }

    pub(crate) fn execute(self, Console { registry, output, terminal }: &Console) -> Result<()> {
        let (experiment, compute) = (self.experiment(registry, terminal)?, self.hardware.open()?);
        experiment.find_inputs()?;
        // The ensemble is a run like any other, in a runs folder of its own, from which it is then taken.
        let Outcome { results, .. } = write_folder(&self.output, |folder| {
            let scratch = tempfile::tempdir_in(folder).writing(folder)?;
            let runs = Runs::at(scratch.path())?;
            let plan = Plan::new(
                experiment.resolved(),
                Fingerprint::of_all(&experiment.resolved().inputs, |path| runs.cache().digest(path))?,
            );
            let dir = runs.path_of("ensemble", DEFAULT_VARIANT, plan.seed, &plan.id);
            let lease = runs.leases(&dir).try_acquire(&dir)?.expect("no other process knows the folder");
            let request = RunRequest {
                plan,
                runs,
                dir,
                variant: DEFAULT_VARIANT.into(),
                force: None,
                last_epoch: None,
                twin: None,
                needs_model: true,
                checkpoint_every: Duration::MAX,
            };
            let mut outcome = experiment.run(&request, lease, &compute, None, terminal)?;
            if let Some(error) = outcome.error.take() {
                return Err(error);
            }
            for file in entries(&outcome.dir) {
                fs::rename(&file, folder.join(file.file_name().unwrap_or_default())).writing(folder)?;
            }
            Ok(outcome)
        })?;
        let mut table: Vec<_> = results.sets.iter().map(|(name, scores)| (name.as_str(), scores)).collect();
        table.sort_by_key(|&(name, _)| (name != "valid", name != "test"));
        output.either(
            json!({ "dir": self.output, "members": self.runs.len(), "metrics": results.sets }),
            format!(
                "{}\n\nwrote {}, an ensemble of {} models",
                score_table(&table),
                self.output.display(),
                self.runs.len()
            ),
        )
    }
}
