//! The passages of a note that speak for its labels.

use std::ops::Range;

use clinlab_data::Example;
use clinlab_models::TokenWeights;
use clinlab_runs::Observer;
use clinlab_spec::Result;
use clinlab_text::{bytes_of, segments::sentences};

use super::{classifier::score_notes, predictor::ClassificationPredictor};
use crate::{AttributionMethod, Evidence, Explanation};

/// Each costs one more prediction.
const MOST_OMISSIONS: usize = 48;
const MOST_PASSAGES: usize = 40;
/// A passage that weighs less than this share of the heaviest is not kept.
const FAINTEST: f64 = 0.05;

fn logit(probability: f64) -> f64 {
    let probability = probability.clamp(f64::EPSILON, 1.0 - f64::EPSILON);
    (probability / (1.0 - probability)).ln()
}

/// The bytes from the first of `tokens` to the last.
fn covered(tokens: &[Range<usize>]) -> Option<Range<usize>> {
    let mut found = tokens.iter().filter(|bytes| !bytes.is_empty()).cloned();
    found.next().map(|first| found.fold(first, |all, next| all.start..next.end))
}

impl ClassificationPredictor {
    /// For each of `labels`, bytes of the note with their weights. A chunk counts by its share of the label's probability.
    fn model_evidence(
        &self,
        note: &Example,
        labels: &[usize],
        observer: &dyn Observer,
    ) -> Result<Option<(AttributionMethod, Vec<TokenWeights>)>> {
        let (documents, places) = self.featurizer.offsets(&note.text, observer)?;
        let (mut method, mut all) = (AttributionMethod::Attention, vec![Vec::new(); labels.len()]);
        let scores = self.classifier.probabilities(&documents, observer)?;
        let chunks = scores.chunks(self.decisions.set.labels.len());
        for ((document, places), own) in documents.iter().zip(&places).zip(chunks.clone()) {
            let Some((used, shares)) = self.classifier.evidence(document, labels) else { return Ok(None) };
            for ((passages, shares), &label) in all.iter_mut().zip(shares).zip(labels) {
                let part = own[label].max(f64::MIN_POSITIVE)
                    / chunks.clone().map(|it| it[label].max(f64::MIN_POSITIVE)).sum::<f64>();
                passages.extend(
                    shares
                        .into_iter()
                        .filter_map(|(tokens, weight)| Some((covered(places.get(tokens)?)?, weight * part))),
                );
            }
            method = used;
        }
        Ok(Some((method, all)))
    }

    /// The weights of passages for any model, found by predicting again without each sentence, or each few of a long note.
    fn omissions(
        &self,
        note: &Example,
        labels: &[usize],
        whole: &[f64],
        observer: &dyn Observer,
    ) -> Result<Vec<TokenWeights>> {
        let (text, featurizer) = (&note.text, &self.featurizer);
        let all: Vec<_> = sentences(text, 1).into_iter().map(|sentence| bytes_of(sentence, text)).collect();
        let passages: Vec<_> =
            all.chunks(all.len().div_ceil(MOST_OMISSIONS).max(1)).filter_map(covered).collect();
        let without = |bytes: &Range<usize>| {
            Example::new(
                String::new(),
                [&text[..bytes.start], &text[bytes.end..]].concat(),
                Vec::new(),
                note.place.clone(),
            )
        };
        let shortened: Vec<_> = passages.iter().map(without).collect();
        let scores = score_notes(
            &*self.classifier,
            &featurizer.encode(&shortened, observer)?,
            self.evaluator.target,
            observer,
        )?;
        let falls = |&label: &usize| {
            passages
                .iter()
                .cloned()
                .zip(scores.chunks(whole.len()).map(|rest| logit(whole[label]) - logit(rest[label])))
                .collect()
        };
        Ok(labels.iter().map(falls).collect())
    }

    pub fn explain_labels(&self, note: &Example, top: usize, observer: &dyn Observer) -> Result<Explanation> {
        let scored = self.score(None, std::slice::from_ref(note), vec![Vec::new()], observer)?;
        let (scores, decided, mut labels) =
            (&scored.predictions.scores, &scored.predictions.decisions[0], scored.ranking(0));
        labels.truncate(decided.len().max(top).max(1));
        let (method, all) = match self.model_evidence(note, &labels, observer)? {
            Some(found) => found,
            None => (AttributionMethod::Omission, self.omissions(note, &labels, scores, observer)?),
        };
        let evidence = labels.into_iter().zip(all).map(|(label, mut passages)| {
            passages.sort_by(|a, b| b.1.total_cmp(&a.1));
            let least = passages.first().map_or(0.0, |(_, heaviest)| FAINTEST * heaviest.max(0.0));
            passages.truncate(passages.partition_point(|(_, weight)| *weight > least).min(MOST_PASSAGES));
            Evidence {
                label: scored.labels[label].clone(),
                score: scores[label],
                predicted: decided.contains(&label),
                passages,
            }
        });
        Ok(Explanation::Labels(method, evidence.collect()))
    }
}
