//! The trees that score mentions and labels. They learn from notes that the matchers did not see.

use clinlab_runs::{Observer, Phase, random};
use clinlab_spec::Result;
use rand::Rng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    candidates::Proposals,
    data::Note,
    logistic::sigmoid,
    matchers::Companions,
    mentions::{Matcher, Mention},
    trees::{BoostedTrees, Boosting, Row},
};

/// Each model of mentions leaves out one part of the notes, whose probabilities the models of labels then learn from.
const MENTION_MODELS: usize = 4;
const LABEL_MODELS: usize = 2;
/// The share of the weak, wrong mentions that is kept for training.
const NEGATIVE_SHARE: f32 = 0.2;

const MENTIONS: Boosting = Boosting { iterations: 200, depth: 6, learning_rate: 0.1 };
const LABELS: Boosting = Boosting { iterations: 150, depth: 4, learning_rate: 0.06 };
const EVIDENCE: Boosting = Boosting { iterations: 150, depth: 5, learning_rate: 0.1 };

/// A training note, as read by matchers that did not learn from it.
pub struct HeldOut<'a> {
    pub note: &'a Note<'a>,
    pub proposals: &'a Proposals,
    pub companions: &'a Companions,
}

#[derive(Serialize, Deserialize)]
pub struct Stack {
    mentions: Vec<BoostedTrees>,
    labels: Vec<BoostedTrees>,
    /// Whether a mention of a true label has the bounds of one of its spans. Without spans there is none.
    evidence: Option<BoostedTrees>,
}

fn mean_probability(models: &[BoostedTrees], features: &[f32]) -> f32 {
    sigmoid(models.iter().map(|trees| trees.logit(features)).sum::<f32>() / models.len() as f32)
}

fn fit_mentions(notes: &[HeldOut], left_out: usize, seed: u64) -> Result<BoostedTrees> {
    let (mut rows, mut rng) = (Vec::new(), random(seed, "negatives", left_out as u64));
    for (_, HeldOut { note, proposals, .. }) in
        notes.iter().enumerate().filter(|(index, _)| index % MENTION_MODELS != left_out)
    {
        for mention in &proposals.mentions {
            let touches = |span: &[u32]| span.iter().any(|&at| mention.positions.contains(&(at as usize)));
            // Away from a label's spans, a mention may be chance or may be one that was not marked.
            if note.has_span_of(mention.label) && !note.spans_of(mention.label).any(touches) {
                continue;
            }
            let is_positive = note.has(mention.label);
            let is_strong = mention.matcher == Matcher::Exact && mention.rank > 0.1;
            let share = if is_positive || is_strong { 1.0 } else { NEGATIVE_SHARE };
            if rng.random::<f32>() < share {
                rows.push(Row { features: &mention.features, is_positive, weight: share.recip() });
            }
        }
    }
    BoostedTrees::fit(&rows, &MENTIONS, rng.random())
}

/// Whether `mention` holds all of `span`, and at most one more word.
fn has_bounds_of(mention: &Mention, span: &[u32]) -> bool {
    let (first, last) = span
        .iter()
        .fold((usize::MAX, 0), |(first, last), &at| (first.min(at as usize), last.max(at as usize)));
    mention.positions.contains(&first)
        && mention.positions.contains(&last)
        && mention.positions.len() <= last - first + 2
}

fn fit_evidence(notes: &[HeldOut], seed: u64) -> Result<Option<BoostedTrees>> {
    let mut rows = Vec::new();
    for HeldOut { note, proposals, .. } in notes {
        for mention in proposals.mentions.iter().filter(|mention| note.has_span_of(mention.label)) {
            let is_positive = note.spans_of(mention.label).any(|span| has_bounds_of(mention, span));
            rows.push(Row { features: &mention.features, is_positive, weight: 1.0 });
        }
    }
    if rows.is_empty() { Ok(None) } else { BoostedTrees::fit(&rows, &EVIDENCE, seed).map(Some) }
}

impl Stack {
    pub fn fit(notes: &[HeldOut], seed: u64, observer: &dyn Observer) -> Result<Self> {
        let phase = Phase::begin(observer, "boosting", "models", MENTION_MODELS + LABEL_MODELS);
        let counted = |trees: Result<BoostedTrees>| phase.advance(1).and(trees);
        let mentions: Vec<_> = (0..MENTION_MODELS)
            .into_par_iter()
            .map(|left_out| counted(fit_mentions(notes, left_out, seed)))
            .collect::<Result<_>>()?;
        let candidates_of = |(index, HeldOut { proposals, companions, .. }): (usize, &HeldOut)| {
            let trees = &mentions[index % MENTION_MODELS];
            let probabilities: Vec<f32> =
                proposals.mentions.iter().map(|it| sigmoid(trees.logit(&it.features))).collect();
            proposals.candidates(&probabilities, companions)
        };
        let candidates: Vec<_> = notes.par_iter().enumerate().map(candidates_of).collect();
        let mut rows = Vec::new();
        for (HeldOut { note, .. }, own) in notes.iter().zip(&candidates) {
            rows.extend(own.iter().map(|it| Row {
                features: &it.features,
                is_positive: note.has(it.label),
                weight: 1.0,
            }));
        }
        let fit_labels = |model: usize| {
            counted(BoostedTrees::fit(&rows, &LABELS, random(seed, "labels", model as u64).random()))
        };
        let labels = (0..LABEL_MODELS).into_par_iter().map(fit_labels).collect::<Result<_>>()?;
        Ok(Self { mentions, labels, evidence: fit_evidence(notes, seed)? })
    }

    /// The probability that the label of `mention` is true.
    pub fn mention_probability(&self, mention: &Mention) -> f32 {
        mean_probability(&self.mentions, &mention.features)
    }

    /// The probability of a candidate with these `features`.
    pub fn label_probability(&self, features: &[f32]) -> f32 {
        mean_probability(&self.labels, features)
    }

    /// The probability that a coder would have marked `mention`, if spans were learnt from.
    pub fn evidence_probability(&self, mention: &Mention) -> Option<f32> {
        self.evidence.as_ref().map(|trees| sigmoid(trees.logit(&mention.features)))
    }
}
