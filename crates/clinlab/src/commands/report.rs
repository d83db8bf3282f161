use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum, value_parser};
use clinlab_report::{Pack, ReportFormat, Resampling, ResultsTable, SweepRecord, TableOptions, Test};
use clinlab_results::LoadedSweep;
use clinlab_runs::write_atomically;
use clinlab_spec::{Error, Result, Selection};
use serde_json::json;

use crate::{
    console::Console,
    flags::{Choices, RunsFlag},
};

#[derive(Args)]
pub struct Bootstrap {
    /// Test whether each other row of the results table differs significantly from this row
    #[arg(long, value_name = "ROW")]
    baseline: Option<String>,
    /// The number of bootstrap resamples for confidence intervals and tests; 0 turns resampling off [default: 1000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(..=Resampling::MOST as i64))]
    resamples: Option<u32>,
    /// Hide the subgroups that have fewer than N people; 0 shows all subgroups [default: 11]
    #[arg(long, value_name = "N")]
    min_group_size: Option<usize>,
}

impl Bootstrap {
    pub fn is_given(&self) -> bool {
        self.baseline.is_some() || self.resamples.is_some() || self.min_group_size.is_some()
    }

    /// Hides the small groups of `record`, and then gives it intervals and tests on `sets`.
    pub fn summarise(&self, record: &mut SweepRecord, sets: &[String], metrics: &[String]) -> Result<()> {
        record.hide_small_groups(self.min_group_size.unwrap_or(SweepRecord::MIN_GROUP_SIZE));
        record.resample(sets, metrics, self.resampling())
    }

