use std::path::PathBuf;

use clap::Args;
use clinlab_experiment::DataSpec;
use clinlab_spec::{Override, Result};
use serde_json::json;

use super::export::export;
use crate::{
    console::Console,
    flags::{Overrides, RunsFlag},
};

/// Give keywords and abstracts the triples that a knowledge graph has between their keywords
#[derive(Args)]
pub struct LinkCommand {
    /// A table with keywords and text
    file: PathBuf,
    /// The knowledge graph: a table of triples, CMeKG's JSON, or PubTator files
    #[arg(long, value_name = "FILE")]
    graph: PathBuf,
    /// A new or empty folder
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    /// What FILE is: table, pubmedqa or csl [default: table]
    #[arg(long, value_name = "FORM")]
    documents: Option<String>,
    /// The encoding of FILE if it is not UTF-8, such as gbk; the graph's is --set data.graph_encoding
    #[arg(long)]
    encoding: Option<String>,
    /// Also make fuzzy links that score above this, such as 0.7 [default: 1, which makes none]
    #[arg(long)]
    threshold: Option<f64>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    runs: RunsFlag,
}

impl LinkCommand {
    pub(super) fn execute(self, console: &Console) -> Result<()> {
        let given = [
            ("data.path", Some(json!(self.file.to_string_lossy()))),
            ("data.graph", Some(json!(self.graph.to_string_lossy()))),
            ("data.documents", self.documents.map(|form| json!(form))),
            ("data.encoding", self.encoding.map(|name| json!(name))),
            ("data.threshold", self.threshold.map(|threshold| json!(threshold))),
        ];
        let flags = given
            .into_iter()
            .filter_map(|(key, value)| Some(Override::set(key, value?).to_flag()))
            .chain(self.overrides.flags);
        let spec = console.registry.parse(
            "data link",
            "task.type = 'generation'\ndata.type = 'linked'",
            &Vec::from_iter(flags),
        )?;
        export(&DataSpec::check(spec)?, &self.output, &self.runs, console)
    }
}
