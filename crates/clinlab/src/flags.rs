//! The flags that several commands share.

use std::{collections::BTreeSet, path::PathBuf};

use clap::Args;
use clinlab_runs::Runs;
use clinlab_spec::{Result, Selection};

#[derive(Args)]
pub(crate) struct RunsFlag {
    /// The runs folder, which holds all runs and the cache
    #[arg(long, value_name = "DIR", default_value = "runs")]
    runs: PathBuf,
}

impl RunsFlag {
    pub fn open(&self) -> Result<Runs> {
        Runs::at(&self.runs)
    }
}

#[derive(Args)]
pub(crate) struct Choices {
    /// Override one key of the spec, such as encoder.hidden=128; may be repeated.
    ///
    /// If the sweep varies that key, only the given value is used. With the prefix VARIANT:, only that variant changes.
    #[arg(long = "set", value_name = "[VARIANT:]KEY=VALUE")]
    flags: Vec<String>,
    /// Use only this variant of the sweep; may be repeated
    #[arg(long = "variant", value_name = "NAME")]
    variants: Vec<String>,
    /// Use this seed instead of the spec's seeds; may be repeated
    #[arg(long = "seed", value_name = "N", value_parser = clap::value_parser!(u64).range(..=i64::MAX as u64))]
    seeds: Vec<u64>,
}

impl Choices {
    pub fn selection(&self) -> Selection {
        let seeds = self.seeds.iter().copied().collect::<BTreeSet<_>>().into_iter().collect();
        Selection { flags: self.flags.clone(), variants: self.variants.clone(), seeds }
    }
}

#[derive(Args)]
pub(crate) struct Overrides {
    /// Override one key of the spec, such as encoder.hidden=128; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub flags: Vec<String>,
}
