//! Whether results bear a claim out.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::{
    Outcome, Record, Row, Run,
    record::Summary,
    significance::{deviation, mean},
};

/// A seed's score may always move by this much on another device.
const LEAST_TOLERANCE: f64 = 0.005;

/// A statement about a row's mean over its seeds and folds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Claim {
    /// The row's name.
    pub row: String,
    /// That of a row whose mean is subtracted.
    pub over: Option<String>,
    /// The set that it is about.
    pub set: String,
    /// The metric.
    pub metric: String,
    /// What the mean is.
    pub value: Option<f64>,
    /// How far from that it may be.
    pub tolerance: f64,
    /// A lower bound.
    pub at_least: Option<f64>,
    /// An upper bound.
    pub at_most: Option<f64>,
    /// Where it was published.
    pub source: Option<String>,
    /// Whether it is about simulated notes.
    pub synthetic: bool,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "String")]
pub enum Verdict {
    /// The same number, to the last bit.
    Identical,
    /// Within the tolerance or the bounds.
    Reproduced,
    /// Outside them.
    Differs,
    /// The results are missing, or are of another experiment.
    NotComparable,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Identical => "identical",
            Self::Reproduced => "reproduced",
            Self::Differs => "differs",
            Self::NotComparable => "not comparable",
        })
    }
}

impl From<Verdict> for String {
    fn from(verdict: Verdict) -> Self {
        verdict.to_string()
    }
}

/// A claim with its verdict.
#[derive(Clone, Serialize)]
pub struct Finding {
    /// What was claimed.
    #[serde(flatten)]
    pub claim: Claim,
    /// The one run that it is about, if it is a recorded result.
    pub run: Option<String>,
    /// What was found.
    pub found: Option<f64>,
    /// What follows.
    pub verdict: Verdict,
    /// Why it is not comparable.
    pub reason: Option<String>,
}

impl Claim {
    /// What it says, such as `0.715 ± 0.005`, with each `number` written as the caller likes.
    pub fn statement(&self, number: impl Fn(f64) -> String) -> String {
        let parts = [
            self.value.map(|value| format!("{} ± {}", number(value), number(self.tolerance))),
            self.at_least.map(|least| format!("at least {}", number(least))),
            self.at_most.map(|most| format!("at most {}", number(most))),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }

    /// What it is about, such as `laat over caml`.
    pub fn subject(&self) -> String {
        self.over.as_ref().map_or_else(|| self.row.clone(), |over| format!("{} over {over}", self.row))
    }

    /// The rows that it reads.
    pub fn rows(&self) -> impl Iterator<Item = &String> {
        [&self.row].into_iter().chain(&self.over)
    }

    fn weigh(self, found: Option<f64>, obstacle: Option<String>) -> Finding {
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
            None => Verdict::NotComparable,
            Some(found) if self.value == Some(found) => Verdict::Identical,
            Some(found) if is_within(found) => Verdict::Reproduced,
            Some(_) => Verdict::Differs,
        };
        Finding { claim: self, run: None, found, verdict, reason }
    }

    /// Why it cannot be judged by notes that are `synthetic`, or are not, if it cannot.
    pub fn is_of_other_notes(&self, synthetic: bool) -> Option<String> {
        let [claimed, found] = [self.synthetic, synthetic].map(|is| if is { "synthetic" } else { "real" });
        (claimed != found).then(|| format!("the claim is about {claimed} notes, and these are {found}"))
    }

    /// Judges it by `record`, unless the caller knows of an `obstacle`.
    pub fn judge(&self, record: &Record, obstacle: Option<String>) -> Finding {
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

impl Row {
    /// How far a score of `run` may move. Another device acts like another seed, and the seeds are the `fresh` ones if
    /// there are several, since a recorded score that is wrong would widen its own tolerance.
    fn tolerance(&self, run: &Run, fresh: Option<&Row>, set: &str, metric: &str) -> f64 {
        let spread = |row: &Row, but: Option<u64>| {
            let seeds = row.seeds(run.fold, set, metric).into_iter().filter(|(seed, _)| Some(*seed) != but);
            deviation(&Vec::from_iter(seeds.map(|(_, score)| score)))
        };
        let spread = fresh.and_then(|fresh| spread(fresh, None)).or_else(|| spread(self, Some(run.seed)));
        LEAST_TOLERANCE.max(3.0 * spread.unwrap_or(0.0))
    }

    /// Takes each score of one of its runs as a claim, and judges it by its twin in a `fresh` row.
    pub fn judge_again(
        &self,
        run: &Run,
        fresh: Option<&Row>,
        obstacle: Option<String>,
        tolerance: Option<f64>,
    ) -> Vec<Finding> {
        let Some(Outcome { results, synthetic, .. }) = &run.outcome else { return Vec::new() };
        let twin =
            fresh.and_then(|row| row.runs.iter().find(|it| (it.fold, it.seed) == (run.fold, run.seed)));
        let (outcome, failure) =
            (twin.and_then(|it| it.outcome.as_ref()), twin.and_then(|it| it.error.as_ref()));
        let lack = || failure.map_or("it was not run".into(), |error| format!("it failed: {error}"));
        let obstacle = obstacle.or_else(|| outcome.is_none().then(lack));
        let judge = |set: &String, metric: &String| {
            let claim = Claim {
                row: self.name.clone(),
                set: set.clone(),
                metric: metric.clone(),
                value: Some(results.get(set, metric)?),
                tolerance: tolerance.unwrap_or_else(|| self.tolerance(run, fresh, set, metric)),
                synthetic: *synthetic,
                ..Claim::default()
            };
            let obstacle = obstacle.clone().or_else(|| claim.is_of_other_notes(outcome?.synthetic));
            let found = outcome.and_then(|it| it.results.get(set, metric));
            Some(Finding { run: Some(run.name()), ..claim.weigh(found, obstacle) })
        };
        let all =
            results.sets.iter().flat_map(|(set, scores)| scores.keys().map(move |metric| (set, metric)));
        all.filter_map(|(set, metric)| judge(set, metric)).collect()
    }

    /// By set and name, the ends of its intervals and, if asked for, the figures of its tests.
    fn resampled(&self, with_tests: bool) -> BTreeMap<(&String, String), f64> {
        let mut all = BTreeMap::new();
        for (set, Summary { intervals, margins, .. }) in &self.summaries {
            let mut add = |metric: &String, what: &str, value: f64| {
                all.insert((set, format!("{metric}'s {what}")), value)
            };
            for (metric, &[low, high]) in intervals {
                add(metric, "lower end", low);
                add(metric, "upper end", high);
            }
            for (metric, &([low, high], p)) in margins.iter().filter(|_| with_tests) {
                add(metric, "least margin", low);
                add(metric, "greatest margin", high);
                add(metric, "p-value", p);
            }
        }
        all
    }

    /// The figures from resampling that a `fresh` row with identical runs does not bear out.
    pub fn misstatements(&self, fresh: &Row, with_tests: bool) -> Vec<Finding> {
        let (found, synthetic) = (fresh.resampled(with_tests), self.outcomes().any(|it| it.synthetic));
        let findings = self.resampled(with_tests).into_iter().map(|(key, value)| {
            let (found, row, set) = (found.get(&key).copied(), self.name.clone(), key.0.clone());
            Claim { row, set, metric: key.1, value: Some(value), synthetic, ..Claim::default() }
                .weigh(found, None)
        });
        findings.filter(|it| it.verdict > Verdict::Reproduced).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::{Verdict::*, *};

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
