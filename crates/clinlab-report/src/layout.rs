//! A table's numbers as grids of text, which every format but CSV and JSON prints.

use crate::{
    ResultsTable, Test,
    table::{Margin, Score, Subgroup, TableRow, has_folds, score},
};

/// What stands where there is no number.
pub const NOTHING: &str = "n/a";

#[derive(Default)]
pub struct GridCell {
    pub text: String,
    pub is_best: bool,
}

pub struct Grid {
    pub caption: String,
    /// How many columns at the start hold words, and not numbers.
    pub worded: usize,
    pub header: Vec<String>,
    pub rows: Vec<Vec<GridCell>>,
}

pub fn plain(texts: impl IntoIterator<Item = String>) -> impl Iterator<Item = GridCell> {
    texts.into_iter().map(|text| GridCell { text, is_best: false })
}

fn duration(seconds: f64) -> String {
    let (size, unit) =
        [(3600.0, "h"), (60.0, "min")].into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1.0, "s"));
    format!("{:.1} {unit}", seconds / size)
}

fn count(number: f64) -> String {
    let unit = [(1e6, "M"), (1e3, "k")].into_iter().find(|(size, _)| number >= *size);
    unit.map_or(format!("{number:.0}"), |(size, unit)| format!("{:.1}{unit}", number / size))
}

fn is_a_fraction(metric: &str) -> bool {
    let name = metric.split('/').next().unwrap_or_default();
    !name.ends_with("loss")
        && ![
            "perplexity",
            "pairs",
            "skipped",
            "mae",
            "rmse",
            "calibration_slope",
            "calibration_intercept",
            "examples",
        ]
        .contains(&name)
}

