//! One set of a record, as numbers. This is also the report's JSON.

mod remarks;
mod subgroups;

use std::collections::BTreeSet;

use clinlab_metrics::ideal_value;
use clinlab_runs::Cohort;
use clinlab_spec::{Error, Result, suggestion};
use remarks::{Families, remarks};
use serde::Serialize;
pub use subgroups::Subgroup;

use crate::{
    Finding, Point, Row, SweepRecord,
    groups::group_in,
    significance::{deviation, holm, mean, t_test},
};

/// What a paired test takes to be a random sample.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Test {
    /// The patients: a paired bootstrap.
    Bootstrap,
    /// The patients and the seeds: the variance of the paired bootstrap, plus what the seeds add.
    Combined,
    /// The seeds and folds: a paired t-test, with Nadeau and Bengio's correction over folds.
    T,
}

/// What a report is to show.
#[derive(Default)]
pub struct TableOptions {
    /// The set to show. Unset, it is `test` if there is one.
    pub set: Option<String>,
    /// The metrics to show. If empty, all are shown.
    pub metrics: Vec<String>,
    /// The row that the others are tested against.
    pub baseline: Option<String>,
    /// How. Unset, the test is the combined one where there are seeds, and otherwise the bootstrap.
    pub test: Option<Test>,
    /// The number of decimal places.
    pub digits: usize,
    /// Whether fractions are written as percentages.
    pub percent: bool,
}

impl TableOptions {
    /// The set that the view shows of `record`. An error names a choice that the record lacks.
    pub fn settle(&self, record: &SweepRecord) -> Result<String> {
        let lacks = |what: &str, name: &str, known: &[&str]| {
            Error::input(format!("no finished run of {} has the {what} `{name}`", record.name))
                .help(suggestion(name, known))
        };
        let sets = record.sets();
        let set = self.set.as_deref().or(sets.first().copied()).unwrap_or("test");
        if self.set.is_some() && !sets.contains(&set) {
            return Err(lacks("set", set, &sets));
        }
        let known = record.metrics(set);
        if let Some(metric) = self.metrics.iter().find(|metric| !known.contains(&metric.as_str())) {
            let error = lacks("metric", metric, &known);
            let help =
                format!("{}; or add the metric to `eval.metrics`, and repeat `clinlab run`", error.remedy());
            return Err(error.help(help));
        }
        self.baseline.as_deref().map(|name| record.baseline(name)).transpose()?;
        Ok(set.into())
    }
}

/// A row's lead over the baseline, or a subgroup's over its reference.
#[derive(Serialize)]
pub struct Margin {
    pub mean: f64,
    pub interval: [f64; 2],
    pub p: f64,
    /// Corrected for this metric over all rows, or over all of a row's subgroups.
    pub p_holm: f64,
}

/// One row by one metric.
#[derive(Serialize)]
pub struct Score {
    pub metric: String,
    /// Each finished run's. There are none unless all have one.
    pub values: Vec<f64>,
    pub mean: Option<f64>,
    pub sd: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// Among the complete rows on the same data.
    pub best: bool,
    pub published: Option<f64>,
    pub margin: Option<Margin>,
}

/// One row of a record.
#[derive(Serialize)]
pub struct TableRow {
    pub name: String,
    pub variant: String,
    pub point: Point,
    pub runs: usize,
    pub finished: usize,
    pub synthetic: bool,
    /// The letter of the row's data, if the rows are not all on the same.
    pub data: Option<String>,
    /// The mean of a run's.
    pub seconds: Option<f64>,
    pub parameters: Option<f64>,
    pub scores: Vec<Score>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subgroups: Vec<Subgroup>,
}

/// A report.
#[derive(Serialize)]
pub struct ResultsTable<'a> {
    pub(crate) name: &'a str,
    pub(crate) set: String,
    pub(crate) metrics: Vec<String>,
    pub(crate) baseline: Option<&'a str>,
    pub(crate) test: Test,
    pub(crate) resamples: usize,
    pub(crate) rows: Vec<TableRow>,
    pub(crate) claims: Vec<Finding>,
    /// That of the first finished run.
    pub(crate) cohort: Option<&'a Cohort>,
    /// What a reader must know before trusting the numbers.
    pub(crate) notes: Vec<String>,
    #[serde(skip)]
    pub(crate) record: &'a SweepRecord,
    #[serde(skip)]
    pub(crate) view: &'a TableOptions,
}

