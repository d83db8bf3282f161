//! How like a whole note is to the training notes of each label, by the cosine of their tf-idf vectors.

use std::collections::BTreeMap;

use clinlab_models::linear::SparseRow;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// A centroid is the mean of at most so many notes, and keeps its heaviest words.
const MOST_NOTES: usize = 500;
const MOST_WORDS: usize = 300;

/// Sparse vectors over the words, stored so that their products with one note are quick.
#[derive(Default, Serialize, Deserialize)]
pub struct SparseVectors {
    count: usize,
    /// For each word, the vectors that hold it, with its weight there.
    postings: Vec<Vec<(u32, f32)>>,
}

impl SparseVectors {
    pub fn new(vectors: Vec<SparseRow>, words: usize) -> Self {
        let (count, mut postings) = (vectors.len(), vec![Vec::new(); words]);
        for (index, vector) in (0..).zip(vectors) {
            vector.into_iter().for_each(|(word, weight)| postings[word as usize].push((index, weight)));
        }
        Self { count, postings }
    }

    /// The product of `note` with each vector.
    pub fn products(&self, note: &[(u32, f32)]) -> Vec<f32> {
        let mut all = vec![0.0; self.count];
        for &(word, value) in note {
            self.postings[word as usize]
                .iter()
                .for_each(|&(index, weight)| all[index as usize] += value * weight);
        }
        all
    }
}

/// The inverse document frequency of words with these `counts`, among a `total` of documents.
pub fn idf(counts: &[u32], total: usize) -> Vec<f32> {
    counts.iter().map(|&count| ((total as f32 + 1.0) / (count as f32 + 0.5)).ln()).collect()
}

/// The unit tf-idf vector of `words`, without those that no training note holds.
pub fn tf_idf(words: &[u32], counts: &[u32], idf: &[f32]) -> SparseRow {
    let mut known: Vec<u32> = words
        .iter()
        .copied()
        .filter(|&word| counts.get(word as usize).is_some_and(|&count| count > 0))
        .collect();
    known.sort_unstable();
    let value = |run: &[u32]| (run[0], (1.0 + (run.len() as f32).ln()) * idf[run[0] as usize]);
    normalized(known.chunk_by(|a, b| a == b).map(value).collect())
}

fn normalized(mut vector: SparseRow) -> SparseRow {
    let norm = vector.iter().map(|(_, value)| value * value).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    vector.iter_mut().for_each(|(_, value)| *value /= norm);
    vector
}

/// The unit centroid of each of the `groups` of notes.
pub fn centroids(groups: &[Vec<usize>], vectors: &[SparseRow], words: usize) -> SparseVectors {
    let centroid = |notes: &Vec<usize>| {
        let mut sums = BTreeMap::<u32, f32>::new();
        for &(word, value) in notes.iter().take(MOST_NOTES).flat_map(|&note| &vectors[note]) {
            *sums.entry(word).or_default() += value;
        }
        let mut heaviest = Vec::from_iter(sums);
        heaviest.sort_by(|a, b| b.1.total_cmp(&a.1));
        heaviest.truncate(MOST_WORDS);
        normalized(heaviest)
    };
    SparseVectors::new(groups.par_iter().map(centroid).collect(), words)
}
