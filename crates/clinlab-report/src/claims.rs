//! Whether results bear a claim out.

use std::fmt;

use serde::Serialize;

use crate::{Claim, SweepRecord, significance::mean};

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "String")]
pub enum ClaimVerdict {
    /// The same number, to the last bit.
    Identical,
    /// Within the tolerance or the bounds.
    Reproduced,
    /// The result is outside the claim's bounds.
    Differs,
    /// The results are missing, or are of another experiment.
    NotComparable,
}

impl fmt::Display for ClaimVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Identical => "identical",
            Self::Reproduced => "reproduced",
            Self::Differs => "differs",
            Self::NotComparable => "not comparable",
        })
    }
}

impl From<ClaimVerdict> for String {
    fn from(verdict: ClaimVerdict) -> Self {
        verdict.to_string()
    }
}

/// A claim with its verdict.
#[derive(Clone, Serialize)]
pub struct Finding {
    /// What was claimed.
    #[serde(flatten)]
    pub claim: Claim,
    /// The one run that the claim is about, if it is a recorded result.
    pub run: Option<String>,
    /// What was found.
    pub found: Option<f64>,
    /// What follows.
    pub verdict: ClaimVerdict,
    /// Why the claim is not comparable.
    pub reason: Option<String>,
}

impl Claim {
    /// What the claim says, such as `0.715 ± 0.005`, with each `number` written as the caller likes.
    pub fn statement(&self, number: impl Fn(f64) -> String) -> String {
        let parts = [
            self.value.map(|value| format!("{} ± {}", number(value), number(self.tolerance))),
            self.at_least.map(|least| format!("at least {}", number(least))),
            self.at_most.map(|most| format!("at most {}", number(most))),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// What the claim is about, such as `laat over caml`.
    pub fn subject(&self) -> String {
        self.over.as_ref().map_or_else(|| self.row.clone(), |over| format!("{} over {over}", self.row))
    }

    /// The rows that the claim reads.
    pub fn rows(&self) -> impl Iterator<Item = &String> {
        [&self.row].into_iter().chain(&self.over)
    }

    pub(crate) fn weigh(self, found: Option<f64>, obstacle: Option<String>) -> Finding {
        // A bound that is met in decimals may be missed by a rounding in binary.
        let is_within = |found: f64| {
            let excesses = [
                self.value.map(|value| (found - value).abs() - self.tolerance),
                self.at_least.map(|least| least - found),
                self.at_most.map(|most| found - most),
            ];
            excesses.into_iter().flatten().all(|excess| excess <= 1e-12)
        };
        let reason = obstacle
            .or_else(|| found.is_none().then(|| "the metric is not reported, or is undefined".into()));
        let verdict = match found.filter(|_| reason.is_none()) {
            None => ClaimVerdict::NotComparable,
            Some(found) if self.value == Some(found) => ClaimVerdict::Identical,
            Some(found) if is_within(found) => ClaimVerdict::Reproduced,
            Some(_) => ClaimVerdict::Differs,
        };
        Finding { claim: self, run: None, found, verdict, reason }
    }

    /// Why the claim cannot be judged by notes that are `synthetic`, or are not, if it cannot.
    pub fn is_of_other_notes(&self, synthetic: bool) -> Option<String> {
        let [claimed, found] = [self.synthetic, synthetic].map(|is| if is { "synthetic" } else { "real" });
        (claimed != found).then(|| format!("the claim is about {claimed} notes, and these are {found}"))
    }

    /// Judges the claim by `record`, unless the caller knows of an `obstacle`.
    pub fn judge(&self, record: &SweepRecord, obstacle: Option<String>) -> Finding {
        let mean = |name: &String| Some(mean(&record.row(name)?.scores(&self.set, &self.metric)?));
        let found = mean(&self.row)
            .zip(self.over.as_ref().map_or(Some(0.0), mean))
            .map(|(ours, theirs)| ours - theirs);
        let flaw = |name: &String| {
            let Some(row) = record.row(name) else { return Some(format!("{name} has no runs")) };
            let lack = || {
                format!("{} of the {} runs of {name} have finished", row.outcomes().count(), row.runs.len())
            };
            row.outcomes()
                .find_map(|it| self.is_of_other_notes(it.synthetic))
                .or_else(|| (!row.is_complete()).then(lack))
                .or_else(|| row.is_partial.then(|| format!("only some seeds or folds of {name} were chosen")))
        };
        self.clone().weigh(found, obstacle.or_else(|| self.rows().find_map(flaw)))
    }
}

#[cfg(test)]
mod tests {
    use super::{ClaimVerdict::*, *};

    #[test]
    fn a_tolerance_and_a_bound_include_their_ends() {
        let near = Claim { value: Some(0.715), tolerance: 0.005, ..Claim::default() };
        let found = [Some(0.715), Some(0.72), Some(0.7201), None]
            .map(|found| near.clone().weigh(found, None).verdict);
        assert_eq!(found, [Identical, Reproduced, Differs, NotComparable]);
        let between = Claim { at_least: Some(0.0), at_most: Some(0.1), ..Claim::default() };
        assert_eq!(
            [-0.01, 0.0, 0.11].map(|found| between.clone().weigh(Some(found), None).verdict),
            [Differs, Reproduced, Differs]
        );
    }
}
