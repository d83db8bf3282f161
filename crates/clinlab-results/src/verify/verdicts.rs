//! What a verification found.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use clinlab_report::{Difference, Finding, PreparationStep, printable};
use serde::Serialize;

const MOST_LINES: usize = 20;

#[derive(Serialize)]
struct Shared {
    #[serde(flatten)]
    difference: Difference,
    rows: BTreeSet<String>,
}

/// Each difference once, in order, with the rows that have it.
#[derive(Default, Serialize)]
pub struct Differences(Vec<Shared>);

impl Differences {
    /// Gathers each row's differences.
    pub fn new<'a>(all: impl Iterator<Item = (&'a String, &'a Difference)>) -> Self {
        let mut rows = BTreeMap::<_, BTreeSet<_>>::new();
        for (row, difference) in all {
            rows.entry(difference.clone()).or_default().insert(row.clone());
        }
        Self(rows.into_iter().map(|(difference, rows)| Shared { difference, rows }).collect())
    }

    /// The step that best explains the differences.
    pub fn cause(&self) -> Option<PreparationStep> {
        Difference::cause(self.0.iter().map(|it| &it.difference))
    }

    /// The differences in words.
    pub fn lines(&self) -> Vec<String> {
        let Some(cause) = self.cause() else { return Vec::new() };
        let mut lines = vec![match self.0.iter().any(|it| it.difference.is_decisive) {
            true => format!("The first fingerprint that makes this a different experiment: {cause}"),
            false => format!(
                "The examples and the settings are the same. The first fingerprint that differs: {cause}"
            ),
        }];
        lines.extend(self.0.iter().take(MOST_LINES).map(|Shared { difference, rows }| {
            let rows = if rows.len() > 3 {
                format!("{} rows", rows.len())
            } else {
                rows.iter().cloned().collect::<Vec<_>>().join("; ")
            };
            printable(&format!("  {}: {} ({rows})", difference.step, difference.detail))
        }));
        lines.extend(
            (self.0.len() > MOST_LINES)
                .then(|| format!("  and {} more, which `--json` lists", self.0.len() - MOST_LINES)),
        );
        lines
    }
}

/// The outcome of a verification.
#[derive(Default)]
pub struct Verdicts {
    /// Each claim or recorded score, with its verdict.
    pub findings: Vec<Finding>,
    /// The number of claims about runs that were not chosen.
    pub unchecked: usize,
    /// How the fresh runs differ from the recorded ones.
    pub differences: Differences,
    /// Where the fresh runs are.
    pub folder: Option<PathBuf>,
}
