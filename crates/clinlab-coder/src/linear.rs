//! Logistic regression on tf-idf for the commonest labels, which may be topics that no phrase names.

use std::cmp::Reverse;

use clinlab_models::linear::{LANES, Lanes, Newton, SignedExample, Solver, SparseRow, Tiles};
use clinlab_runs::Observer;
use clinlab_spec::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{centroids::SparseVectors, logistic::sigmoid};

const MOST_LABELS: usize = 128;
const FEWEST_NOTES: usize = 5;
/// The inverse strength of the regulariser, for rows of unit length.
const C: f64 = 10.0;
/// A smaller weight is not kept.
const LEAST_WEIGHT: f32 = 0.02;

#[derive(Serialize, Deserialize)]
pub struct LinearModel {
    /// Each label that has a classifier, with its intercept, sorted.
    labels: Vec<(u32, f32)>,
    weights: SparseVectors,
}

impl LinearModel {
    /// Learns from the `vectors` of the `chosen` notes. The notes of each label are sorted.
    pub fn fit(
        vectors: &[SparseRow],
        chosen: &[usize],
        notes_by_label: &[Vec<usize>],
        words: usize,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut labels: Vec<usize> = (0..notes_by_label.len())
            .filter(|&label| (FEWEST_NOTES..chosen.len()).contains(&notes_by_label[label].len()))
            .collect();
        labels.sort_by_key(|&label| Reverse(notes_by_label[label].len()));
        labels.truncate(MOST_LABELS);
        labels.sort_unstable();
        let rows: Vec<SparseRow> = chosen.iter().map(|&note| vectors[note].clone()).collect();
        let solver = Newton { tiles: Tiles::new(&rows), c: C, tolerance: 1e-3, iterations: 20 };
        let solve = |block: &[usize]| {
            let mut examples = Vec::new();
            for (index, (row, note)) in rows.iter().zip(chosen).enumerate() {
                let mut signs = Lanes::default();
                for (sign, &label) in signs.0.iter_mut().zip(block) {
                    *sign = if notes_by_label[label].binary_search(note).is_ok() { 1.0 } else { -1.0 };
                }
                examples.push(SignedExample { index, row, signs, costs: Lanes([1.0; LANES]) });
            }
            let weights = solver.solve(&examples, words, observer)?.weights;
            let classifier = |(lane, &label): (usize, &usize)| {
                let own = (0..).zip(&weights[..words]).map(|(word, lanes)| (word, lanes.0[lane]));
                (
                    (label as u32, weights[words].0[lane]),
                    own.filter(|(_, weight)| weight.abs() >= LEAST_WEIGHT).collect::<SparseRow>(),
                )
            };
            Ok(block.iter().enumerate().map(classifier).collect::<Vec<_>>())
        };
        let blocks: Vec<_> = labels.par_chunks(LANES).map(solve).collect::<Result<_>>()?;
        let (labels, weights) = blocks.into_iter().flatten().unzip();
        Ok(Self { labels, weights: SparseVectors::new(weights, words) })
    }

    /// Each of its labels with its probability, sorted by label.
    pub fn probabilities(&self, note: &[(u32, f32)]) -> Vec<(u32, f32)> {
        let each = self.labels.iter().zip(self.weights.products(note));
        each.map(|(&(label, intercept), product)| (label, sigmoid(intercept + product))).collect()
    }
}
