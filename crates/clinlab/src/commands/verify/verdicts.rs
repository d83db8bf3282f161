//! What `verify` prints.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use clinlab_report::{ClaimVerdict, Difference, Finding, PreparationStep, printable};
use clinlab_spec::{Error, Result};
use serde::Serialize;
use serde_json::json;

use crate::{
    cli::Console,
    output::{columns, near},
};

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
    pub fn new<'a>(all: impl Iterator<Item = (&'a String, &'a Difference)>) -> Self {
        let mut rows = BTreeMap::<_, BTreeSet<_>>::new();
        all.for_each(|(row, difference)| _ = rows.entry(difference.clone()).or_default().insert(row.clone()));
        Self(rows.into_iter().map(|(difference, rows)| Shared { difference, rows }).collect())
    }

    pub fn cause(&self) -> Option<PreparationStep> {
        Difference::cause(self.0.iter().map(|it| &it.difference))
    }

    pub fn lines(&self) -> Vec<String> {
        let Some(cause) = self.cause() else { return Vec::new() };
        let mut lines = vec![match self.0.iter().any(|it| it.difference.is_decisive) {
            true => format!("The first fingerprint that makes it another experiment: {cause}"),
            false => format!(
                "The examples and the settings are the same. The first fingerprint that differs: {cause}"
            ),
        }];
        lines.extend(self.0.iter().take(MOST_LINES).map(|Shared { difference, rows }| {
            let rows = if rows.len() > 3 {
                format!("{} rows", rows.len())
            } else {
                Vec::from_iter(rows.iter().cloned()).join("; ")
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

#[derive(Default)]
pub struct Verdicts {
    pub findings: Vec<Finding>,
    /// The number of claims about runs that were not chosen.
    pub unchecked: usize,
    pub differences: Differences,
    /// Where the fresh runs are.
    pub folder: Option<PathBuf>,
}

/// The line for one claim, or for all the scores of one run, which shows the worst.
fn row(findings: &[Finding]) -> Vec<String> {
    let gap = |it: &Finding| it.found.zip(it.claim.value).map_or(0.0, |(found, value)| (found - value).abs());
    let worse = |a: &&Finding, b: &&Finding| a.verdict.cmp(&b.verdict).then(gap(a).total_cmp(&gap(b)));
    let Finding { claim, run, found, verdict, reason } =
        findings.iter().max_by(worse).expect("a group is not empty");
    let number = |value: f64| format!("{value:.4}");
    let what = match run.is_some()
        && (*verdict == ClaimVerdict::Identical || findings.iter().all(|it| it.found.is_none()))
    {
        true => [format!("{} scores", findings.len()), String::new(), String::new()],
        false => [
            format!("{}.{}", claim.set, claim.metric),
            claim.statement(number),
            found.map_or(String::new(), number),
        ],
    };
    let verdict = reason.as_ref().map_or(verdict.to_string(), |reason| format!("{verdict}: {reason}"));
    let cells =
        [claim.subject(), run.clone().unwrap_or("mean".into())].into_iter().chain(what).chain([verdict]);
    cells.map(|cell| printable(&cell)).collect()
}

impl Verdicts {
    /// Prints them. It is an error unless every claim holds.
    pub fn deliver(self, Console { output, .. }: &Console) -> Result<()> {
        let Self { findings, unchecked, differences, folder } = &self;
        let mut counts = BTreeMap::<_, usize>::new();
        findings.iter().for_each(|finding| *counts.entry(finding.verdict).or_default() += 1);
        let verdict = counts.keys().last().copied().unwrap_or(ClaimVerdict::NotComparable);
        let tally =
            Vec::from_iter(counts.iter().map(|(verdict, count)| format!("{count} {verdict}"))).join(", ");

        let header = ["variant", "run", "claim", "claimed", "found", "verdict"].map(String::from).into();
        let groups =
            findings.chunk_by(|a, b| a.run.is_some() && (&a.claim.row, &a.run) == (&b.claim.row, &b.run));
        let mut lines = vec![columns([header].into_iter().chain(groups.map(row))), String::new()];
        lines.extend(differences.lines());
        let is_unexplained = differences.cause().is_none()
            && findings
                .iter()
                .any(|it| it.run.is_some() && it.found.is_some() && it.verdict != ClaimVerdict::Identical);
        lines.extend(is_unexplained.then(|| {
            "No fingerprint differs: look to the build, or to how the results were recorded.".into()
        }));
        lines.extend(
            findings
                .iter()
                .any(|it| it.claim.synthetic)
                .then(|| "Claims about synthetic notes say nothing of real ones.".into()),
        );
        lines.extend((*unchecked > 0).then(|| {
            format!("Claims left unchecked, since they need runs that were not chosen: {unchecked}")
        }));
        lines.push(format!(
            "Claims: {tally}{}",
            folder.as_ref().map_or(String::new(), |folder| format!("; see {}", near(folder)))
        ));
        let json = json!({
            "verdict": verdict, "counts": counts, "unchecked": unchecked, "first_difference": differences.cause(),
            "differences": differences, "claims": findings, "dir": folder,
        });
        output.either(json, lines.join("\n"))?;
        if verdict <= ClaimVerdict::Reproduced {
            Ok(())
        } else {
            Err(Error::failure(format!("not every claim holds: {tally}")))
        }
    }
}
