use std::path::PathBuf;

use clap::Args;
use clinlab_experiment::{Model, compute_on};
use clinlab_spec::{Error, Result};
use serde_json::json;

use crate::{console::Console, hardware::Hardware, output::columns};

/// List the phrases that a `phrases` or `coder` model has learnt for each label
#[derive(Args)]
pub struct PhrasesCommand {
    /// The trained model: a run's folder, or a copy of its model/ subfolder
    run: PathBuf,
    /// List only this label's phrases; may be repeated
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<String>,
    /// Also list the phrases that score below 0.1, and the label titles that occur in no training note
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    hardware: Hardware,
}

/// A phrase with a lower score is a faint guess.
const LEAST_SCORE: f32 = 0.1;

/// A code may be asked for in any case, with or without its dot.
fn is_same(label: &str, asked: &str) -> bool {
    label.replace('.', "").eq_ignore_ascii_case(&asked.replace('.', ""))
}

impl PhrasesCommand {
    pub(crate) fn execute(self, Console { registry, output, terminal }: &Console) -> Result<()> {
        let (model, compute) = (Model::find(&self.run, &[], &registry.catalog)?, self.hardware.open()?);
        let predictor = compute_on(&compute, || model.open(compute.device()))?;
        let mut phrases = predictor.list_phrases().ok_or_else(|| {
            Error::input("this model has no list of phrases")
                .help("name a run of `models/phrases` or `models/coder`")
        })?;
        for label in self.labels.iter().filter(|label| !phrases.iter().any(|it| is_same(it.label, label))) {
            terminal.warn(format_args!("the model has no phrase for `{label}`"));
        }
        phrases
            .retain(|it| self.labels.is_empty() || self.labels.iter().any(|label| is_same(it.label, label)));
        let all = phrases.len();
        phrases.retain(|it| self.all || (it.notes > 0 && it.score >= LEAST_SCORE));
        if phrases.len() < all {
            terminal.say(format_args!(
                "{} low-scoring phrases and unused titles are not listed; see `--all`",
                all - phrases.len()
            ));
        }
        phrases.sort_by(|a, b| a.label.cmp(b.label).then(b.score.total_cmp(&a.score)));
        if output.json {
            return phrases.iter().try_for_each(|phrase| output.line(json!(phrase)));
        }
        let rows = phrases.iter().map(|it| {
            let sources: Vec<_> =
                it.sources.iter().map(|source| format!("{source:?}").to_lowercase()).collect();
            vec![
                it.label.into(),
                it.phrase.into(),
                format!("{:.2}", it.score),
                it.notes.to_string(),
                it.hits.to_string(),
                sources.join(", "),
            ]
        });
        output.line(columns(
            [["label", "phrase", "score", "notes", "hits", "from"].map(String::from).into()]
                .into_iter()
                .chain(rows),
        ))
    }
}
