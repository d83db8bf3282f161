use std::path::PathBuf;

use clap::Args;
use clinlab_data::{DataSummary, GraphSummary, Hierarchy, Prepared, SetSummary, Spread};
use clinlab_runs::FlowStep;
use clinlab_spec::{ErrorKind, Result};
use clinlab_text::{Units, plain_words};
use serde_json::{Map, json};

use super::{
    Subject,
    graphs::{graph_table, link_table},
    prepare,
};
use crate::{console::Console, flags::RunsFlag, output::columns};

/// Show statistics of a spec's data, and audit it for data leakage
#[derive(Args)]
pub struct InspectCommand {
    #[command(flatten)]
    subject: Subject,
    /// Show this many of the most frequent labels; `--json` gives all labels
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// Read the codes' titles and hierarchy from this file; may be repeated
    #[arg(long, value_name = "FILE")]
    titles: Vec<PathBuf>,
    #[command(flatten)]
    runs: RunsFlag,
}

fn flow_table(flow: &[FlowStep]) -> String {
    let mut rows = Vec::new();
    for stage in flow {
        rows.push(vec![stage.what.clone(), stage.count.to_string()]);
        rows.extend(
            stage.excluded.iter().map(|it| vec![format!("  {}", it.reason), format!("-{}", it.count)]),
        );
        rows.extend((!stage.excluded.is_empty()).then(|| vec!["  kept".into(), stage.kept().to_string()]));
    }
    columns(rows)
}

fn set_table(sets: &[SetSummary], units: Units, has_cuts: bool, has_labels: bool) -> String {
    fn percent(rate: f64) -> String {
        format!("{:.2}%", 100.0 * rate)
    }
    type Row<'a> = (&'a str, fn(&SetSummary) -> String);
    let tokens = if units == Units::Ngrams { "n-grams" } else { "tokens" };
    let [fewest, truncated, unknown] =
        [format!("{tokens}: fewest"), format!("truncated {tokens}"), format!("unknown {tokens}")];
    let rows: [Row; 7] = [
        ("", |set| set.name.clone()),
        ("examples", |set| set.examples.to_string()),
        ("patients", |set| if set.patients == 0 { "unknown".into() } else { set.patients.to_string() }),
        (&fewest, |set| set.tokens.min.to_string()),
        ("  median", |set| set.tokens.median.to_string()),
        ("  95th percentile", |set| set.tokens.p95.to_string()),
        ("  most", |set| set.tokens.max.to_string()),
    ];
    let of_cuts: [Row; 3] = [
        ("truncated notes", |set| set.truncated.to_string()),
        (&truncated, |set| percent(set.truncated_token_share)),
        (&unknown, |set| percent(set.unknown_token_share)),
    ];
    let of_labels: [Row; 3] = [
        ("labels", |set| set.labels.to_string()),
        ("  unseen in training", |set| set.unseen_labels.to_string()),
        ("  mean per example", |set| format!("{:.2}", set.labels_per_example)),
    ];
    let of_spans: Row = ("spans", |set| set.spans.values().sum::<usize>().to_string());
    let shown = rows
        .iter()
        .chain(of_cuts.iter().filter(|_| has_cuts))
        .chain(of_labels.iter().filter(|_| has_labels))
        .chain(sets.iter().any(|set| !set.spans.is_empty()).then_some(&of_spans));
    columns(shown.map(|&(name, cell)| [name.into()].into_iter().chain(sets.iter().map(cell)).collect()))
}

fn target_table(sets: &[SetSummary]) -> String {
    let mut rows = vec![["target", "least", "median", "mean", "most"].map(String::from).to_vec()];
    for set in sets {
        if let Some(Spread { min, median, mean, max, .. }) = &set.targets {
            let numbers = [min, median, mean, max].map(|number| format!("{number:.4}"));
            rows.push([set.name.clone()].into_iter().chain(numbers).collect());
        }
    }
    columns(rows)
}

fn label_table(DataSummary { sets, labels, hierarchy, .. }: &DataSummary, top: usize) -> String {
    let header = ["label".into()].into_iter().chain(sets.iter().map(|set| set.name.clone())).collect();
    let rows = labels.iter().take(top).map(|label| {
        let counts = sets.iter().map(|set| {
            let count = label.counts[&set.name];
            let share = 100.0 * count as f64 / set.examples as f64;
            match set.spans.get(&label.label) {
                Some(spans) => format!("{count} ({share:.1}%), spans: {spans}"),
                None => format!("{count} ({share:.1}%)"),
            }
        });
        [label.label.escape_debug().to_string()]
            .into_iter()
            .chain(counts)
            .chain(label.title.clone())
            .collect()
    });
    let mut text = columns([header].into_iter().chain(rows));
    if labels.len() > top {
        let bands = [(0, 0, "0"), (1, 9, "1-9"), (10, 99, "10-99"), (100, usize::MAX, "100 or more")];
        let bands = bands.map(|(least, most, name)| {
            format!(
                "{name}: {}",
                labels.iter().filter(|label| (least..=most).contains(&label.counts["train"])).count()
            )
        });
        text += &format!(
            "\n\n{} labels, by their number of training examples. {}.",
            labels.len(),
            bands.join("; ")
        );
    }
    if let Some(Hierarchy { untitled, categories, chapters, .. }) = hierarchy {
        let chapters = if *chapters > 0 { format!(" Chapters: {chapters}.") } else { String::new() };
        text += &format!("\nLabels without a title: {untitled}. Categories: {categories}.{chapters}");
    }
    text
}

