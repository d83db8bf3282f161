//! What a classifier predicts for each example.

use clinlab_data::Example;
use clinlab_metrics::{Predictions, Target};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{Detail, predictor::row};

/// A classifier's prediction for one note.
#[derive(Serialize)]
pub struct ClassificationPrediction {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patient: Option<String>,
    #[serde(flatten)]
    pub decision: Decision,
}

/// The predicted labels, with the scores behind them.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Decision {
    /// 1 or 0, with the probability of 1.
    Binary {
        predicted: usize,
        score: f64,
    },
    Class {
        predicted: String,
        scores: RankedScores,
    },
    Labels {
        predicted: Vec<String>,
        scores: RankedScores,
    },
}

/// Labels with their probabilities, from the likeliest.
pub struct RankedScores(pub Vec<(String, f64)>);

impl Serialize for RankedScores {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(label, score)| (label, score)))
    }
}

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

    /// The prediction for one example.
    pub fn prediction(&self, index: usize, detail: Detail) -> ClassificationPrediction {
        let patient = self.examples[index].patient.clone();
        let scores = self.scores(index);
        let decided = self.predictions.decisions[index].len();
        if self.predictions.target == Target::Binary {
            return ClassificationPrediction {
                patient,
                decision: Decision::Binary { predicted: decided, score: scores[0] },
            };
        }
        let ranking = self.ranking(index);
        let shown = if let Detail::Top(top) = detail { top.max(decided) } else { ranking.len() };
        let scores = RankedScores(
            ranking.iter().take(shown).map(|&label| (self.labels[label].clone(), scores[label])).collect(),
        );
        let mut predicted = ranking[..decided].iter().map(|&label| self.labels[label].clone());
        let decision = if self.predictions.target == Target::Multiclass {
            Decision::Class { predicted: predicted.next().expect("one class is always predicted"), scores }
        } else {
            Decision::Labels { predicted: predicted.collect(), scores }
        };
        ClassificationPrediction { patient, decision }
    }

    /// A line of a run's `predictions/`, which adds the truth.
    pub fn record(&self, index: usize, detail: Detail) -> Map<String, Value> {
        let (mut row, labels) = (row(json!(self.prediction(index, detail))), &self.examples[index].labels);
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
