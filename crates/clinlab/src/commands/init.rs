use std::{fs, path::PathBuf};

use clap::Args;
use clinlab_data::{Example, ExampleSchema, Source};
use clinlab_runs::Silent;
use clinlab_spec::{AtPath, Error, Result, json_schema};
use serde_json::json;

use crate::{Registry, console::Console};

const QUICK_START: &str = include_str!("../../../../experiments/quickstart.toml");
const SWEEP: &str = include_str!("../../../../experiments/sweep.toml");
const MY_NOTES: &str = include_str!("../../starter/my-notes.toml");
const SAMPLE: &str =
    "data = { type = 'synthetic', train_notes = 300, valid_notes = 60, test_notes = 60, labels = 12 }";

/// Start a project whose specs run as they are
#[derive(Args)]
pub struct InitCommand {
    /// The folder, which is created if need be
    dir: PathBuf,
}

/// Invented notes, in the form that a user's own should take.
fn sample_files(registry: &Registry) -> Result<[(&'static str, String); 3]> {
    let mut spec = registry.parse("the sample", SAMPLE, &[])?;
    let source = spec.component::<dyn Source>();
    let corpus = spec.finish(source)?.0.load(ExampleSchema::LABELS, &Silent)?;
    let line = |note: &Example| {
        format!("{}\n", json!({ "id": note.id, "text": note.text, "labels": note.labels, "synthetic": true }))
    };
    let splits = [
        ("data/train.jsonl", corpus.train),
        ("data/valid.jsonl", corpus.valid),
        ("data/test.jsonl", corpus.test),
    ];
    Ok(splits.map(|(name, notes)| (name, notes.iter().map(line).collect())))
}

impl InitCommand {
    pub(crate) fn execute(self, Console { registry, output, .. }: &Console) -> Result<()> {
        let mut files = vec![
            ("experiments/quickstart.toml", QUICK_START.into()),
            ("experiments/sweep.toml", SWEEP.into()),
            ("experiments/my-notes.toml", MY_NOTES.into()),
            ("registry/schema.json", format!("{:#}\n", json_schema(&registry.catalog, &registry.entries))),
            ("data/.gitignore", "# Clinical notes do not belong in version control.\n*\n".into()),
        ];
        files.extend(sample_files(registry)?);
        let paths: Vec<_> = files.iter().map(|(name, _)| self.dir.join(name)).collect();
        if let Some(path) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
            return Err(Error::input(format!("{} exists already, so nothing was written", path.display()))
                .help("name a new folder"));
        }
        for (path, (_, text)) in paths.iter().zip(&files) {
            path.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(path, text))
                .writing(path)?;
        }
        let names: Vec<_> = files.iter().map(|(name, _)| *name).collect();
        let dir = self.dir.display().to_string();
        let text = format!(
            "Wrote, in {dir}:\n  {}\nTry there: clinlab run experiments/quickstart.toml",
            names.join("\n  ")
        );
        output.either(json!({ "dir": dir, "files": names }), text)
    }
}