fn verdict(data: &Prepared) -> String {
    let patients = data.corpus.labelled().any(|example| example.patient.is_some());
    let caveat = if patients {
        ""
    } else {
        " The data names no patients, so it could not be checked for patients who are in two splits."
    };
    let excluded: usize = data.corpus.flow.iter().map(FlowStep::excluded_leaks).sum();
    match data.leaks.len() {
        0 if excluded > 0 => {
            format!("No leak remains. Examples left out to prevent leaks: {excluded}.{caveat}")
        }
        0 => format!("The audit found no leak.{caveat}"),
        1 => format!("The audit found 1 leak; see the warning.{caveat}"),
        count => format!("The audit found {count} leaks; see the warnings.{caveat}"),
    }
}

impl InspectCommand {
    pub(super) fn execute(self, console @ Console { output, terminal, .. }: &Console) -> Result<()> {
        let spec = self.subject.check(console)?;
        let book = spec.dataset.code_book(&self.titles)?;
        let (data, cache) = prepare(&spec, &self.runs, console)?;

        for caveat in spec.caveats.iter() {
            terminal.warn(caveat);
        }
        let graphs = spec.dataset.schema.has_graph().then(|| GraphSummary::of(data.corpus.labelled()));
        let whole = graphs.as_ref().map(|_| data.corpus.spelt_out());
        let texts = whole.as_ref().unwrap_or(&data.corpus);
        let vocabulary = match spec.tokenizer.fit(texts, &cache, terminal) {
            // When few notes are left, the flow that says why is what the user needs to see.
            Err(error) if error.kind() == ErrorKind::Input && spec.tokenizer.units() == Units::Words => {
                let every_word = plain_words().fit(texts, &cache, terminal)?;
                let (cause, remedy) = (error.message(), error.remedy());
                terminal.warn(format!("{cause}, so these figures count every word. To train, {remedy}"));
                every_word
            }
            fitted => fitted?,
        };
        let summary = DataSummary::of(&data, spec.dataset.schema, &*vocabulary, &book);

        let (corpus, words) = (&data.corpus, vocabulary.tokens().len());
        let set_json = |set: &SetSummary| {
            let mut json = json!(set);
            if let Some(fields) = json.as_object_mut().filter(|_| spec.has_other_tokens) {
                fields.retain(|name, _| !name.starts_with("truncated") && name != "unknown_token_share");
            }
            (set.name.clone(), json)
        };
        let json = json!({
            "name": spec.dataset.card.name,
            "synthetic": corpus.synthetic,
            "flow": corpus.flow,
            "counts": data.counts,
            "published": spec.dataset.card.counts,
            "sets": Map::from_iter(summary.sets.iter().map(set_json)),
            "unlabelled": corpus.unlabelled.len(),
            "vocabulary": words,
            "labels": summary.labels,
            "hierarchy": summary.hierarchy,
            "graphs": graphs,
            "links": data.links,
            "leaks": data.leaks,
        });
        let synthetic = if corpus.synthetic { "\nThe notes are synthetic." } else { "" };
        let sizes = format!("Vocabulary: {words}. Unlabelled notes: {}.", corpus.unlabelled.len());
        let has_numbers = summary.sets.iter().any(|set| set.targets.is_some());
        let answers = match &graphs {
            Some(graphs) => graph_table(graphs),
            None if has_numbers => target_table(&summary.sets),
            None if spec.dataset.schema.generates_text() => {
                format!(
                    "References: {}.",
                    corpus.labelled().map(|example| example.outputs.len()).sum::<usize>()
                )
            }
            None => label_table(&summary, self.top),
        };
        let parts = [
            flow_table(&corpus.flow),
            set_table(
                &summary.sets,
                spec.tokenizer.units(),
                !spec.has_other_tokens,
                !spec.dataset.schema.generates_text() && !has_numbers,
            ),
            sizes,
            answers
                + &data.links.as_ref().map_or(String::new(), |links| format!("\n\n{}", link_table(links))),
            verdict(&data),
        ];
        output.either(json, parts.join("\n\n") + synthetic)
    }
}