/// Applies Holm's correction to a `family` of tests.
fn correct(family: Vec<&mut Margin>) {
    let corrected = holm(&family.iter().map(|margin| margin.p).collect::<Vec<_>>());
    family.into_iter().zip(corrected).for_each(|(margin, p)| margin.p_holm = p);
}

fn contains([low, high]: [f64; 2], value: f64) -> bool {
    (low - 1e-9..=high + 1e-9).contains(&value)
}

/// Whether the finished runs of `row` are on more than one fold.
pub(crate) fn has_folds(row: &Row) -> bool {
    let finished = row.runs.iter().filter(|run| run.outcome.is_some());
    finished.map(|run| run.fold).collect::<BTreeSet<_>>().len() > 1
}

fn resampled_interval(row: &Row, set: &str, metric: &str) -> Option<[f64; 2]> {
    row.summaries.get(set)?.intervals.get(metric).copied()
}

/// Why the resamples of `row` say nothing reliable about `metric`, if they do not. A record keeps them all the same,
/// since `verify` compares them with those of a rerun.
fn resampling_flaw(row: &Row, set: &str, metric: &str) -> Option<&'static str> {
    let interval = resampled_interval(row, set, metric)?;
    if set == "valid" && has_folds(row) {
        Some("the folds' validation splits overlap, and cannot be resampled independently")
    } else if !contains(interval, mean(&row.scores(set, metric)?)) {
        Some("the interval does not contain the mean, which happens when resamples lose rare labels")
    } else {
        None
    }
}

pub(crate) fn score(record: &SweepRecord, row: &Row, set: &str, metric: &str) -> Score {
    let values = row.scores(set, metric).unwrap_or_default();
    let mut claims = record.claims.iter().filter(|it| it.row == row.name && it.over.is_none());
    Score {
        metric: metric.into(),
        mean: (!values.is_empty()).then(|| mean(&values)),
        sd: deviation(&values),
        interval: resampled_interval(row, set, metric)
            .filter(|_| resampling_flaw(row, set, metric).is_none()),
        best: false,
        published: claims.find_map(|it| it.value.filter(|_| it.set == set && it.metric == metric)),
        margin: None,
        values,
    }
}

impl<'a> ResultsTable<'a> {
    /// Computes what `view` shows of `record`.
    pub fn new(record: &'a SweepRecord, view: &'a TableOptions) -> Result<Self> {
        let (set, families) = (view.settle(record)?, Families::of(record));
        let groups = record.group_names(&set);
        let all = || {
            record
                .metrics(&set)
                .into_iter()
                .filter(|it| !groups.contains(group_in(it)))
                .map(String::from)
                .collect()
        };
        let metrics = if view.metrics.is_empty() { all() } else { view.metrics.clone() };
        let mean_of = |values: Option<Vec<f64>>| values.filter(|it| !it.is_empty()).map(|it| mean(&it));
        let rows = record.rows.iter().enumerate().map(|(index, row)| TableRow {
            name: row.name.clone(),
            variant: row.variant.clone(),
            point: row.point.clone(),
            runs: row.runs.len(),
            finished: row.outcomes().count(),
            synthetic: row.outcomes().any(|it| it.synthetic),
            data: families.letter(index),
            seconds: mean_of(Some(row.outcomes().map(|it| it.seconds).collect())),
            parameters: mean_of(row.outcomes().map(|it| Some(it.parameters? as f64)).collect()),
            scores: metrics.iter().map(|metric| score(record, row, &set, metric)).collect(),
            subgroups: Subgroup::all_of(record, row, &set, &metrics),
        });
        // A pack of the first release holds only the bootstrap's tests.
        let has_combined =
            |row: &Row| row.summaries.get(&set).is_some_and(|it| !it.combined_margins.is_empty());
        let combines = record.rows.iter().any(Row::has_seeds) && record.rows.iter().any(has_combined);
        let mut table = Self {
            name: &record.name,
            rows: rows.collect(),
            baseline: view.baseline.as_deref().and_then(|name| record.row(name)).map(|row| row.name.as_str()),
            test: view.test.unwrap_or(if combines { Test::Combined } else { Test::Bootstrap }),
            cohort: record.outcomes().map(|it| &it.cohort).find(|cohort| !cohort.sets.is_empty()),
            resamples: record.resampling.as_ref().map_or(0, |it| it.resamples),
            claims: record.claims.iter().map(|claim| claim.judge(record, None)).collect(),
            notes: Vec::new(),
            set,
            metrics,
            record,
            view,
        };
        for column in 0..table.metrics.len() {
            table.mark_the_best(column);
            table.test_against_the_baseline(column);
        }
        table.notes = remarks(&table, &families);
        table.explain_omitted_intervals();
        table.explain_subgroups();
        Ok(table)
    }

