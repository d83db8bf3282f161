//! What a sweep's runs gave. A pack stores these types as they are.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use clinlab_metrics::{Histogram, RiskCurves};
use clinlab_runs::{Cohort, CountedWarning, FlowStep, History, LeakKind, Manifest, Results};
use clinlab_spec::{Error, Result, suggestion};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{RunFingerprints, printable};

/// The value of each swept key.
pub type Point = Map<String, Value>;

/// The results of one spec.
#[derive(Default, Serialize, Deserialize)]
pub struct SweepRecord {
    /// The spec's.
    pub name: String,
    /// The rows, in the order of the spec.
    pub rows: Vec<Row>,
    /// The results that the spec claims.
    pub claims: Vec<Claim>,
    /// The number of the spec's other claims, which are about rows that were not chosen.
    pub omitted_claims: usize,
    /// The metrics of which less is better.
    pub lower_is_better: BTreeSet<String>,
    /// How the rows' intervals were found, if they were.
    pub resampling: Option<Resampling>,
    /// If any group was left out for its size: the fewest people that one must have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_group_size: Option<usize>,
}

/// One point of one variant, over its seeds and folds.
#[derive(Default, Serialize, Deserialize)]
pub struct Row {
    /// The row's variant with its point. No other row has the same.
    pub name: String,
    /// The row's variant.
    pub variant: String,
    /// The row's swept keys, but for the fold.
    pub point: Point,
    /// Those that the spec asks for, finished or not.
    pub runs: Vec<Run>,
    /// Whether a flag picked the row's runs among the spec's seeds or folds.
    #[serde(rename = "partial")]
    pub is_partial: bool,
    /// What the row's search tried to the end.
    pub trials: Vec<TrialResult>,
    /// By set.
    pub summaries: BTreeMap<String, RowSummary>,
}

/// One finished trial of a search.
#[derive(Serialize, Deserialize)]
pub struct TrialResult {
    /// The trial's values.
    pub point: Point,
    /// The metric that the trial is ranked by.
    pub metric: String,
    /// The trial's score on the validation split.
    pub score: f64,
}

/// One seed of one fold.
#[derive(Default, Serialize, Deserialize)]
pub struct Run {
    /// The run's id.
    pub id: String,
    /// The run's seed.
    pub seed: u64,
    /// The run's fold, if folds are swept.
    pub fold: Option<u64>,
    /// In a pack, the name of its resolved spec.
    pub spec: String,
    /// If an earlier version made it: what has changed since.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outdated_by: Vec<String>,
    /// `finished`, `failed`, `interrupted`, `pending`, or `searching` for the runs that a search has still to choose.
    pub status: String,
    /// Why the run failed. It may name files, so no pack holds it.
    #[serde(skip)]
    pub error: Option<String>,
    /// The run's results, if it finished.
    pub outcome: Option<RunResults>,
}

/// What a finished run gave.
#[derive(Serialize, Deserialize)]
pub struct RunResults {
    /// The run's scores.
    pub results: Results,
    /// The fingerprints of what the scores were computed from.
    pub provenance: RunFingerprints,
    /// Whether the run's notes were simulated.
    pub synthetic: bool,
    /// What the audit found.
    pub leaks: Vec<LeakCount>,
    /// The keys of the pretrained weights whose training data is unknown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_provenance: Vec<String>,
    /// How many examples the audit left out, so that they would not leak held-out ones.
    #[serde(default)]
    pub excluded_leaks: usize,
    /// The warnings that only count notes or labels, and so name no file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub counted_warnings: Vec<String>,
    /// The number of the run's other warnings.
    pub warning_count: usize,
    /// The time that the run took.
    pub seconds: f64,
    /// The number of the run's trained parameters.
    pub parameters: Option<u64>,
    /// The metric that summarises the run.
    #[serde(rename = "yardstick")]
    pub monitored_metric: Option<String>,
    /// The run's learning curve.
    pub epochs: Vec<EpochScores>,
    /// What the run's sets are like. A run of the first release has no sets here.
    #[serde(default)]
    pub cohort: Cohort,
    /// What was left out of the cohort, and why.
    #[serde(default)]
    pub flow: Vec<FlowStep>,
    /// The run's folder and its manifest, which no pack holds.
    #[serde(skip)]
    pub source: Option<(PathBuf, Manifest)>,
}

/// What crosses into `set` from `other`, and for how many examples.
#[derive(Serialize, Deserialize)]
pub struct LeakCount {
    pub kind: LeakKind,
    pub set: String,
    pub other: String,
    pub count: usize,
}

