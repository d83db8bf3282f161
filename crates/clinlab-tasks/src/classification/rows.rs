//! What a classifier predicts for each example.

use std::borrow::Cow;

use clinlab_data::Example;
use clinlab_metrics::{Predictions, Target};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::labels::LabelSet;
use crate::{
    Detail,
    found_span::{FoundSpan, ScoredSpan},
    predictor::row,
};

/// A classifier's prediction for one note.
#[derive(Serialize)]
pub struct ClassificationPrediction {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patient: Option<String>,
    #[serde(flatten)]
    pub decision: Decision,
    /// The spans that speak for the predicted labels, if the model finds evidence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Vec<FoundSpan>>,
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
    /// The model's labels, with any that it has proposed for these examples.
    pub set: Cow<'a, LabelSet>,
    /// Each note's number of tokens, before any cut.
    pub lengths: Vec<usize>,
    pub predictions: Predictions,
    pub evidence: Option<Vec<Vec<ScoredSpan>>>,
}

/// Up to `most` of the labels that have a score, from the best down. Equals keep their order.
pub fn best_labels(scores: &[f64], most: usize) -> Vec<usize> {
    let mut labels: Vec<usize> = (0..scores.len()).filter(|&label| scores[label].is_finite()).collect();
    let compare = |a: &usize, b: &usize| scores[*b].total_cmp(&scores[*a]).then(a.cmp(b));
    if most < labels.len() {
        labels.select_nth_unstable_by(most, compare);
        labels.truncate(most);
    }
    labels.sort_unstable_by(compare);
    labels
}

/// The place of `label` among the best labels, from 1, if it has a score.
fn rank_of(label: usize, scores: &[f64]) -> Option<usize> {
    let own = Some(scores[label]).filter(|own| own.is_finite())?;
    let (earlier, later) = scores.split_at(label);
    Some(
        1 + earlier.iter().filter(|&&score| score >= own).count()
            + later.iter().filter(|&&score| score > own).count(),
    )
}

impl Scored<'_> {
    /// The evidence for the labels that are predicted for one example, in the order of the text.
    fn found_spans(&self, index: usize, with_text: bool) -> Option<Vec<FoundSpan>> {
        let spans = self.evidence.as_ref()?[index].iter();
        let (offsets, decided) = (self.examples[index].offsets(), &self.predictions.decisions[index]);
        let predicted =
            spans.filter(|span| self.set.column(&span.label).is_some_and(|label| decided.contains(&label)));
        let mut found: Vec<_> = predicted.map(|span| span.found(&offsets, with_text)).collect();
        found.sort_by_key(|span| (span.start, span.end));
        Some(found)
    }

    /// The prediction for one example. Its evidence quotes the note only `with_text`.
    pub fn prediction(&self, index: usize, detail: Detail, with_text: bool) -> ClassificationPrediction {
        let (patient, evidence) =
            (self.examples[index].patient.as_deref().map(String::from), self.found_spans(index, with_text));
        let scores = self.predictions.scores.row(index);
        let decided = self.predictions.decisions[index].len();
        if self.predictions.target == Target::Binary {
            return ClassificationPrediction {
                patient,
                decision: Decision::Binary { predicted: decided, score: scores[0] },
                evidence,
            };
        }
        let ranking =
            best_labels(&scores, if let Detail::Top(top) = detail { top.max(decided) } else { usize::MAX });
        let scores = RankedScores(
            ranking.iter().map(|&label| (self.set.labels[label].clone(), scores[label])).collect(),
        );
        let mut predicted = ranking[..decided].iter().map(|&label| self.set.labels[label].clone());
        let decision = if self.predictions.target == Target::Multiclass {
            Decision::Class { predicted: predicted.next().expect("one class is always predicted"), scores }
        } else {
            Decision::Labels { predicted: predicted.collect(), scores }
        };
        ClassificationPrediction { patient, decision, evidence }
    }

    /// A line of a run's `predictions/`, which adds the truth.
    pub fn record(&self, index: usize, detail: Detail) -> Map<String, Value> {
        let (mut row, labels) =
            (row(json!(self.prediction(index, detail, false))), &self.examples[index].labels);
        match self.predictions.target {
            Target::Binary => row.insert("label".into(), json!(self.predictions.truth[index].len())),
            Target::Multiclass => row.insert("label".into(), json!(labels[0])),
            _ => row.insert("labels".into(), json!(labels)),
        };
        if self.predictions.target != Target::Binary {
            let scores = self.predictions.scores.row(index);
            let rank = |name: &String| rank_of(self.set.column(name)?, &scores);
            row.insert("ranks".into(), labels.iter().map(rank).collect());
        }
        row.insert("tokens".into(), json!(self.lengths[index]));
        row
    }
}
