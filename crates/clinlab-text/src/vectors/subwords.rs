//! fastText (Bojanowski et al. 2017): a word's vector is the mean of its own and those of its character n-grams.
//!
//! Each n-gram of the vocabulary has a row to itself, where fastText hashes them into buckets.

use std::collections::BTreeMap;

use clinlab_mapped::Sequences;
use clinlab_runs::{Array, Observer};
use clinlab_spec::Result;
use serde::{Deserialize, Serialize};

use super::{Updates, Word2Vec};

/// The vectors of character n-grams, from which any word gets one.
#[derive(Serialize, Deserialize)]
pub struct Subwords {
    /// The shortest and the longest n-gram.
    pub lengths: [usize; 2],
    /// Sorted.
    pub ngrams: Vec<String>,
    /// A row for each.
    pub vectors: Array,
}

/// With `<` and `>` for the ends of the word.
fn ngrams(word: &str, [shortest, longest]: [usize; 2]) -> Vec<String> {
    let letters: Vec<char> = format!("<{word}>").chars().collect();
    (shortest..=longest).flat_map(|length| letters.windows(length).map(String::from_iter)).collect()
}

impl Subwords {
    /// Gives the vector of each of `tokens` too.
    pub fn train(
        (settings, updates): (&Word2Vec, Updates),
        lengths: [usize; 2],
        texts: &Sequences,
        tokens: &[String],
        observer: &dyn Observer,
    ) -> Result<(Array, Self)> {
        let mut occurs = vec![false; tokens.len()];
        for &id in texts.iter().flatten() {
            occurs[id as usize] = true;
        }
        let mut holders = BTreeMap::<String, Vec<usize>>::new();
        for (id, token) in tokens.iter().enumerate().filter(|(id, _)| occurs[*id]) {
            observer.check_interrupted()?;
            for ngram in ngrams(token, lengths) {
                holders.entry(ngram).or_default().push(id);
            }
        }
        let mut parts: Vec<_> = (0..tokens.len() as u32).map(|own| vec![own]).collect();
        for (index, ids) in holders.values().enumerate() {
            for &id in ids.iter() {
                parts[id].push((tokens.len() + index) as u32);
            }
        }
        let rows = settings.train_parts(updates, texts, &parts.iter().collect(), observer)?;
        let width = rows.shape[1];
        let vectors =
            Array { shape: [holders.len(), width], values: rows.values[tokens.len() * width..].into() };
        let subwords = Self { lengths, ngrams: holders.into_keys().collect(), vectors };
        let vector = |(id, parts): (usize, &Vec<u32>)| match occurs[id] {
            true => rows.mean_of(parts.iter().map(|&row| row as usize)),
            false => subwords.vector(&tokens[id]),
        };
        let values = parts.iter().enumerate().flat_map(vector).collect();
        Ok((Array { shape: [tokens.len(), width], values }, subwords))
    }

    /// The mean of the word's known n-grams, or zeros if it has none.
    pub fn vector(&self, word: &str) -> Vec<f32> {
        self.vectors.mean_of(
            ngrams(word, self.lengths).iter().filter_map(|ngram| self.ngrams.binary_search(ngram).ok()),
        )
    }
}
