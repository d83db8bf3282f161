use std::{path::PathBuf, time::Duration};

use clap::Args;
use clinlab_runs::Runs;
use clinlab_spec::{Error, Result, suggestion};
use clinlab_sweep::clean::{CleanOptions, find};
use indicatif::HumanBytes;
use serde_json::json;

use crate::{console::Console, flags::RunsFlag, output::near};

/// Free disk space in the runs folder.
///
/// Removes temporary files, unused cache entries and the checkpoints of pruned runs. Scores and predictions are kept.
#[derive(Args)]
pub struct CleanCommand {
    /// Clean only the runs of these specs [default: all runs, and the files that they share]
    #[arg(value_name = "SPEC")]
    specs: Vec<PathBuf>,
    #[command(flatten)]
    runs: RunsFlag,
    /// Also remove the specs' trained models, except the N with the best validation scores in each submission (one
    /// `clinlab run` command)
    #[arg(long, value_name = "N", requires = "specs")]
    keep_models: Option<usize>,
    /// Remove the cache entries that have not been used for this many days; 0 removes all entries
    #[arg(long, value_name = "DAYS", default_value_t = 7, conflicts_with = "specs")]
    cache_days: u16,
    /// List what would be removed, without removing anything
    #[arg(long)]
    dry_run: bool,
}

impl CleanCommand {
    pub(crate) fn execute(self, console @ Console { output, terminal, .. }: &Console) -> Result<()> {
        let runs = self.runs.open()?.without_caching().observed_by(terminal.shared());
        let specs: Vec<_> = self.specs.iter().map(|spec| Runs::name_of(spec).0).collect();
        if let Some(unknown) = specs.iter().find(|spec| !runs.specs().contains(spec)) {
            return Err(Error::input(format!("{} holds no runs of `{unknown}`", near(runs.root())))
                .help(suggestion(unknown, runs.specs())));
        }
        let cache_age = Duration::from_secs(u64::from(self.cache_days) * 24 * 3600);
        let mut freed = 0;
        for item in find(&runs, &CleanOptions { specs, cache_age, keep_models: self.keep_models }, terminal)?
        {
            if self.dry_run || item.remove(&runs)? {
                let mut json =
                    json!({ "kind": item.kind, "path": item.path.to_string_lossy(), "bytes": item.bytes });
                json["removed"] = (!self.dry_run).into();
                let (verb, kind) = (
                    if self.dry_run { "would remove" } else { "removed" },
                    json["kind"].as_str().unwrap_or_default(),
                );
                let text = format!(
                    "{verb} {kind:<10} {:>11}  {}",
                    HumanBytes(item.bytes).to_string(),
                    near(&item.path)
                );
                output.either(json, text)?;
                freed += item.bytes;
            }
        }
        console.summarise(format!(
            "{} {}",
            if self.dry_run { "would free" } else { "freed" },
            HumanBytes(freed)
        ))
    }
}