impl ResultsTable<'_> {
    pub(crate) fn number(&self, metric: &str, value: f64) -> String {
        match (self.view.percent, is_a_fraction(metric)) {
            (true, true) => format!("{:.*}", self.view.digits, 100.0 * value),
            (true, false) => format!("{value:.*}", self.view.digits + 2),
            (false, _) => format!("{value:.*}", self.view.digits),
        }
    }

    pub(crate) fn range(&self, metric: &str, ends: [f64; 2]) -> String {
        format!("[{}]", ends.map(|end| self.number(metric, end)).join(", "))
    }

    pub(crate) fn label(line: &TableRow) -> String {
        line.data
            .as_ref()
            .map_or_else(|| line.name.clone(), |letter| format!("{} (data {letter})", line.name))
    }

    /// What the scores are of, as a sentence.
    pub(crate) fn subject(&self) -> String {
        let synthetic = if self.rows.iter().any(|line| line.synthetic) { ", on synthetic notes" } else { "" };
        let unit = if self.view.percent { ", with fractions in percent" } else { "" };
        format!("{}: {} set{synthetic}{unit}.", self.name, self.set)
    }

    fn means(&self) -> Grid {
        let mut rows = Vec::new();
        for line in &self.rows {
            let scores = line.scores.iter().map(|Score { metric, mean, sd, best, .. }| {
                let parts: Vec<_> =
                    [mean, sd].into_iter().flatten().map(|&it| self.number(metric, it)).collect();
                GridCell {
                    text: if parts.is_empty() { NOTHING.into() } else { parts.join(" ± ") },
                    is_best: *best,
                }
            });
            let runs = if line.finished == line.runs {
                line.runs.to_string()
            } else {
                format!("{} of {}", line.finished, line.runs)
            };
            let costs = [Some(runs), line.seconds.map(duration), line.parameters.map(count)]
                .map(|it| it.unwrap_or(NOTHING.into()));
            rows.push(plain([Self::label(line)]).chain(scores).chain(plain(costs)).collect());
            if line.scores.iter().any(|score| score.published.is_some()) {
                let published = line
                    .scores
                    .iter()
                    .map(|score| score.published.map_or(String::new(), |it| self.number(&score.metric, it)));
                rows.push(
                    plain(["  published".into()].into_iter().chain(published).chain(vec![String::new(); 3]))
                        .collect(),
                );
            }
        }
        Grid {
            caption: format!("{} Mean ± standard deviation over seeds and folds.", self.subject()),
            worded: 1,
            header: ["variant"]
                .into_iter()
                .chain(self.metrics.iter().map(String::as_str))
                .chain(["runs", "time", "parameters"])
                .map(String::from)
                .collect(),
            rows,
        }
    }

    /// A grid of the rows and the metrics for which `text` gives anything.
    fn sparse(&self, caption: String, text: impl Fn(&Score) -> Option<String>) -> Grid {
        let is_filled = |&column: &usize| self.rows.iter().any(|line| text(&line.scores[column]).is_some());
        let columns: Vec<_> = (0..self.metrics.len()).filter(is_filled).collect();
        let rows = self.rows.iter().filter(|line| line.scores.iter().any(|score| text(score).is_some())).map(
            |line| {
                let cells =
                    columns.iter().map(|&column| text(&line.scores[column]).unwrap_or(NOTHING.into()));
                plain([Self::label(line)].into_iter().chain(cells)).collect()
            },
        );
        let header =
            ["variant".into()].into_iter().chain(columns.iter().map(|&column| self.metrics[column].clone()));
        Grid { caption, worded: 1, header: header.collect(), rows: rows.collect() }
    }

    fn verdicts(&self) -> Grid {
        let rows = self.claims.iter().map(|finding| {
            let (claim, reason) =
                (&finding.claim, finding.reason.as_ref().map(|reason| format!(": {reason}")));
            Vec::from_iter(plain([
                claim.subject(),
                format!("{}.{}", claim.set, claim.metric),
                claim.statement(|it| self.number(&claim.metric, it)),
                finding.found.map_or(NOTHING.into(), |it| self.number(&claim.metric, it)),
                claim.source.clone().unwrap_or_default(),
                format!("{}{}", finding.verdict, reason.unwrap_or_default()),
            ]))
        });
        let header = ["variant", "metric", "claimed", "found", "source", "verdict"].map(String::from).into();
        Grid {
            caption: "The claims, compared with these runs.".into(),
            worded: 6,
            header,
            rows: rows.collect(),
        }
    }

    /// A mean with its interval, if it has one.
    pub(crate) fn estimate(&self, Score { metric, mean, interval, .. }: &Score) -> String {
        let interval = interval.map_or(String::new(), |ends| format!(" {}", self.range(metric, ends)));
        mean.map_or(NOTHING.into(), |mean| self.number(metric, mean) + &interval)
    }

    fn tested(&self, score: &Score) -> Option<String> {
        let Margin { mean, interval, p_holm, .. } = *score.margin.as_ref()?;
        let p = if p_holm < 0.001 { "p < 0.001".into() } else { format!("p = {p_holm:.3}") };
        Some(format!("{} {} {p}", self.number(&score.metric, mean), self.range(&score.metric, interval)))
    }

    /// The sets other than the validation split, if there are several.
    pub(crate) fn test_sets(&self) -> Vec<&str> {
        let sets: Vec<_> = self.record.sets().into_iter().filter(|&set| set != "valid").collect();
        if sets.len() > 1 { sets } else { Vec::new() }
    }

    fn sets_side_by_side(&self) -> Grid {
        let (sets, mut rows) = (self.test_sets(), Vec::new());
        for (row, line) in self.record.rows.iter().zip(&self.rows).filter(|_| !sets.is_empty()) {
            for metric in &self.metrics {
                let cells = sets.iter().map(|set| self.estimate(&score(self.record, row, set, metric)));
                rows.push(plain([Self::label(line), metric.clone()].into_iter().chain(cells)).collect());
            }
        }
        let header = ["variant", "metric"].into_iter().chain(sets).map(String::from).collect();
        Grid {
            caption: "The test sets side by side, with 95% confidence intervals.".into(),
            worded: 2,
            header,
            rows,
        }
    }

    /// A line for each row and subgroup for which `lead` gives the cell under `heading`. The metrics' `cell`s follow.
    fn by_subgroup(
        &self,
        caption: &str,
        heading: &str,
        lead: impl Fn(&Subgroup) -> Option<String>,
        cell: impl Fn(&Score) -> String,
    ) -> Grid {
        let groups = self.rows.iter().flat_map(|line| line.subgroups.iter().map(move |group| (line, group)));
        let row = |(line, group): (&TableRow, &Subgroup)| {
            let names = [Self::label(line), group.name.clone(), lead(group)?];
            Some(plain(names.into_iter().chain(group.scores.iter().map(&cell))).collect())
        };
        let header =
            ["variant", "group", heading].map(String::from).into_iter().chain(self.metrics.iter().cloned());
        Grid {
            caption: caption.into(),
            worded: 2,
            header: header.collect(),
            rows: groups.filter_map(row).collect(),
        }
    }

    /// What was resampled, and how often.
    pub(crate) fn resamples_in_words(&self) -> String {
        let by_patient =
            self.record.rows.iter().any(|row| row.summaries.get(&self.set).is_some_and(|it| it.by_patient));
        format!("{} resamples of the {}", self.resamples, if by_patient { "patients" } else { "examples" })
    }

    /// How rows are tested against the baseline.
    pub(crate) fn test_in_words(&self) -> String {
        match self.test {
            Test::Bootstrap => format!("a paired bootstrap over {}", self.resamples_in_words()),
            Test::Combined => {
                format!(
                    "a test that adds the variance between seeds to the variance over {}",
                    self.resamples_in_words()
                )
            }
            Test::T if self.record.rows.iter().any(has_folds) => {
                "a paired t-test over folds, with Nadeau and Bengio's correction".into()
            }
            Test::T => "a paired t-test over seeds".into(),
        }
    }

    /// The means, and then whichever of the intervals, the margins, the other sets, the subgroups and the claims it has.
    pub(crate) fn grids(&self) -> Vec<Grid> {
        let intervals = self.sparse(
            format!("95% confidence intervals of the means, from {}.", self.resamples_in_words()),
            |it| Some(self.range(&it.metric, it.interval?)),
        );
        let caption = format!(
            "Margins over {}, with 95% confidence intervals, by {}. Each column's p-values have Holm's correction.",
            self.baseline.unwrap_or_default(),
            self.test_in_words()
        );
        let margins = self.sparse(caption, |score| self.tested(score));
        let subgroups = self.by_subgroup(
            "Subgroups, with 95% confidence intervals.",
            "examples",
            |group| Some(format!("{:.0}", group.examples)),
            |score| self.estimate(score),
        );
        let gaps = self.by_subgroup(
            "Each subgroup's gap to the largest subgroup of the same column, tested by the bootstrap. The \
             p-values have Holm's correction over a variant's groups.",
            "minus",
            |group| {
                group.reference.clone().filter(|_| group.scores.iter().any(|score| score.margin.is_some()))
            },
            |score| self.tested(score).unwrap_or(NOTHING.into()),
        );
        let all = [
            self.means(),
            intervals,
            margins,
            self.sets_side_by_side(),
            subgroups,
            Grid { worded: 3, ..gaps },
            self.verdicts(),
        ];
        all.into_iter().filter(|grid| !grid.rows.is_empty()).collect()
    }
}
