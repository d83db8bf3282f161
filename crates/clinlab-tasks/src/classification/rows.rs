//! The JSON that a classifier writes for each example.

use clinlab_data::Example;
use clinlab_metrics::{Predictions, Target};
use serde_json::{Map, Value, json};

use crate::Detail;

pub struct Scored<'a> {
    pub examples: &'a [Example],
    pub labels: &'a [String],
    /// Each note's number of tokens, before any cut.
    pub lengths: Vec<usize>,
    pub predictions: Predictions,
}

impl Scored<'_> {
    fn scores(&self, index: usize) -> &[f64] {
        &self.predictions.scores[index * self.labels.len()..][..self.labels.len()]
    }

    /// The labels from best to worst; equals keep their order.
    pub fn ranking(&self, index: usize) -> Vec<usize> {
        let (scores, mut order) = (self.scores(index), Vec::from_iter(0..self.labels.len()));
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        order
    }

    /// A line of `predict`.
    pub fn prediction(&self, index: usize, detail: Detail) -> Map<String, Value> {
        let (example, scores, decided) =
            (&self.examples[index], self.scores(index), self.predictions.decisions[index].len());
        let mut row = Map::from_iter([("id".into(), json!(example.id))]);
        row.extend(example.patient.as_ref().map(|patient| ("patient".into(), json!(patient))));
        if self.predictions.target == Target::Binary {
            row.extend([("predicted".into(), json!(decided)), ("score".into(), json!(scores[0]))]);
            return row;
        }
        let ranking = self.ranking(index);
        let names: Vec<_> = ranking[..decided].iter().map(|&label| &self.labels[label]).collect();
        let predicted =
            if self.predictions.target == Target::Multiclass { json!(names[0]) } else { json!(names) };
        let shown = if let Detail::Top(top) = detail { top.max(decided) } else { ranking.len() };
        let scores =
            ranking.iter().take(shown).map(|&label| (self.labels[label].clone(), json!(scores[label])));
        row.extend([("predicted".into(), predicted), ("scores".into(), Value::Object(scores.collect()))]);
        row
    }

    /// A line of a run's `predictions/`, which adds the truth.
    pub fn record(&self, index: usize, detail: Detail) -> Map<String, Value> {
        let (mut row, labels) = (self.prediction(index, detail), &self.examples[index].labels);
        match self.predictions.target {
            Target::Binary => row.insert("label".into(), json!(self.predictions.truth[index].len())),
            Target::Multiclass => row.insert("label".into(), json!(labels[0])),
            _ => row.insert("labels".into(), json!(labels)),
        };
        if self.predictions.target != Target::Binary {
            let ranking = self.ranking(index);
            let rank = |name: &String| {
                ranking.iter().position(|&label| self.labels[label] == *name).map(|rank| rank + 1)
            };
            row.insert("ranks".into(), labels.iter().map(rank).collect());
        }
        row.insert("tokens".into(), json!(self.lengths[index]));
        row
    }
}
