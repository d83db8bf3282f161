//! The `[card]` table.

use std::path::{Component, Path};

use clinlab_runs::{Observer, Report};
use clinlab_spec::Problem;
use foldhash::HashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Corpus, Example, ExampleSchema, TargetKind, label_rules::ranked};

/// What has been published about a dataset, and where to get it. This table changes no result.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct DataCard {
    /// The name of the dataset.
    #[schemars(extend("x-evaluation-only" = true))]
    pub name: Option<String>,
    /// Instructions for getting the files that `clinlab data fetch` cannot download.
    #[schemars(extend("x-evaluation-only" = true))]
    pub access: Option<String>,
    /// The files that `clinlab data fetch` downloads.
    #[schemars(extend("x-evaluation-only" = true))]
    pub downloads: Vec<Download>,
    /// The published sizes of the dataset. A run warns if your data has different sizes.
    #[schemars(extend("x-evaluation-only" = true))]
    pub counts: Option<DataCounts>,
}

/// One file to download.
#[derive(Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Download {
    /// The URL of the file.
    pub url: String,
    /// Where to save the file, relative to the data folder.
    pub to: String,
    /// What to do with the file after downloading it.
    #[serde(default)]
    pub then: AfterDownload,
    /// The SHA-256 checksum that the download must have.
    pub sha256: Option<String>,
}

/// What is done with a download.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AfterDownload {
    /// The file is stored as it is.
    #[default]
    Keep,
    /// The file is a zip archive, and `to` is the folder to unpack it in.
    Unzip,
    /// The file is compressed with gzip before it is stored.
    Gzip,
}

/// The sizes of a dataset.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct DataCounts {
    /// The number of training examples.
    pub train: Option<usize>,
    /// The number of validation examples.
    pub valid: Option<usize>,
    /// The number of test examples.
    pub test: Option<usize>,
    /// The number of distinct labels in the three splits together.
    pub labels: Option<usize>,
    /// The number of stays or rows before splitting, including any that have no notes.
    pub cohort: Option<usize>,
    /// The number of positive examples in the cohort, before splitting.
    pub cohort_positives: Option<usize>,
    /// The number of patients in the cohort, before splitting.
    pub cohort_patients: Option<usize>,
}

type NamedCount = (&'static str, Option<usize>);

/// The number of patients that `examples` name.
pub(crate) fn patients<'a>(examples: impl Iterator<Item = &'a Example>) -> usize {
    examples.filter_map(|example| example.patient.as_ref()).collect::<HashSet<_>>().len()
}

impl DataCounts {
    /// Those of what a source gave.
    pub(crate) fn of_cohort(corpus: &Corpus, schema: ExampleSchema) -> Self {
        let positives = corpus.labelled().filter(|example| example.classes(schema).eq(["1"]));
        Self {
            cohort: Some(corpus.labelled().count()),
            cohort_positives: (schema.target == TargetKind::Binary).then(|| positives.count()),
            cohort_patients: Some(patients(corpus.labelled())).filter(|&count| count > 0),
            ..Self::default()
        }
    }

    /// The same, with those of the finished splits.
    pub(crate) fn with_splits(self, corpus: &Corpus, schema: ExampleSchema) -> Self {
        let [train, valid, test] = corpus.splits().map(|(_, examples)| Some(examples.len()));
        Self { train, valid, test, labels: Some(ranked(corpus.labelled(), schema).len()), ..self }
    }

    /// Each count by its key.
    fn named(&self) -> [NamedCount; 7] {
        [
            ("train", self.train),
            ("valid", self.valid),
            ("test", self.test),
            ("labels", self.labels),
            ("cohort", self.cohort),
            ("cohort_positives", self.cohort_positives),
            ("cohort_patients", self.cohort_patients),
        ]
    }
}

impl DataCard {
    pub(crate) fn problems(&self) -> Vec<Problem> {
        let stays_below = |to: &str| {
            !to.is_empty() && Path::new(to).components().all(|part| matches!(part, Component::Normal(_)))
        };
        let problem = |download: &Download| {
            let message =
                format!("a download would go to `{}`, which is not below the data folder", download.to);
            Problem::new("card.downloads", message, "write a relative path with no `..`")
        };
        self.downloads.iter().filter(|download| !stays_below(&download.to)).map(problem).collect()
    }

    pub(crate) fn compare(&self, found: &DataCounts, observer: &dyn Observer) {
        let differing = |((name, published), (_, ours)): (NamedCount, NamedCount)| {
            let (published, ours) = (published?, ours.unwrap_or(0));
            (published != ours).then(|| format!("{name} {ours}, not {published}"))
        };
        let published = self.counts.clone().unwrap_or_default();
        let differences: Vec<_> =
            published.named().into_iter().zip(found.named()).filter_map(differing).collect();
        if !differences.is_empty() {
            let (name, differences) =
                (self.name.as_deref().unwrap_or("the data set"), differences.join("; "));
            observer.report(Report::Warning(&format!(
                "the counts differ from those published for {name}: {differences}"
            )));
        }
    }
}