    fn resampling(&self) -> Resampling {
        Resampling { resamples: self.resamples.unwrap_or(1000) as usize, baseline: self.baseline.clone() }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum TestFlag {
    /// A paired bootstrap over the patients, or over the examples if the data names no patients
    Bootstrap,
    /// The paired bootstrap, with the variance between seeds added
    Combined,
    /// A paired t-test over the seeds and folds
    T,
}

/// Print a sweep's results table, with confidence intervals, paired tests and published figures
#[derive(Args)]
pub struct ReportCommand {
    /// A spec that has been run, or a pack (the file that `clinlab pack` writes)
    #[arg(value_name = "SPEC|PACK")]
    source: PathBuf,
    /// The output format: text, markdown, latex, csv, json or html [default: from the extension of `--output`, or else
    /// text]
    #[arg(long)]
    format: Option<ReportFormat>,
    /// Write to this file instead of stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write a complete LaTeX document with every table of the report, instead of a single table
    #[arg(long)]
    standalone: bool,
    /// The split or evaluation set whose scores are shown [default: test]
    #[arg(long, value_name = "SET")]
    on: Option<String>,
    /// Show only these metrics
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    metrics: Vec<String>,
    #[command(flatten)]
    bootstrap: Bootstrap,
    /// The significance test against the baseline [default: combined if there are several seeds, otherwise bootstrap]
    #[arg(long, value_enum, requires = "baseline")]
    test: Option<TestFlag>,
    /// Show scores as percentages
    #[arg(long)]
    percent: bool,
    /// The number of decimal places [default: 3, or 1 with `--percent`]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(..=17))]
    digits: Option<u8>,
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    runs: RunsFlag,
}

/// An error if a pack is asked for other runs than those that it holds.
pub fn refuse_changes(Selection { flags, seeds, .. }: &Selection) -> Result<()> {
    match flags.is_empty() && seeds.is_empty() {
        true => Ok(()),
        false => Err(Error::input(
            "a pack's results are already recorded, so their settings and seeds cannot be changed",
        )
        .help("leave out `--set` and `--seed`")),
    }
}

/// An error if `output` is the file that the command reads.
pub fn refuse_overwriting(source: &Path, output: &Path) -> Result<()> {
    match output.canonicalize().is_ok_and(|output| source.canonicalize().is_ok_and(|source| source == output))
    {
        true => {
            Err(Error::input(format!("the output would replace {}", source.display()))
                .help("name another file"))
        }
        false => Ok(()),
    }
}

impl ReportCommand {
    fn format(&self, is_json: bool) -> Result<ReportFormat> {
        let implied = |path: &PathBuf| {
            let unknown = |help| {
                Error::input(format!("the format cannot be inferred from the name {}", path.display()))
                    .help(format!("with `--format`, {help}"))
            };
            path.extension().unwrap_or_default().to_string_lossy().parse().map_err(unknown)
        };
        let usual = if is_json { ReportFormat::Json } else { ReportFormat::Text };
        match (
            self.format.map(Ok).or(self.output.as_ref().map(implied)).transpose()?.unwrap_or(usual),
            self.standalone,
        ) {
            (ReportFormat::Latex, true) => Ok(ReportFormat::StandaloneLatex),
            (_, true) => Err(Error::input("`--standalone` is only for LaTeX").help("add `--format latex`")),
            (format, false) => Ok(format),
        }
    }

    fn of_pack(&self, mut record: SweepRecord, view: &mut TableOptions) -> Result<SweepRecord> {
        let selection = self.choices.selection();
        refuse_changes(&selection)?;
        record.keep_variants(&selection.variants)?;
        let Resampling { resamples, baseline } = record.resampling.clone().unwrap_or_default();
        let asks_for_others = self.bootstrap.resamples.is_some_and(|asked| asked as usize != resamples)
            || (view.test != Some(Test::T) && view.baseline.is_some() && view.baseline != baseline);
        if asks_for_others {
            return Err(Error::input("a pack holds no examples, so they cannot be resampled").help(
                "leave out `--resamples` and `--baseline` to see the packed tests, or pass `--test t`",
            ));
        }
        if let Some(least) = self.bootstrap.min_group_size {
            record.hide_small_groups(least);
        }
        view.baseline = view.baseline.take().or(baseline.filter(|name| record.row(name).is_some()));
        Ok(record)
    }

    fn of_spec(&self, view: &TableOptions, console: &Console) -> Result<SweepRecord> {
        let loaded = LoadedSweep::new(&self.source, &self.choices.selection(), console.registry.resolver())?;
        let scheduler = loaded.recorded(self.runs.open()?.observed_by(console.terminal.shared()))?;
        let mut record = loaded.gather(&scheduler)?.record;
        let shown = view.settle(&record)?;
        let sets: Vec<_> = record
            .sets()
            .into_iter()
            .filter(|&set| set == shown || set != "valid")
            .map(String::from)
            .collect();
        self.bootstrap.summarise(&mut record, &sets, &view.metrics)?;
        Ok(record)
    }

    pub(crate) fn execute(self, console @ Console { output, terminal, .. }: &Console) -> Result<()> {
        let format = self.format(output.json)?;
        for path in self.output.iter() {
            refuse_overwriting(&self.source, path)?;
        }
        let mut view = TableOptions {
            set: self.on.clone(),
            metrics: self.metrics.iter().map(|name| name.trim().into()).collect(),
            baseline: self.bootstrap.baseline.clone(),
            test: self.test.map(|test| match test {
                TestFlag::Bootstrap => Test::Bootstrap,
                TestFlag::Combined => Test::Combined,
                TestFlag::T => Test::T,
            }),
            digits: self.digits.unwrap_or(if self.percent { 1 } else { 3 }).into(),
            percent: self.percent,
        };
        let record = match Pack::open(&self.source)? {
            Some(pack) => self.of_pack(pack.record, &mut view)?,
            None => self.of_spec(&view, console)?,
        };
        if record.outcomes().next().is_none() {
            terminal.warn(
                "no run has finished; if the spec was run with `--set` or `--runs`, pass the same flags here",
            );
        }
        let text = format.write(&ResultsTable::new(&record, &view)?);
        let Some(path) = &self.output else { return output.line(text) };
        write_atomically(path, text + "\n")?;
        output.either(json!({ "output": path }), format_args!("wrote {}", path.display()))
    }
}
