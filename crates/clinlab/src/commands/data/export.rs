use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use clinlab_data::{
    Cleaning, ConllWriter, Example, ExampleSchema, GraphSummary, Linker, Prepared, TargetKind, write_brat,
    write_examples,
};
use clinlab_experiment::DataSpec;
use clinlab_runs::{LeakKind, Stored, hide_from_git, write_atomically};
use clinlab_spec::{Error, Result};
use clinlab_table::BadRows;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    Subject,
    graphs::{graph_table, link_table},
    prepare,
};
use crate::{console::Console, flags::RunsFlag, new_folder::write_folder};

const SPEC: &str = "data.toml";

/// Write a spec's prepared examples as JSON Lines, brat or CoNLL, along with a spec that reads them
#[derive(Args)]
pub struct ExportCommand {
    #[command(flatten)]
    subject: Subject,
    /// The output folder, which must be new or empty
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    /// The output format. brat and conll hold only the texts and their spans
    #[arg(long, value_enum, default_value = "jsonl")]
    format: ExportFormat,
    #[command(flatten)]
    runs: RunsFlag,
}

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
enum ExportFormat {
    Jsonl,
    Brat,
    Conll,
}

impl ExportCommand {
    pub(super) fn execute(self, console: &Console) -> Result<()> {
        let spec = self.subject.check(console)?;
        if self.format == ExportFormat::Jsonl {
            return export(&spec, &self.output, &self.runs, console);
        }
        if !spec.dataset.schema.takes_spans() {
            return Err(Error::input("only the examples of a `spans` or `multilabel` task have spans")
                .help("leave out `--format`"));
        }
        let counts = write_folder(&self.output, |folder| self.write_annotated(&spec, folder, console))?;
        let (sizes, path) = (sizes(&counts), self.output.join(SPEC));
        console.output.either(
            json!({ "spec": path, "examples": counts }),
            format!("Wrote {sizes} examples. A spec can extend {}", path.display()),
        )
    }

    /// Writes each split as brat's folder or CoNLL's file, and gives their sizes.
    fn write_annotated(
        &self,
        spec: &DataSpec,
        folder: &Path,
        console: &Console,
    ) -> Result<Map<String, Value>> {
        let corpus = prepare(spec, &self.runs, console)?.0.corpus;
        corpus.flow.iter().for_each(|stage| stage.report(&console.terminal));
        hide_from_git(folder)?;
        let (mut writer, mut counts) = (ConllWriter::default(), Map::new());
        let mut toml = format!("{}\n[data]\ntype = {}\n", spec.task_toml(), json!(self.format));
        for (name, examples) in corpus.splits().into_iter().filter(|(_, examples)| !examples.is_empty()) {
            let file = if self.format == ExportFormat::Conll { format!("{name}.conll") } else { name.into() };
            if self.format == ExportFormat::Conll {
                let documents: Vec<String> =
                    examples.iter().map(|example| writer.document(example, &example.spans)).collect();
                write_atomically(&folder.join(&file), documents.join("\n"))?;
            } else {
                examples.iter().try_for_each(|example| {
                    write_brat(&folder.join(name), example, &example.spans, &mut writer.unwritten)
                })?;
            }
            toml += &format!("{name} = \"{file}\"\n");
            counts.insert(name.into(), examples.len().into());
        }
        writer.unwritten.warn(&console.terminal);
        let lacks_span =
            |one: &&Example| one.labels.iter().any(|label| one.spans.iter().all(|span| span.label != *label));
        BadRows::from_iter(corpus.labelled().filter(lacks_span).map(|one| &one.place))
            .warn("a label has no span, and so is not written,", &console.terminal);
        write_atomically(&folder.join(SPEC), toml).map(|()| counts)
    }
}

fn sizes(counts: &Map<String, Value>) -> String {
    counts.iter().map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", ")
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
    for (key, names) in
        [("features", &corpus.features.features), ("categorical", &corpus.features.categorical)]
    {
        toml.extend(names.as_ref().map(|names| format!("columns.{key} = {}\n", json!(names))));
    }
    if let Some(cleaning) = spec.dataset.layout().cleaning.filter(|&cleaning| cleaning != Cleaning::None) {
        toml += &format!(
            "cleaning = {} # applied to the raw notes that the trained model predicts on\n",
            json!(cleaning)
        );
    }
    if let Some(linker) = &linker {
        linker.save(&dir.join(Linker::FILE))?;
        toml += &format!(
            "linker = {} # links the keywords that the trained model predicts on\n",
            json!(Linker::FILE)
        );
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

    let (kind, path) = (if corpus.synthetic { "synthetic examples" } else { "examples" }, dir.join(SPEC));
    let mut text = format!("Wrote {} {kind}. A spec can extend {}", sizes(&counts), path.display());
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
