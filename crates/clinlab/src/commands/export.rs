use std::{
    fs,
    path::{Path, PathBuf},
};

use clap::Args;
use clinlab_data::Cleaning;
use clinlab_experiment::{Model, cannot_open, compute_on};
use clinlab_kernels::{Compute, DeviceChoice};
use clinlab_runs::write_atomically;
use clinlab_spec::{AtPath, Result};
use clinlab_tasks::{Exported, NO_HEAD};
use serde_json::json;

use crate::{console::Console, new_folder::write_folder};

/// Export a trained transformer for the Hugging Face transformers library.
///
/// Writes a folder with the model, its head, its labels and its tokenizer.
#[derive(Args)]
pub struct ExportCommand {
    /// The trained model: a run's folder, or a copy of its model/ subfolder
    run: PathBuf,
    /// The output folder, which must be new or empty
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
}

impl ExportCommand {
    pub(crate) fn execute(self, Console { registry, output, terminal }: &Console) -> Result<()> {
        let model = Model::find(&self.run, &[], &registry.catalog)?;
        let Exported { form, lacks_head, differences, .. } =
            write_folder(&self.output, |folder| export(&model, folder))?;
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
}

/// Writes the model, with what its user must know in its README.
fn export(model: &Model, folder: &Path) -> Result<Exported> {
    let compute =
        Compute::open(DeviceChoice::Cpu, None).map_err(|cause| cannot_open(DeviceChoice::Cpu, cause))?;
    let mut exported = compute_on(&compute, || model.open(compute.device())?.export_to(folder))?;
    if let Some(cleaning) = model.layout().cleaning.filter(|&cleaning| cleaning != Cleaning::None) {
        exported.differences.push(format!("the model reads notes after the {} cleaning", json!(cleaning)));
    }
    if model.is_synthetic() {
        exported.differences.push("the model was trained on synthetic notes".into());
    }
    let path = folder.join("README.md");
    let notes: String = exported.differences.iter().map(|note| format!("\nNote: {note}.\n")).collect();
    write_atomically(&path, fs::read_to_string(&path).reading(&path)? + &notes)?;
    Ok(exported)
}
