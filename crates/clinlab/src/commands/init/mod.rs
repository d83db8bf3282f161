mod draft;
mod folder;
mod grid;
mod table;

use std::{
    fs,
    path::{Path, PathBuf},
};

use clap::Args;
use clinlab_data::{Example, ExampleSchema, Source};
use clinlab_runs::Silent;
use clinlab_spec::{AtPath, Error, Result, json_schema};
use clinlab_table::{Format, SetIn, TableOptions, plain_name};
use serde_json::json;

use crate::{Registry, console::Console};

const QUICK_START: &str = include_str!("../../../../../experiments/quickstart.toml");
const SWEEP: &str = include_str!("../../../../../experiments/sweep.toml");
const MY_NOTES: &str = include_str!("../../../starter/my-notes.toml");
const SCHEMA: &str = "registry/schema.json";
const SAMPLE: &str =
    "data = { type = 'synthetic', train_notes = 300, valid_notes = 60, test_notes = 60, labels = 12 }";

/// Create a project with ready-to-run specs, on synthetic notes or on your own
#[derive(Args)]
pub struct InitCommand {
    /// The project's folder, which is created if it does not exist
    dir: PathBuf,
    /// Guess a spec for the notes in this file or folder, with a comment that explains each guess
    #[arg(long, value_name = "PATH")]
    from: Option<PathBuf>,
    /// The format of the `--from` notes, if their extension does not give it
    #[arg(long, requires = "from")]
    format: Option<Format>,
    /// The encoding of the `--from` notes if it is not UTF-8, such as windows-1252
    #[arg(long, requires = "from")]
    encoding: Option<String>,
    /// Whether the first row of the `--from` table names its columns [default: guessed from that row]
    #[arg(long, value_name = "true|false", requires = "from")]
    header: Option<bool>,
    /// The sheet to read, if `--from` is an Excel workbook [default: the sheet with the most text]
    #[arg(long, value_name = "NAME", requires = "from")]
    sheet: Option<String>,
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
    /// Writes `files` into the folder, unless one is there already.
    fn write(&self, files: &[(&str, String)]) -> Result<()> {
        let paths: Vec<_> = files.iter().map(|(name, _)| self.dir.join(name)).collect();
        if let Some(path) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
            return Err(Error::input(format!("{} exists already, so nothing was written", path.display()))
                .help("name a new folder"));
        }
        for (path, (_, text)) in paths.iter().zip(files) {
            path.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(path, text))
                .writing(path)?;
        }
        Ok(())
    }

    /// The name and the text of a spec for the notes at `from`, and the error that reading them with it gives, if any.
    fn spec_for(&self, from: &Path, registry: &Registry) -> Result<(String, String, Option<Error>)> {
        let from = std::path::absolute(from).and_then(|path| path.metadata().map(|_| path)).reading(from)?;
        let (format, encoding, sheet) = (self.format, self.encoding.clone(), self.sheet.clone());
        let options = TableOptions {
            format,
            header: self.header,
            encoding,
            sheet,
            set_in: SetIn::Flags,
            ..TableOptions::default()
        };
        let draft = folder::guess(&from, &options)?;
        let (text, stem) =
            (draft.to_toml(), plain_name(&from).file_stem().unwrap_or_default().to_string_lossy());
        let words: Vec<_> =
            stem.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
        let name =
            format!("experiments/{}.toml", if words.is_empty() { "notes".into() } else { words.join("-") });
        let read = registry.parse(&name, &text, &[]).and_then(|mut spec| {
            let source = spec.component::<dyn Source>();
            spec.finish(source)?.0.load(draft.schema(), &Silent)
        });
        Ok((name, text, read.err()))
    }

    pub(crate) fn execute(self, Console { registry, output, .. }: &Console) -> Result<()> {
        let schema = (SCHEMA, format!("{:#}\n", json_schema(&registry.catalog, &registry.entries)));
        let own = self.from.as_deref().map(|from| self.spec_for(from, registry)).transpose()?;
        let mut files = Vec::new();
        if let Some((name, text, _)) = &own {
            files.push((name.as_str(), text.clone()));
            files.extend(Some(schema).filter(|_| !self.dir.join(SCHEMA).exists()));
        } else {
            files.extend([
                ("experiments/quickstart.toml", QUICK_START.into()),
                ("experiments/sweep.toml", SWEEP.into()),
                ("experiments/my-notes.toml", MY_NOTES.into()),
                schema,
                ("data/.gitignore", "# Clinical notes do not belong in version control.\n*\n".into()),
            ]);
            files.extend(sample_files(registry)?);
        }
        self.write(&files)?;
        let (names, spec): (Vec<_>, _) =
            (files.iter().map(|(name, _)| *name).collect(), self.dir.join(files[0].0));
        if let Some((_, _, Some(error))) = &own {
            let message = format!(
                "wrote {}, but that spec cannot read the notes yet: {}",
                spec.display(),
                error.message()
            );
            return Err(Error::input(message).help(error.remedy()));
        }
        let dir = self.dir.display().to_string();
        let next = if own.is_some() {
            "Check the spec's guesses, then run in that folder"
        } else {
            "Try this in that folder"
        };
        let text = format!("Wrote, in {dir}:\n  {}\n{next}: clinlab run {}", names.join("\n  "), names[0]);
        output.either(json!({ "dir": dir, "files": names, "spec": spec }), text)
    }
}