/// The training loss, and the validation score by the run's monitored metric.
#[derive(Serialize, Deserialize)]
pub struct EpochScores {
    pub loss: f32,
    pub score: Option<f32>,
}

/// The 95% interval of a margin, with its p-value.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct MarginTest {
    pub interval: [f64; 2],
    pub p: f64,
}

/// How often a band's labels were rightly predicted, true, and predicted.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Band {
    pub hits: u64,
    pub actual: u64,
    pub predicted: u64,
}

/// What is known of a row on one set, beyond its runs' scores.
#[derive(Default, Serialize, Deserialize)]
pub struct RowSummary {
    /// Whether any patient has several examples, which are then resampled together.
    pub by_patient: bool,
    /// The 95% interval of each metric's mean over the runs.
    pub intervals: BTreeMap<String, [f64; 2]>,
    /// The 95% interval of each metric's margin over the baseline, with the p-value.
    pub margins: BTreeMap<String, MarginTest>,
    /// The same by the test that covers the seeds' variation too.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub combined_margins: BTreeMap<String, MarginTest>,
    /// For each metric of a subgroup, its gap to the largest group of the same column.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub gaps: BTreeMap<String, MarginTest>,
    /// The mean calibration and decision curves of the row's runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub curves: Option<RiskCurves>,
    /// The scores of all the row's runs, pooled.
    pub histogram: Option<Histogram>,
    /// By the least training count of a band of labels.
    pub bands: BTreeMap<u64, Band>,
}

impl RunResults {
    /// Reads the finished run at `dir`.
    pub fn read(dir: &Path, manifest: &Manifest) -> Result<Self> {
        let monitored_metric = manifest.monitored_metric.as_ref().map(|it| it.metric.clone());
        let history = manifest.load_file::<History>(dir, History::FILE)?;
        let epochs = history.epochs.iter().map(|epoch| {
            let score = monitored_metric.as_ref().and_then(|metric| epoch.valid.get(metric)?.as_f64());
            EpochScores { loss: epoch.loss as f32, score: score.map(|score| score as f32) }
        });
        let mut outcome = Self {
            results: manifest.load_file(dir, Results::FILE)?,
            provenance: RunFingerprints::of(manifest),
            synthetic: manifest.synthetic,
            leaks: manifest
                .leaks
                .iter()
                .map(|it| LeakCount {
                    kind: it.kind,
                    set: it.set.clone(),
                    other: it.other.clone(),
                    count: it.count,
                })
                .collect(),
            unknown_provenance: manifest.unknown_provenance.clone(),
            excluded_leaks: manifest.flow.iter().map(FlowStep::excluded_leaks).sum(),
            counted_warnings: manifest
                .all_warnings()
                .filter_map(|it| CountedWarning::without_place(it))
                .map(String::from)
                .collect(),
            warning_count: 0,
            seconds: manifest.seconds(),
            parameters: manifest.counts.get("parameters").copied(),
            epochs: epochs.collect(),
            monitored_metric,
            cohort: manifest.load_file(dir, Cohort::FILE)?,
            flow: manifest.flow.clone(),
            source: Some((dir.into(), manifest.clone())),
        };
        outcome.warning_count = outcome.warnings().count() - outcome.counted_warnings.len();
        Ok(outcome)
    }

    /// Those that are no leak, unless it is from a pack.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = &String> {
        let manifests = self.source.iter().map(|(_, manifest)| manifest);
        manifests.flat_map(|it| {
            it.all_warnings().filter(|&warning| it.leaks.iter().all(|leak| leak.message != *warning))
        })
    }
}

impl Run {
    /// Such as `fold 2, seed 0`.
    pub fn name(&self) -> String {
        format!("{}seed {}", self.fold.map_or(String::new(), |fold| format!("fold {fold}, ")), self.seed)
    }
}

impl Row {
    /// The results of the row's finished runs.
    pub fn outcomes(&self) -> impl Iterator<Item = &RunResults> + Clone {
        self.runs.iter().filter_map(|run| run.outcome.as_ref())
    }

    /// Whether the row has runs, and all have finished.
    pub fn is_complete(&self) -> bool {
        !self.runs.is_empty() && self.runs.iter().all(|run| run.outcome.is_some())
    }

