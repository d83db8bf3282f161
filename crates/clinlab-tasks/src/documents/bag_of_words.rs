//! A document as the input of a linear model.

use clinlab_mapped::Sequences;
use clinlab_models::linear::SparseRow;
use clinlab_runs::{Array, Tensors};
use clinlab_spec::{Error, Result};
use clinlab_text::Vocabulary;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Document;

const IDF: &str = "idf";

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WordFeatures {
    /// The number of times that the word occurs in the note.
    #[default]
    Counts,
    /// Whether the word occurs in the note.
    Presence,
    /// (1 + ln count) × idf, scaled to unit length: scikit-learn's tf-idf with `sublinear_tf`.
    Tfidf,
}

/// [`WordFeatures`], fitted on the training documents.
#[derive(Clone)]
pub struct Vectorizer {
    features: WordFeatures,
    unknown: u32,
    /// The size of the vocabulary, after which the inputs of the features come.
    tokens: usize,
    /// Of each token, for tf-idf.
    idf: Vec<f32>,
}

impl WordFeatures {
    pub fn fit(self, documents: &Sequences, vocabulary: &dyn Vocabulary) -> Vectorizer {
        let mut vectorizer = Vectorizer {
            features: Self::Presence,
            unknown: vocabulary.unknown(),
            tokens: vocabulary.tokens().len(),
            idf: Vec::new(),
        };
        if self == Self::Tfidf {
            let mut counts = vec![0; vocabulary.tokens().len()];
            for (token, _) in documents.iter().flat_map(|document| vectorizer.words(document)) {
                counts[token as usize] += 1;
            }
            vectorizer.idf = counts
                .into_iter()
                .map(|count: u32| 1.0 + ((documents.len() + 1) as f32 / (count + 1) as f32).ln())
                .collect();
        }
        Vectorizer { features: self, ..vectorizer }
    }

    /// Takes what [`Vectorizer::store`] put among a model's tensors.
    pub fn restore(self, stored: &mut Tensors, vocabulary: &dyn Vocabulary) -> Result<Vectorizer> {
        let idf = stored.0.remove(IDF).map(|array| array.values).unwrap_or_default();
        if self == Self::Tfidf && idf.len() != vocabulary.tokens().len() {
            return Err(
                Error::input("the stored idf does not fit the vocabulary").help("train again with `--force`")
            );
        }
        Ok(Vectorizer {
            features: self,
            unknown: vocabulary.unknown(),
            tokens: vocabulary.tokens().len(),
            idf,
        })
    }
}

impl Vectorizer {
    pub fn store(&self, tensors: &mut Tensors) {
        if !self.idf.is_empty() {
            tensors.0.insert(IDF.into(), Array { shape: [1, self.idf.len()], values: self.idf.clone() });
        }
    }

    /// The inputs of `document` that are not zero: its words, and then its features.
    pub fn row(&self, document: Document) -> SparseRow {
        let mut row = self.words(document.tokens);
        row.extend(
            (self.tokens as u32..).zip(document.features.iter().copied()).filter(|(_, value)| *value != 0.0),
        );
        row.shrink_to_fit();
        row
    }

    /// The value of each token of `document` other than the unknown one, in the order of their ids.
    fn words(&self, document: &[u32]) -> SparseRow {
        let mut known: Vec<u32> = document.iter().copied().filter(|&token| token != self.unknown).collect();
        known.sort_unstable();
        let value = |run: &[u32]| match self.features {
            WordFeatures::Counts => run.len() as f32,
            WordFeatures::Presence => 1.0,
            WordFeatures::Tfidf => (1.0 + (run.len() as f32).ln()) * self.idf[run[0] as usize],
        };
        let mut row: SparseRow = known.chunk_by(|a, b| a == b).map(|run| (run[0], value(run))).collect();
        if self.features == WordFeatures::Tfidf {
            let norm = row.iter().map(|(_, value)| value * value).sum::<f32>().sqrt();
            row.iter_mut().for_each(|(_, value)| *value /= norm);
        }
        row
    }

    /// What the weight of `token` is multiplied by, beyond its count.
    pub fn scale(&self, token: u32) -> f64 {
        self.idf.get(token as usize).map_or(1.0, |&idf| idf.into())
    }
}
