//! `clinlab data`.

mod export;
mod fetch;
mod graphs;
mod inspect;
mod link;
mod synth;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use clinlab_data::{Prepared, TargetKind};
use clinlab_experiment::DataSpec;
use clinlab_runs::{Cache, Fingerprint};
use clinlab_spec::{Result, Selection, Sweep};
use clinlab_sweep::{label, point_of};

use crate::{
    console::Console,
    flags::{Overrides, RunsFlag},
};

/// Inspect, export, simulate, download or link data
#[derive(Subcommand)]
pub enum DataCommand {
    Inspect(inspect::InspectCommand),
    Export(export::ExportCommand),
    Synth(synth::SynthCommand),
    Fetch(fetch::FetchCommand),
    Link(link::LinkCommand),
}

impl DataCommand {
    pub(crate) fn execute(self, console: &Console) -> Result<()> {
        match self {
            Self::Inspect(command) => command.execute(console),
            Self::Export(command) => command.execute(console),
            Self::Synth(command) => command.execute(console),
            Self::Link(command) => command.execute(console),
            Self::Fetch(command) => command.execute(console),
        }
    }
}

#[derive(Args)]
struct Subject {
    /// A spec, or a data card (a registry entry for a dataset) such as data/mimic3-50
    spec: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    /// If the spec is a sweep, use this variant instead of the first
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
}

impl Subject {
    fn check(&self, Console { registry, terminal, .. }: &Console) -> Result<DataSpec> {
        let (name, flags) = (self.spec.to_string_lossy(), self.overrides.flags.clone());
        if !self.spec.is_file() && !name.ends_with(".toml") {
            return DataSpec::check(registry.entry(&name, &flags)?);
        }
        let selection =
            Selection { flags, variants: self.variant.iter().cloned().collect(), seeds: Vec::new() };
        let sweep = Sweep::load(&self.spec, &selection, &registry.catalog, &registry.entries)?;
        let (variant, points) = (&sweep.variants[0], sweep.variants[0].points());
        let point = points.first().cloned().unwrap_or_default();
        if sweep.variants.len() > 1 || points.len() > 1 {
            let first = label(&variant.name, &point_of(&point));
            terminal.say(format_args!(
                "this is the data of the sweep's point {first}; choose another point with `--variant` and `--set`"
            ));
        }
        DataSpec::check(variant.spec(&point))
    }
}

fn prepare(spec: &DataSpec, runs: &RunsFlag, console: &Console) -> Result<(Prepared, Cache)> {
    let cache = runs.open()?.cache();
    console.terminal.stop_gently()?;
    spec.dataset.find_inputs(&spec.resolved)?;
    let inputs = Fingerprint::of_all(&spec.resolved.inputs, |path| cache.digest(path))?;
    let data = spec.dataset.prepare(&spec.resolved, &inputs, &cache, &console.terminal)?;
    data.corpus.check_usable()?;
    if spec.dataset.schema.target == TargetKind::Binary {
        data.corpus.check_outcomes()?;
    }
    Ok((data, cache))
}
