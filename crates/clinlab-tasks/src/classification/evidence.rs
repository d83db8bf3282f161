//! The passages of a note that speak for its labels.

use std::ops::Range;

use clinlab_data::Example;
use clinlab_metrics::logit;
use clinlab_models::TokenWeights;
use clinlab_runs::Observer;
use clinlab_spec::Result;
use clinlab_text::{bytes_of, segments::sentences};

use super::rows::best_labels;
use super::{predictor::ClassificationPredictor, tokens::covered};
use crate::{AttributionMethod, Evidence, Explanation, unread::WithoutWarnings};

/// Each costs one more prediction.
const MOST_OMISSIONS: usize = 48;
const MOST_PASSAGES: usize = 40;
/// A passage that weighs less than this share of the heaviest is not kept.
const FAINTEST: f64 = 0.05;

impl ClassificationPredictor {
    /// The weights of passages for any model, found by predicting again without each sentence, or each few of a long note.
    fn omissions(
        &self,
        note: &Example,
        labels: &[usize],
        whole: &[f64],
        observer: &dyn Observer,
    ) -> Result<Vec<TokenWeights>> {
        let text = &note.text;
        let all: Vec<_> = sentences(text, 1).into_iter().map(|sentence| bytes_of(sentence, text)).collect();
        let passages: Vec<_> =
            all.chunks(all.len().div_ceil(MOST_OMISSIONS).max(1)).filter_map(covered).collect();
        let without = |bytes: &Range<usize>| {
            let mut shortened = Example::new(
                String::new(),
                [&text[..bytes.start], &text[bytes.end..]].concat(),
                Vec::new(),
                note.place.clone(),
            );
            shortened.attributes.clone_from(&note.attributes);
            shortened
        };
        let shortened: Vec<_> = passages.iter().map(without).collect();
        // An isotonic map is flat in places, where no omission would show.
        let scores = self.raw_scores(None, &shortened, &WithoutWarnings(observer))?.probabilities;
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
        let notes = std::slice::from_ref(note);
        let own_scores = self.raw_scores(None, notes, observer)?;
        let whole = own_scores.probabilities.clone();
        let scored = self.decide(notes, self.calibrated(own_scores)?, false)?;
        let (scores, decided) = (&scored.predictions.scores, &scored.predictions.decisions[0]);
        let mut labels = best_labels(scores, decided.len().max(top).max(1));
        let (method, all) = if let Some(evidence) = &scored.evidence {
            let spans_of = |&label: &usize| {
                let own = evidence[0].iter().filter(|span| span.label == scored.set.labels[label]);
                own.map(|span| (span.bytes.clone(), span.score)).collect()
            };
            (AttributionMethod::Spans, labels.iter().map(spans_of).collect())
        } else {
            // Only the model's own labels can be traced through it.
            labels.retain(|&label| self.decisions.set.column(&scored.set.labels[label]).is_some());
            let own: Vec<usize> = labels
                .iter()
                .filter_map(|&label| self.decisions.set.column(&scored.set.labels[label]))
                .collect();
            match self.classifier.passages(note, &own, observer)? {
                Some(found) => found,
                None => (AttributionMethod::Omission, self.omissions(note, &own, &whole, observer)?),
            }
        };
        let evidence = labels.into_iter().zip(all).map(|(label, mut passages)| {
            passages.sort_by(|a, b| b.1.total_cmp(&a.1));
            let least = passages.first().map_or(0.0, |(_, heaviest)| FAINTEST * heaviest.max(0.0));
            passages.truncate(passages.partition_point(|(_, weight)| *weight > least).min(MOST_PASSAGES));
            Evidence {
                label: scored.set.labels[label].clone(),
                score: scores[label],
                predicted: decided.contains(&label),
                passages,
            }
        });
        Ok(Explanation::Labels(method, evidence.collect()))
    }
}
