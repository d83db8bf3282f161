mod truth;

use std::{
    io::stdin,
    path::{Path, PathBuf},
};

use clap::{Args, ValueEnum};
use clinlab_data::read_generated;
use clinlab_metrics::{Metric, Need, Target};
use clinlab_runs::Scores;
use clinlab_spec::{Choice, Error, Result};
use clinlab_table::{Format, Table, TableOptions};
use clinlab_tasks::{ScoreFile, measure_texts, score_numbers, score_spans};
use serde::Serialize;
use serde_json::{Value, json};
use truth::Missing;

use super::notes::STDIN;
use crate::{
    Registry,
    console::Console,
    output::{score_table, signature_lines},
    terminal::Terminal,
};

const USUAL_THRESHOLD: f64 = 0.5;

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum UnseenFlag {
    /// Count these labels as false negatives
    Miss,
    /// Leave these labels out of the metrics
    Exclude,
}

/// Compute metrics for a file of predictions from any system
#[derive(Args)]
pub struct ScoreCommand {
    /// The predictions, as JSON Lines; `-` reads stdin.
    ///
    /// Each line has one of these pairs of fields: `labels` and `scores` (multilabel), `label` and `scores`
    /// (multiclass), `label` and `score` (binary), `label` and `value` (regression), `spans` and `true_spans`, or
    /// `references` and `prediction` (generation).
    ///
    /// With `--truth`, the file may instead have lines of an id, a tab and a label, in ranked order.
    file: PathBuf,
    /// Read the true labels, numbers or spans from this file, matched by id. It may be a table, lines of an id and a
    /// label, or annotated notes
    #[arg(long, value_name = "FILE")]
    truth: Option<PathBuf>,
    /// How to score the notes in `--truth` that have no prediction
    #[arg(long, value_enum, default_value_t = Missing::Miss, requires = "truth")]
    missing: Missing,
    /// The metrics to compute; `clinlab list metric` shows their names
    #[arg(long, value_name = "A,B", value_delimiter = ',', required = true)]
    metrics: Vec<String>,
    /// The decision threshold for the scores [default: use each line's `predicted` field, or else 0.5]
    #[arg(long, allow_negative_numbers = true, value_parser = finite)]
    threshold: Option<f64>,
    /// How to score true labels that have no score on any line
    #[arg(long, value_enum, default_value_t = UnseenFlag::Miss)]
    unseen_labels: UnseenFlag,
    /// How BLEU and ROUGE tokenize texts: 13a, zh, characters, whitespace, alphanumeric or webnlg [default: chosen to
    /// suit the references]
    #[arg(long, value_name = "NAME")]
    tokenize: Option<String>,
    /// Make BLEU ignore case, as ROUGE always does
    #[arg(long)]
    lowercase: bool,
    /// The separator between keywords that are given as one string
    #[arg(long, value_name = "TEXT")]
    keyword_separator: Option<String>,
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite()).ok_or("write a number, such as 0.5")
}

impl ScoreCommand {
    /// Each metric takes those of the flags that it has an option for.
    fn metrics(&self, registry: &Registry) -> Result<Vec<Box<dyn Metric>>> {
        let given = [
            ("tokenize", self.tokenize.as_deref().map(Value::from)),
            ("lowercase", self.lowercase.then_some(true.into())),
        ];
        let mut spec = registry.parse("--metrics", "", &[])?;
        let metrics: Vec<_> = self
            .metrics
            .iter()
            .map(|name| name.trim())
            .map(|name| {
                let takes = |key: &str| {
                    registry
                        .catalog
                        .find("metric", name)
                        .is_some_and(|it| it.options.iter().any(|field| field.name == key))
                };
                let options = given
                    .iter()
                    .filter(|(key, _)| takes(key))
                    .filter_map(|(key, value)| Some((*key, value.clone()?)));
                spec.choice("eval.metrics", &Choice::named(name).with(options))
            })
            .collect();
        Ok(spec.finish(metrics.into_iter().collect())?.0)
    }

    fn table(&self, terminal: &Terminal) -> Result<Table> {
        let table = match self.file == Path::new(STDIN) {
            true => Table::stream("stdin", stdin(), Format::JsonLines, &TableOptions::default()),
            false => Table::open(&self.file)?,
        };
        match &self.truth {
            Some(path) => truth::join(table, path, self.missing, terminal),
            None => Ok(table),
        }
    }

