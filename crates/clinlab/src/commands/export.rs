use std::{fs, path::PathBuf};

use clap::Args;
use clinlab_data::Cleaning;
use clinlab_experiment::{Model, cannot_open, compute_on};
use clinlab_kernels::{Compute, DeviceChoice};
use clinlab_runs::create_private_dir;
use clinlab_spec::{AtPath, Error, Result};
use clinlab_tasks::{Exported, NO_HEAD};
use serde_json::json;

use crate::console::Console;

/// Write a trained transformer, with its head, labels and tokenizer, as a folder that the transformers library opens
#[derive(Args)]
pub struct ExportCommand {
    /// A run's folder, or a copy of its model/
    run: PathBuf,
    /// The folder to write, which must be new or empty
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
}

impl ExportCommand {
    pub(crate) fn execute(self, Console { registry, output, terminal }: &Console) -> Result<()> {
        let model = Model::find(&self.run, &[], &registry.catalog)?;
        let Exported { form, lacks_head, mut differences, .. } = self.write(&model)?;
        if model.is_synthetic() {
            terminal.warn("this model was trained on synthetic notes");
        }
        if let Some(cleaning) = model.layout().cleaning.filter(|&cleaning| cleaning != Cleaning::None) {
            differences.push(format!("the model reads notes after the {} cleaning", json!(cleaning)));
        }
        if lacks_head {
            terminal.warn(NO_HEAD);
        }
        for difference in &differences {
            terminal.say(format_args!("note: {difference}"));
        }
        let class = form.auto_class();
        output.either(
            json!({ "output": self.output, "class": class, "lacks_head": lacks_head, "notes": differences }),
            format!("wrote {}, which opens in transformers as {class}", self.output.display()),
        )
    }

    /// Writes the folder whole or not at all.
    fn write(&self, model: &Model) -> Result<Exported> {
        let target = std::path::absolute(&self.output).writing(&self.output)?;
        if target.exists() && fs::read_dir(&target).map_or(true, |mut entries| entries.next().is_some()) {
            return Err(Error::input(format!("{} exists, and is no empty folder", self.output.display()))
                .help("name a new folder, or remove this one"));
        }
        let parent = target.parent().unwrap_or(&target);
        create_private_dir(parent)?;
        let temporary = tempfile::tempdir_in(parent).writing(parent)?;
        let compute =
            Compute::open(DeviceChoice::Cpu, None).map_err(|cause| cannot_open(DeviceChoice::Cpu, cause))?;
        let exported = compute_on(&compute, || model.open(compute.device())?.export_to(temporary.path()))?;
        fs::rename(temporary.path(), &target).writing(&target)?;
        Ok(exported)
    }
}
