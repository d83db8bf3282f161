//! A table's numbers as grids of text, which every format but CSV and JSON prints.

use crate::{
    ResultsTable, Test,
    table::{Score, TableRow, has_folds},
};

/// What stands where there is no number.
const NOTHING: &str = "n/a";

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

fn plain(texts: impl IntoIterator<Item = String>) -> impl Iterator<Item = GridCell> {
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
    !name.ends_with("loss") && !["perplexity", "pairs", "skipped", "mae", "rmse"].contains(&name)
}

impl ResultsTable<'_> {
    fn number(&self, metric: &str, value: f64) -> String {
        match (self.view.percent, is_a_fraction(metric)) {
            (true, true) => format!("{:.*}", self.view.digits, 100.0 * value),
            (true, false) => format!("{value:.*}", self.view.digits + 2),
            (false, _) => format!("{value:.*}", self.view.digits),
        }
    }

    fn range(&self, metric: &str, ends: [f64; 2]) -> String {
        format!("[{}]", ends.map(|end| self.number(metric, end)).join(", "))
    }

    fn label(line: &TableRow) -> String {
        line.data
            .as_ref()
            .map_or_else(|| line.name.clone(), |letter| format!("{} (data {letter})", line.name))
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
        let synthetic = if self.rows.iter().any(|line| line.synthetic) { ", on synthetic notes" } else { "" };
        let unit = if self.view.percent { ", with fractions in percent" } else { "" };
        Grid {
            caption: format!(
                "{}: {} set{synthetic}{unit}. Mean ± standard deviation over seeds and folds.",
                self.name, self.set
            ),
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
        Grid { caption: "The claims, against these runs.".into(), worded: 6, header, rows: rows.collect() }
    }

    /// The means, and then whichever of the intervals, the margins and the claims it has.
    pub(crate) fn grids(&self) -> Vec<Grid> {
        let by_patient =
            self.record.rows.iter().any(|row| row.summaries.get(&self.set).is_some_and(|it| it.by_patient));
        let resamples = format!(
            "{} resamples of the {}",
            self.resamples,
            if by_patient { "patients" } else { "examples" }
        );
        let intervals = self.sparse(format!("95% intervals of the means, from {resamples}."), |it| {
            Some(self.range(&it.metric, it.interval?))
        });
        let test = match self.test {
            Test::Bootstrap => format!("a paired bootstrap over {resamples}"),
            Test::T if self.record.rows.iter().any(has_folds) => {
                "a paired t-test over folds, with Nadeau and Bengio's correction".into()
            }
            Test::T => "a paired t-test over seeds".into(),
        };
        let baseline = self.baseline.unwrap_or_default();
        let caption = format!(
            "Margins over {baseline}, with 95% intervals, by {test}. Each column's p-values have Holm's correction."
        );
        let margins = self.sparse(caption, |score| {
            let margin = score.margin.as_ref()?;
            let p =
                if margin.p_holm < 0.001 { "p < 0.001".into() } else { format!("p = {:.3}", margin.p_holm) };
            Some(format!(
                "{} {} {p}",
                self.number(&score.metric, margin.mean),
                self.range(&score.metric, margin.interval)
            ))
        });
        [self.means(), intervals, margins, self.verdicts()]
            .into_iter()
            .filter(|grid| !grid.rows.is_empty())
            .collect()
    }
}
