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

/// Link each document's keywords to a knowledge graph, and add the triples that connect them
#[derive(Args)]
pub struct LinkCommand {
    /// The documents: a table with keywords and text, such as abstracts
    file: PathBuf,
    /// The knowledge graph: a table of triples, CMeKG's JSON, or PubTator files
    #[arg(long, value_name = "FILE")]
    graph: PathBuf,
    /// The output folder, which must be new or empty
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    /// The format of the documents: table, pubmedqa or csl [default: table]
    #[arg(long, value_name = "FORM")]
    documents: Option<String>,
    /// The encoding of the documents if it is not UTF-8, such as gbk. For the graph, use `--set
    /// data.graph_encoding=NAME`
    #[arg(long)]
    encoding: Option<String>,
    /// Also link keywords by fuzzy matches that score above this value, such as 0.7 [default: 1, which turns fuzzy
    /// matching off]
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