    /// Whether the row has finished several seeds of one fold.
    pub(crate) fn has_seeds(&self) -> bool {
        self.outcomes().count()
            > self
                .runs
                .iter()
                .filter(|run| run.outcome.is_some())
                .map(|run| run.fold)
                .collect::<BTreeSet<_>>()
                .len()
    }

    /// The score of each finished seed of a fold.
    pub(crate) fn seeds(&self, fold: Option<u64>, set: &str, metric: &str) -> Vec<(u64, f64)> {
        let runs = self.runs.iter().filter(|run| run.fold == fold);
        runs.filter_map(|run| Some((run.seed, run.outcome.as_ref()?.results.get(set, metric)?))).collect()
    }

    /// Each finished run's score. There is nothing unless all have one.
    pub fn scores(&self, set: &str, metric: &str) -> Option<Vec<f64>> {
        let scores: Vec<_> = self.outcomes().map(|it| it.results.get(set, metric)).collect::<Option<_>>()?;
        (!scores.is_empty()).then_some(scores)
    }
}

impl SweepRecord {
    /// Leaves only the rows of `variants`, if any are named, and their claims.
    pub fn keep_variants(&mut self, variants: &[String]) -> Result<()> {
        if let Some(unknown) = variants.iter().find(|&name| self.rows.iter().all(|row| row.variant != *name))
        {
            let known = self.rows.iter().map(|row| printable(&row.variant));
            return Err(Error::input(format!("the pack has no variant `{unknown}`"))
                .help(suggestion(unknown, Vec::from_iter(known))));
        }
        self.rows.retain(|row| variants.is_empty() || variants.contains(&row.variant));
        let mut claims = std::mem::take(&mut self.claims);
        let omitted =
            claims.extract_if(.., |claim| claim.rows().any(|name| self.row(name).is_none())).count();
        self.omitted_claims = self.omitted_claims.saturating_add(omitted);
        self.claims = claims;
        Ok(())
    }

    /// The row of this name.
    pub fn row(&self, name: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.name == name)
    }

    /// The row that a user means by `--baseline`.
    pub fn baseline(&self, name: &str) -> Result<&Row> {
        self.row(name).ok_or_else(|| {
            let own = self.rows.iter().filter(|row| row.variant == name);
            let (message, names) = match own.map(|row| &row.name).collect::<Vec<_>>() {
                names if names.is_empty() => {
                    ("is not a row", self.rows.iter().map(|row| &row.name).collect())
                }
                names => ("matches several rows", names),
            };
            Error::input(format!("`{name}` {message} of {}", self.name)).help(suggestion(name, names))
        })
    }

    /// The results of all the sweep's finished runs.
    pub fn outcomes(&self) -> impl Iterator<Item = &RunResults> + Clone {
        self.rows.iter().flat_map(Row::outcomes)
    }

    /// The sets that any run was scored on, with `test` first and `valid` last.
    pub fn sets(&self) -> Vec<&str> {
        let all = self.outcomes().flat_map(|it| it.results.sets.keys()).map(String::as_str);
        let mut sets = Vec::from_iter(BTreeSet::from_iter(all));
        sets.sort_by_key(|&set| (set != "test", set == "valid"));
        sets
    }

    /// The metrics that any run has on `set`, in the order of the specs.
    pub fn metrics(&self, set: &str) -> Vec<&str> {
        let (mut met, scores) = (BTreeSet::new(), self.outcomes().filter_map(|it| it.results.sets.get(set)));
        scores.flat_map(Map::keys).map(String::as_str).filter(|&metric| met.insert(metric)).collect()
    }
}

/// How a record's intervals are found.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Resampling {
    /// The number of resamples. With none there are no intervals.
    pub resamples: usize,
    /// The row that the others are compared with.
    pub baseline: Option<String>,
}

impl Resampling {
    /// The most resamples.
    pub const MOST: usize = 1_000_000;
}

/// A statement about a row's mean over its seeds and folds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Claim {
    /// The row's name.
    pub row: String,
    /// That of a row whose mean is subtracted.
    pub over: Option<String>,
    /// The set that the claim is about.
    pub set: String,
    /// The metric.
    pub metric: String,
    /// What the mean is.
    pub value: Option<f64>,
    /// How far the result may be from the claimed value.
    pub tolerance: f64,
    /// A lower bound.
    pub at_least: Option<f64>,
    /// An upper bound.
    pub at_most: Option<f64>,
    /// Where the claim was published.
    pub source: Option<String>,
    /// Whether the claim is about simulated notes.
    pub synthetic: bool,
}
