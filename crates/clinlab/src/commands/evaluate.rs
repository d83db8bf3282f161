use std::path::PathBuf;

use clap::Args;
use clinlab_spec::Result;
use clinlab_train::Model;
use serde_json::json;

use super::{notes::Reading, score::Unseen, writing::Decoding};
use crate::{
    cli::Console,
    hardware::Hardware,
    output::{score_table, signature_lines},
};

/// Score a trained model on other labelled notes, at its stored threshold
#[derive(Args)]
pub struct Evaluate {
    /// A run's folder, or a copy of its model/
    run: PathBuf,
    /// A table like those that it was trained on; - is stdin
    file: PathBuf,
    /// Use these instead of the spec's
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    metrics: Vec<String>,
    /// What becomes of true labels that the model does not know [default: as in the spec]
    #[arg(long)]
    unseen_labels: Option<Unseen>,
    #[command(flatten)]
    decoding: Decoding,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    hardware: Hardware,
}

impl Evaluate {
    pub(crate) fn execute(self, Console { registry, output, terminal }: &Console) -> Result<()> {
        let names: Vec<_> = self.metrics.iter().map(|name| name.trim()).collect();
        let metrics = (!names.is_empty()).then(|| format!("eval.metrics={}", json!(names)));
        let unseen = self.unseen_labels.map(|unseen| format!("eval.unseen_labels={}", json!(unseen)));
        let flags = Vec::from_iter(metrics.into_iter().chain(unseen).chain(self.decoding.flags.clone()));
        let model = Model::find(&self.run, &flags, &registry.catalog)?;
        self.decoding.vet(&model)?;
        if model.is_synthetic() {
            terminal.warn("this model was trained on synthetic notes");
        }
        let examples = self.reading.read(&self.file, &model, model.answer(), terminal)?;
        let compute = self.hardware.open()?;
        compute.install(|| {
            let predictor = model.open(compute.device())?;
            let found = predictor.evaluate(&self.file.display().to_string(), &examples, terminal)?;
            signature_lines([&found.signatures]).iter().for_each(|line| terminal.say(line));
            let columns = [("model", &found.metrics), ("baseline", &found.baseline)];
            output.either(
                json!(found.metrics),
                score_table(&columns[..if found.baseline.is_empty() { 1 } else { 2 }]),
            )
        })
    }
}
