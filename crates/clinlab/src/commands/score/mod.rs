mod file;

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use clinlab_metrics::{Metric, Need, Target};
use clinlab_runs::Scores;
use clinlab_spec::{Choice, Error, Result};
use file::ScoreFile;
use serde::Serialize;
use serde_json::json;

use crate::{cli::Console, output::score_table};

const USUAL_THRESHOLD: f64 = 0.5;

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Unseen {
    /// They count as misses
    Miss,
    /// They are left out
    Exclude,
}

/// Score anyone's predictions
#[derive(Args)]
pub struct Score {
    /// JSON Lines with labels and scores, label and scores, or label and score; - is stdin
    file: PathBuf,
    /// The metrics, as `clinlab list metric` names them
    #[arg(long, value_name = "A,B", value_delimiter = ',', required = true)]
    metrics: Vec<String>,
    /// Predict the labels that score above this [default: each line's `predicted`, or else 0.5]
    #[arg(long, allow_negative_numbers = true, value_parser = finite)]
    threshold: Option<f64>,
    /// What becomes of true labels that no line scores
    #[arg(long, value_enum, default_value_t = Unseen::Miss)]
    unseen_labels: Unseen,
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite()).ok_or("write a number, such as 0.5")
}

impl Score {
    pub(crate) fn execute(self, Console { registry, output, terminal }: &Console) -> Result<()> {
        let mut spec = registry.parse("--metrics", "", &[])?;
        let metrics: Vec<_> = self
            .metrics
            .iter()
            .map(|name| spec.choice::<dyn Metric>("eval.metrics", &Choice::named(name.trim())))
            .collect();
        let (metrics, _): (Vec<_>, _) = spec.finish(metrics.into_iter().collect())?;

        let mut file = ScoreFile::read(&self.file)?;
        if self.threshold.is_some() && file.target == Target::Multiclass {
            return Err(
                Error::input("multiclass predictions have no threshold").help("leave out `--threshold`")
            );
        }
        let unseen = file.unseen();
        if unseen > 0 {
            if self.unseen_labels == Unseen::Exclude {
                // Where a line omits labels, one with no score may simply rank low.
                file.supply("--unseen-labels exclude", Need::AllScores)?;
                file.drop_unseen();
            }
            let fate = if self.unseen_labels == Unseen::Miss { "count as misses" } else { "are left out" };
            terminal.warn(format_args!("{unseen} true labels have a score on no line, and {fate}"));
        }
        let (threshold, given) =
            (self.threshold.unwrap_or(USUAL_THRESHOLD), self.threshold.is_none() && file.has_decisions());
        for metric in &metrics {
            let name = metric.name();
            if !metric.targets().contains(&file.target) {
                let message = format!(
                    "`{name}` is not defined for {} predictions, which {} holds",
                    file.target,
                    self.file.display()
                );
                return Err(Error::input(message).help("`clinlab list metric` shows the others"));
            }
            file.supply(&name, metric.need())?;
        }
        if let Some(place) = file
            .cut_above(threshold)
            .filter(|_| !given && metrics.iter().any(|metric| metric.need() == Need::Decisions))
        {
            terminal.warn(format_args!("{place}: every listed score is above the threshold; the labels left out count as not predicted"));
        }
        let predictions = file.predictions((!given).then_some(threshold))?;
        let scores: Scores =
            metrics.iter().map(|metric| (metric.name(), metric.measure(&predictions).into())).collect();
        output.either(json!(scores), score_table(&[("value", &scores)]))
    }
}