    pub(crate) fn execute(self, console: &Console) -> Result<()> {
        let names: Vec<&str> = self.metrics.iter().map(|name| name.trim()).collect();
        let (spec, open) = (console.registry.parse("--metrics", "", &[])?, || self.table(&console.terminal));
        if let Some(scores) =
            score_numbers(spec.clone(), &names, open).or_else(|| score_spans(spec, &names, open))
        {
            if self.threshold.is_some() || self.tokenize.is_some() || self.lowercase {
                return Err(Error::input(
                    "these metrics are for numbers or spans, but `--threshold`, `--tokenize` and \
                     `--lowercase` are for labels or texts",
                )
                .help("leave out those flags"));
            }
            let scores = scores?;
            return console.output.either(json!(scores), score_table(&[("value", &scores)]));
        }
        let metrics = self.metrics(console.registry)?;
        let scores =
            match metrics.iter().filter(|metric| metric.targets().contains(&Target::Generation)).count() {
                0 if self.tokenize.is_none() && !self.lowercase => {
                    self.of_labels(&metrics, &console.terminal)?
                }
                count if count == metrics.len() && self.threshold.is_none() && self.truth.is_none() => {
                    let rows = read_generated(
                        self.table(&console.terminal)?,
                        self.keyword_separator.clone().filter(|text| !text.is_empty()),
                    )?;
                    let (scores, signatures, _) =
                        measure_texts(&metrics, rows.iter().map(|(text, example)| (text.as_str(), example)));
                    for line in signature_lines([&signatures]).iter() {
                        console.terminal.say(line);
                    }
                    scores
                }
                _ => {
                    return Err(Error::input(
                        "some of these metrics and flags are for labels, and some for texts",
                    )
                    .help("use only the metrics and flags for labels, or only those for texts"));
                }
            };
        console.output.either(json!(scores), score_table(&[("value", &scores)]))
    }

    fn of_labels(&self, metrics: &[Box<dyn Metric>], terminal: &Terminal) -> Result<Scores> {
        let mut file = ScoreFile::read(self.table(terminal)?)?;
        if self.threshold.is_some() && file.is_ranked() {
            return Err(Error::input("ranked lists have no scores to compare with a threshold")
                .help("leave out `--threshold`"));
        }
        if self.threshold.is_some() && file.target == Target::Multiclass {
            return Err(
                Error::input("multiclass predictions have no threshold").help("leave out `--threshold`")
            );
        }
        let unseen = file.unseen();
        if unseen > 0 && (self.unseen_labels == UnseenFlag::Exclude || !file.is_ranked()) {
            if self.unseen_labels == UnseenFlag::Exclude {
                // Where a line omits labels, one with no score may simply rank low.
                file.supply("--unseen-labels exclude", Need::AllScores, true)?;
                file.drop_unseen();
            }
            let fate =
                if self.unseen_labels == UnseenFlag::Miss { "count as misses" } else { "are left out" };
            terminal.warn(format_args!("{unseen} true labels have no score on any line, and {fate}"));
        }
        let (threshold, given) =
            (self.threshold.unwrap_or(USUAL_THRESHOLD), self.threshold.is_none() && file.has_decisions());
        for metric in metrics {
            let name = metric.name();
            if !metric.targets().contains(&file.target) {
                let message = format!(
                    "`{name}` is not defined for {} predictions, which {} holds",
                    file.target,
                    self.file.display()
                );
                return Err(Error::input(message).help("`clinlab list metric` shows the other metrics"));
            }
            if metric.reads_evidence() {
                return Err(Error::input(format!("`{name}` needs a model's evidence"))
                    .help("use `clinlab evaluate`, or `eval.metrics`"));
            }
            file.supply(&name, metric.need(), metric.counts_true_negatives())?;
            if let Some(place) = file.first_short_list().filter(|_| metric.need() == Need::Ranking) {
                terminal.say(format_args!(
                    "note: {place} scores only some labels; for `{name}`, the other labels count as not retrieved"
                ));
            }
        }
        if let Some(place) = file
            .cut_above(threshold)
            .filter(|_| !given && metrics.iter().any(|metric| metric.need() == Need::Decisions))
        {
            terminal.warn(format_args!("{place}: every listed score is above the threshold; the labels left out count as not predicted"));
        }
        let predictions = file.predictions((!given).then_some(threshold))?;
        Ok(metrics.iter().map(|metric| (metric.name(), metric.measure(&predictions).into())).collect())
    }
}
