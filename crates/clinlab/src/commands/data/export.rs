use std::path::{Path, PathBuf};

use clap::Args;
use clinlab_data::{Cleaning, ExampleSchema, GraphSummary, Linker, Prepared, TargetKind, write_examples};
use clinlab_experiment::DataSpec;
use clinlab_runs::{LeakKind, Stored, hide_from_git, write_atomically};
use clinlab_spec::{Error, Result};
use serde_json::{Map, json};

use super::{
    Subject,
    graphs::{graph_table, link_table},
    prepare,
};
use crate::{console::Console, flags::RunsFlag};

const SPEC: &str = "data.toml";

/// Write a spec's prepared examples as JSON Lines, with a spec that reads them
#[derive(Args)]
pub struct ExportCommand {
    #[command(flatten)]
    subject: Subject,
    /// A new or empty folder
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    runs: RunsFlag,
}

impl ExportCommand {
    pub(super) fn execute(self, console: &Console) -> Result<()> {
        export(&self.subject.check(console)?, &self.output, &self.runs, console)
    }
}

pub(super) fn export(spec: &DataSpec, dir: &Path, runs: &RunsFlag, console: &Console) -> Result<()> {
    if dir.is_file() || dir.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::input(format!("{} is not empty, so nothing was written", dir.display()))
            .help("name a new folder"));
    }
    let (Prepared { corpus, leaks, links, linker, .. }, schema) =
        (prepare(spec, runs, console)?.0, spec.dataset.schema);
    for stage in corpus.flow.iter() {
        stage.report(&console.terminal);
    }

    hide_from_git(dir)?;
    let (mut counts, mut toml) = (Map::new(), spec.task_toml() + "\n[data]\ntype = \"files\"\n");
    let labelled = corpus.splits().map(|(name, examples)| (name, examples, schema));
    for (name, examples, schema) in
        labelled.into_iter().chain([("unlabelled", &corpus.unlabelled[..], ExampleSchema::TEXT)])
    {
        if !examples.is_empty() {
            write_examples(&dir.join(format!("{name}.jsonl")), examples, schema)?;
            toml += &format!("{name} = \"{name}.jsonl\"\n");
            counts.insert(name.into(), examples.len().into());
        }
    }
    toml += "id_spellings = \"distinct\"\n";
    if let Some(cleaning) = spec.dataset.layout().cleaning.filter(|&cleaning| cleaning != Cleaning::None) {
        toml += &format!("cleaning = {} # for the raw notes that are predicted on\n", json!(cleaning));
    }
    if let Some(linker) = &linker {
        linker.save(&dir.join(Linker::FILE))?;
        toml += &format!("linker = {} # for the keywords that are predicted on\n", json!(Linker::FILE));
    }
    if spec.resolved.value("audit.leaks").is_some_and(|policy| policy == "allow") {
        toml += "\n[audit]\nleaks = \"allow\"\n";
    }
    let mut label_rules = String::new();
    if leaks.iter().any(|leak| leak.kind == LeakKind::Fitted) {
        label_rules += "count_on = \"all\"\n";
    } else if let Some(labels) = &corpus.labels {
        write_atomically(&dir.join("labels.txt"), format!("label\n{}\n", labels.join("\n")))?;
        label_rules += "only_from = \"labels.txt\"\n";
    }
    if let Some(system) =
        corpus.code_system.filter(|_| matches!(schema.target, TargetKind::Class | TargetKind::Labels))
    {
        label_rules += &format!("code_system = {}\n", json!(system));
    }
    if !label_rules.is_empty() {
        toml += &format!("\n[labels]\n{label_rules}");
    }
    write_atomically(&dir.join(SPEC), toml)?;

    let sizes: Vec<_> = counts.iter().map(|(name, count)| format!("{count} {name}")).collect();
    let (kind, path) = (if corpus.synthetic { "synthetic examples" } else { "examples" }, dir.join(SPEC));
    let mut text = format!("Wrote {} {kind}. A spec can extend {}", sizes.join(", "), path.display());
    let mut json =
        json!({ "spec": path.to_string_lossy(), "examples": counts, "synthetic": corpus.synthetic });
    let Some(links) = links else { return console.output.either(json, text) };
    let review = links.save(dir)?;
    if let Some(linker) = linker.filter(Linker::is_fuzzy) {
        linker.save_vectors(&dir.join("characters.vec"))?;
        text += &format!("\nReview the fuzzy links in {}", review.display());
    }
    let graphs = GraphSummary::of(corpus.labelled());
    (json["links"], json["graphs"]) = (json!(links), json!(graphs));
    let report = [link_table(&links), graph_table(&graphs), text];
    console.output.either(json, report.join("\n\n"))
}
