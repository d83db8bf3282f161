//! Metrics by how often training saw a label, by level of the hierarchy, and for each label.

use std::collections::HashMap;

use clinlab_data::Example;
use clinlab_metrics::{LabelScores, Predictions};
use serde_json::{Map, Value, json};

use super::labels::LabelSet;
use crate::{eval::Level, predictor::row};

/// The labels of one set of examples: the model's, and then those that it does not know.
pub struct Breakdown<'a> {
    set: &'a LabelSet,
    names: Vec<&'a str>,
}

impl<'a> Breakdown<'a> {
    pub fn new(set: &'a LabelSet, examples: &'a [Example]) -> Self {
        Self { set, names: set.labels.iter().map(String::as_str).chain(set.unseen(examples)).collect() }
    }

    fn count(&self, label: usize) -> usize {
        self.set.counts.get(label).copied().unwrap_or(0)
    }

    /// Each band and each level by its name, with the group of each label there. `bands` holds their least counts.
    pub fn parts(&self, bands: &[usize], levels: &[Level]) -> Vec<(String, Vec<Option<usize>>)> {
        let bands = bands.iter().enumerate().map(|(index, &least)| {
            let most = bands.get(index + 1).map(|next| next - 1);
            let name = match most {
                None => format!("{least}+"),
                Some(most) if most == least => least.to_string(),
                Some(most) => format!("{least}-{most}"),
            };
            let is_inside =
                |&label: &usize| (least..=most.unwrap_or(usize::MAX)).contains(&self.count(label));
            (name, (0..self.names.len()).map(|label| Some(label).filter(is_inside)).collect())
        });
        let system = self.set.code_system();
        let levels = levels.iter().map(|level| {
            let names: Vec<String> = self.names.iter().map(|&name| name.into()).collect();
            let chapters = match level {
                Level::Category => vec![None; names.len()],
                Level::Chapter => system.chapters(&names),
            };
            let mut numbers = HashMap::new();
            let number = |(code, chapter): (&String, Option<String>)| {
                let next = numbers.len();
                Some(*numbers.entry(chapter.unwrap_or_else(|| system.category(code))).or_insert(next))
            };
            (level.name().into(), names.iter().zip(chapters).map(number).collect())
        });
        bands.chain(levels).collect()
    }

    /// A line of a run's `labels/` for each label that is the model's `own`, is true or is predicted.
    pub fn table(&self, predictions: &Predictions, own: &LabelSet) -> Vec<Map<String, Value>> {
        let is_listed = |(label, scores): &(usize, LabelScores)| {
            scores.positives + scores.predicted > 0 || own.column(self.names[*label]).is_some()
        };
        let line = |(label, LabelScores { positives, predicted, metrics, .. }): (usize, _)| {
            let mut line = row(json!({
                "label": self.names[label], "train_count": self.count(label), "count": positives, "predicted": predicted,
            }));
            line.extend(metrics.into_iter().map(|(name, value)| (name, value.into())));
            line
        };
        predictions.label_scores().into_iter().enumerate().filter(is_listed).map(line).collect()
    }
}
