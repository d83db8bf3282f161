//! Scoring rated pairs of terms.

use std::collections::BTreeMap;

use clinlab_data::Example;
use clinlab_metrics::{pearson, spearman};
use clinlab_runs::{CountedWarning, Digest, Observer, Phase, Report};
use clinlab_spec::Result;
use clinlab_text::Vocabulary;
use serde::Serialize;
use serde_json::{Value, json};

use super::terms::TermEncoder;
use crate::{Detail, Evaluation, Language, Predicted, Predictor, unread::NoteWarnings};

/// Each with whether more is better.
pub const METRICS: [(&str, bool); 4] =
    [("pearson", true), ("spearman", true), ("pairs", true), ("skipped", false)];

pub struct SimilarityPredictor {
    pub vocabulary: Box<dyn Vocabulary>,
    pub terms: TermEncoder,
}

/// One term's vector, unless a word of the term has none.
#[derive(Serialize)]
pub struct SimilarityPrediction {
    pub vector: Option<Vec<f32>>,
}

fn cosine(a: &[f32], b: &[f32]) -> f64 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

impl SimilarityPredictor {
    fn warn_of_dropped_numbers(&self, warnings: &NoteWarnings, examples: &[Example]) {
        warnings.count_cleaned_numbers();
        warnings.count_numbers(CountedWarning::TOKENIZER_DROPS_NUMBERS, |index| {
            let terms =
                [examples[index].text.as_str()].into_iter().chain(examples[index].paired_text.as_deref());
            terms.map(|term| self.vocabulary.dropped_numbers(term)).sum()
        });
    }
}

impl Predictor for SimilarityPredictor {
    type Prediction = SimilarityPrediction;

    fn predict<'a>(
        &'a self,
        terms: &'a [Example],
        _: Detail,
        observer: &dyn Observer,
    ) -> Result<Predicted<'a, Self::Prediction>> {
        let phase = Phase::begin(observer, "embedding", "terms", terms.len());
        let mut vectors = Vec::with_capacity(terms.len());
        for term in terms {
            vectors.push(self.terms.vector(term.text.trim(), &*self.vocabulary));
            phase.advance(1)?;
        }
        let warnings = NoteWarnings::new(None, terms, observer);
        self.warn_of_dropped_numbers(&warnings, terms);
        warnings.count(CountedWarning::NO_VECTOR, None, |term| vectors[term].is_none());
        Ok(Box::new(vectors.into_iter().map(|vector| SimilarityPrediction { vector })))
    }

    fn evaluate<'a>(
        &'a self,
        name: &str,
        examples: &'a [Example],
        observer: &dyn Observer,
    ) -> Result<Evaluation<'a>> {
        let (mut vectors, mut rows, mut scored, mut skipped) =
            (BTreeMap::new(), Vec::new(), Vec::new(), Vec::new());
        let phase = Phase::begin(observer, "comparing", "pairs", examples.len());
        for (index, example) in examples.iter().enumerate() {
            let Some((terms, rating)) = rated_pair(example) else { continue };
            phase.advance(1)?;
            for term in terms {
                vectors.entry(term).or_insert_with(|| self.terms.vector(term, &*self.vocabulary));
            }
            let score = vectors[terms[0]].as_ref().zip(vectors[terms[1]].as_ref()).map(|(a, b)| cosine(a, b));
            score.map_or_else(|| skipped.push(index), |score| scored.push((score, rating)));
            rows.push(json!({ "term1": terms[0], "term2": terms[1], "rating": rating, "score": score }));
        }
        if examples.iter().any(|example| rated_pair(example).is_some()) {
            self.warn_of_dropped_numbers(&NoteWarnings::new(Some(name), examples, observer), examples);
        }
        if let [first, ..] = skipped[..] {
            let (count, all, first) = (skipped.len(), examples.len(), &examples[first].place);
            observer.report(Report::Warning(&format!(
                "{name}: {count} of {all} pairs have a word with no vector and are skipped, first at {first}"
            )));
        }
        let (scores, ratings): (Vec<f64>, Vec<f64>) = scored.into_iter().unzip();
        let values: [Value; 4] = [
            pearson(&scores, &ratings).into(),
            spearman(&scores, &ratings).into(),
            scores.len().into(),
            skipped.len().into(),
        ];
        let metrics = METRICS.iter().map(|(metric, _)| metric.to_string()).zip(values).collect();
        let projection =
            vectors.into_iter().filter_map(|(term, vector)| Some((term.into(), vector?))).collect();
        // Correlations over different pairs do not compare.
        let signature = match skipped.is_empty() {
            true => "all pairs".into(),
            false => format!("{} pairs ({})", scores.len(), Digest::of_value(&skipped).short()),
        };
        let signatures =
            METRICS[..2].iter().map(|(metric, _)| (metric.to_string(), signature.clone())).collect();
        Ok(Evaluation { projection, signatures, ..Evaluation::new(metrics, examples, rows.into_iter()) })
    }

    fn language(&self) -> Option<Language<'_>> {
        if let TermEncoder::Language(built, _) = &self.terms {
            Some(built.with(&*self.vocabulary))
        } else {
            None
        }
    }
}

/// The two terms of `example`, with their rating.
fn rated_pair(example: &Example) -> Option<([&str; 2], f64)> {
    Some(([&example.text, example.paired_text.as_ref()?], example.number?))
}