    fn explain_omitted_intervals(&mut self) {
        let mut omitted = std::collections::BTreeMap::<_, Vec<&str>>::new();
        for metric in &self.metrics {
            let flaws = self.record.rows.iter().filter_map(|row| resampling_flaw(row, &self.set, metric));
            for flaw in flaws.collect::<BTreeSet<_>>() {
                omitted.entry(flaw).or_default().push(metric);
            }
        }
        for (flaw, metrics) in omitted {
            let metrics = metrics.join(", ");
            self.notes.push(format!(
                "Confidence intervals and bootstrap tests of {metrics} are left out where {flaw}."
            ));
        }
    }

    /// How the runs of `row` tokenized their texts for a metric, if they did.
    pub(crate) fn signature(&self, row: &'a Row, metric: &str) -> Option<&'a String> {
        row.outcomes().find_map(|it| it.results.signatures.get(&self.set)?.get(metric))
    }

    fn mark_the_best(&mut self, column: usize) {
        let metric = self.metrics[column].clone();
        let name = metric.split('/').next().unwrap_or_default();
        let sign = if self.record.lower_is_better.contains(name) { -1.0 } else { 1.0 };
        let merit = |mean: f64| ideal_value(name).map_or(sign * mean, |ideal| -(mean - ideal).abs());
        let mut contests = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (index, (row, line)) in self.record.rows.iter().zip(&self.rows).enumerate() {
            let entry =
                line.scores[column].mean.filter(|_| row.is_complete()).map(|mean| (index, merit(mean)));
            contests.entry((line.data.clone(), self.signature(row, &metric))).or_default().extend(entry);
        }
        for entries in contests.into_values().filter(|entries| entries.len() > 1) {
            let best =
                entries.iter().map(|(_, score_to_maximise)| *score_to_maximise).fold(f64::MIN, f64::max);
            for (index, score_to_maximise) in entries {
                self.rows[index].scores[column].best = score_to_maximise == best
            }
        }
    }

    fn margin(&self, row: &'a Row, baseline: &'a Row, metric: &str) -> Option<Margin> {
        let [ours, theirs] = [row.scores(&self.set, metric)?, baseline.scores(&self.set, metric)?];
        (row.name != baseline.name && self.signature(row, metric) == self.signature(baseline, metric))
            .then_some(())?;
        let (mean, interval, p) = match self.test {
            Test::Bootstrap | Test::Combined => {
                let summary = row.summaries.get(&self.set)?;
                let tested =
                    if self.test == Test::Combined { &summary.combined_margins } else { &summary.margins }
                        .get(metric)?;
                let lead = mean(&ours) - mean(&theirs);
                let is_flawed =
                    [row, baseline].iter().any(|row| resampling_flaw(row, &self.set, metric).is_some());
                if is_flawed || !contains(tested.interval, lead) {
                    return None;
                }
                (lead, tested.interval, tested.p)
            }
            Test::T => {
                let [a, b] = [row, baseline].map(|row| {
                    row.runs
                        .iter()
                        .filter_map(|run| {
                            Some((
                                run.fold,
                                run.seed,
                                &run.outcome.as_ref()?.provenance.preparation.labels.digest,
                            ))
                        })
                        .collect::<Vec<_>>()
                });
                if a != b {
                    return None;
                }
                let differences = ours.iter().zip(&theirs).map(|(ours, theirs)| ours - theirs);
                t_test(&a.iter().map(|&(fold, ..)| fold).zip(differences).collect::<Vec<_>>())?
            }
        };
        Some(Margin { mean, interval, p, p_holm: p })
    }

    fn test_against_the_baseline(&mut self, column: usize) {
        let Some(baseline) = self.baseline.and_then(|name| self.record.row(name)) else { return };
        let mut margins: Vec<_> =
            self.record.rows.iter().map(|row| self.margin(row, baseline, &self.metrics[column])).collect();
        correct(margins.iter_mut().flatten().collect());
        for (line, margin) in self.rows.iter_mut().zip(margins) {
            line.scores[column].margin = margin;
        }
    }
}
