//! What `verify` prints.

use std::{collections::BTreeMap, path::Path};

use clinlab_report::{ClaimVerdict, Finding, printable};
use clinlab_results::{Comparison, Verdicts};
use clinlab_spec::{Error, Result};
use serde_json::json;

use crate::{
    console::Console,
    output::{columns, near},
};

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

/// Prints the verdicts. It is an error unless every claim holds.
pub fn show_verdicts(verdicts: &Verdicts, Console { output, .. }: &Console) -> Result<()> {
    let Verdicts { findings, unchecked, differences, folder } = verdicts;
    let mut counts = BTreeMap::<_, usize>::new();
    for finding in findings.iter() {
        *counts.entry(finding.verdict).or_default() += 1;
    }
    let verdict = counts.keys().last().copied().unwrap_or(ClaimVerdict::NotComparable);
    let tally =
        counts.iter().map(|(verdict, count)| format!("{count} {verdict}")).collect::<Vec<_>>().join(", ");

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
        "No fingerprint differs: check the build of clinlab, and how the results were recorded.".into()
    }));
    lines.extend(
        findings
            .iter()
            .any(|it| it.claim.synthetic)
            .then(|| "Claims about synthetic notes say nothing about real notes.".into()),
    );
    lines.extend(
        (*unchecked > 0).then(|| {
            format!("Claims left unchecked, since they need runs that were not chosen: {unchecked}")
        }),
    );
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

/// Prints what a dry run found.
pub fn show_forecast(comparison: &Comparison, cost: &str, folder: &Path, console: &Console) -> Result<()> {
    let differences = comparison.differences();
    let mut lines = differences.lines();
    lines.extend(
        (lines.is_empty() && comparison.has_compared_runs())
            .then(|| "The data and the settings are as recorded.".into()),
    );
    lines.extend([cost.trim_end().into(), format!("Continue with `--resume {}`.", near(folder))]);
    let json = json!({ "dir": folder, "forecast": cost, "first_difference": differences.cause(), "differences": differences });
    console.output.either(json, lines.join("\n"))
}
