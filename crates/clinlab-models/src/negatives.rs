//! Training each step on some of the labels.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use clinlab_kernels::Matrix;
use clinlab_runs::random;
use rand::seq::IndexedRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{Labels, Loss, Subset, Truth};

/// Negative sampling: each training step uses its true labels and only some of the other labels. Validation and
/// prediction still score every label.
#[derive(Clone, Copy, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Negatives {
    /// The number of hard negatives, which are likely mistakes. Up to half are codes from the categories of the true
    /// codes, and the rest are the most frequent labels.
    #[default(128)]
    hard: usize,
    /// The number of negatives sampled at random from the remaining labels. They are weighted to stand for all the
    /// remaining labels.
    #[default(256)]
    #[schemars(range(min = 1))]
    sampled: usize,
}

pub(crate) struct NegativeSampler {
    options: Negatives,
    /// Each label with the number of its category, from the commonest label down.
    ranked: Vec<(usize, usize)>,
    category_of: Vec<usize>,
}

impl NegativeSampler {
    pub fn new(options: Negatives, labels: &Labels) -> Self {
        let mut numbers = BTreeMap::new();
        let category_of: Vec<_> = labels
            .categories
            .iter()
            .enumerate()
            .map(|(label, category)| *numbers.entry(category).or_insert(label))
            .collect();
        let mut ranked: Vec<_> = category_of.iter().copied().enumerate().collect();
        ranked.sort_by_key(|&(label, _)| Reverse(labels.counts[label]));
        Self { options, ranked, category_of }
    }

    /// The labels for a batch with this `truth`. They depend only on `key` and the true labels of the whole step.
    pub fn draw(&self, truth: &[&[usize]], step_truth: &[&[usize]], key: u64) -> SampledLabels {
        let (Negatives { hard, sampled }, all) = (self.options, self.ranked.len());
        let mut certain = BTreeSet::from_iter(step_truth.concat());
        let (categories, true_count) =
            (certain.iter().map(|&label| self.category_of[label]).collect::<BTreeSet<_>>(), certain.len());
        for (most, is_kin) in [(hard / 2, true), (hard, false)] {
            let suits = |(label, category): &&(usize, usize)| {
                !certain.contains(label) && (!is_kin || categories.contains(category))
            };
            let chosen = self.ranked.iter().filter(suits).take(most - (certain.len() - true_count));
            certain.extend(chosen.map(|&(label, _)| label).collect::<Vec<_>>());
        }
        let rest: Vec<_> = (0..all).filter(|label| !certain.contains(label)).collect();
        let drawn = rest.choose_multiple(&mut random(key, "negatives", 0), sampled);
        let labels: Vec<_> = certain.iter().chain(drawn).copied().collect();
        let column = |label: &usize| labels[..certain.len()].partition_point(|other| other < label);
        let truth = truth.iter().map(|own| own.iter().map(column).collect()).collect();
        let weight = rest.len() as f64 / sampled.min(rest.len()).max(1) as f64;
        let parts =
            [(0..certain.len(), 1.0 / all as f64), (certain.len()..labels.len(), weight / all as f64)];
        SampledLabels { parts: parts.into(), labels: Some(labels), truth }
    }
}

/// The labels that one batch is trained on, as the columns of its logits.
pub(crate) struct SampledLabels {
    /// The sampled labels. Unset, all are scored.
    labels: Option<Vec<usize>>,
    /// The true columns of each document.
    truth: Vec<Vec<usize>>,
    /// Runs of columns, with the weight of each column in the loss.
    parts: Vec<(Range<usize>, f64)>,
}

impl SampledLabels {
    /// All of so many labels.
    pub fn whole(truth: &[&[usize]], all: usize) -> Self {
        Self {
            labels: None,
            truth: truth.iter().map(|&own| own.into()).collect(),
            parts: vec![(0..all, 1.0 / all as f64)],
        }
    }

    pub fn labels(&self) -> Subset<'_> {
        self.labels.as_deref().map_or(Subset::All, Subset::Only)
    }

    /// The share of a `loss` that [separates](Loss::separates_by_label) that falls to these `columns`.
    pub fn partial_loss(
        &self,
        loss: &dyn Loss,
        class_weights: Option<&[f32]>,
        columns: Range<usize>,
        logits: Matrix,
    ) -> Matrix {
        let overlaps = self
            .parts
            .iter()
            .map(|(part, weight)| (part.start.max(columns.start)..part.end.min(columns.end), weight));
        let shares = overlaps.filter(|(own, _)| !own.is_empty()).map(|(own, weight)| {
            let within = |all: &Vec<usize>| {
                all.iter().filter(|&it| own.contains(it)).map(|it| it - own.start).collect::<Vec<_>>()
            };
            let truth: Vec<_> = self.truth.iter().map(within).collect();
            let truth: Vec<_> = truth.iter().map(Vec::as_slice).collect();
            let logits = logits.clone().narrow(1, own.start - columns.start, own.len());
            let label = |column: usize| self.labels.as_ref().map_or(column, |labels| labels[column]);
            let class_weights: Option<Vec<f32>> =
                class_weights.map(|all| own.clone().map(|column| all[label(column)]).collect());
            let truth = Truth::new(&truth, false).with_class_weights(class_weights.as_deref());
            loss.value(logits.into(), truth) * (weight * own.len() as f64)
        });
        shares.reduce(|sum, share| sum + share).expect("the parts cover the columns")
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;
    use clinlab_kernels::{matrix, to_values};

    use super::*;
    use crate::losses::Bce;

    const TRUTH: [&[usize]; 2] = [&[9, 30], &[]];

    /// Forty codes in categories of four, each commoner than the next.
    fn sampler(hard: usize, sampled: usize) -> NegativeSampler {
        let mut labels =
            Labels::invented(&(0..40).map(|it| format!("A{:02}.{}", it / 4, it % 4)).collect::<Vec<_>>(), 9);
        labels.counts = (0..40).rev().collect();
        NegativeSampler::new(Negatives { hard, sampled }, &labels)
    }

    fn loss(sampled_labels: &SampledLabels) -> f64 {
        let labels = sampled_labels.labels().members(40);
        let logits = (0..2)
            .flat_map(|row| labels.iter().map(move |label| ((label * 7 + row) % 11) as f32 / 3.0 - 2.0));
        let logits = matrix(logits.collect(), [2, labels.len()], &Device::flex());
        let block = |own: Range<usize>| {
            sampled_labels.partial_loss(
                &Bce::default(),
                None,
                own.clone(),
                logits.clone().narrow(1, own.start, own.len()),
            )
        };
        to_values(&(block(0..3) + block(3..labels.len())))[0].into()
    }

    #[test]
    fn the_hard_ones_are_kin_of_the_true_codes_and_then_the_commonest() {
        let labels = sampler(6, 5).draw(&TRUTH, &TRUTH, 0).labels.unwrap();
        assert_eq!(labels[..8], [0, 1, 2, 8, 9, 10, 11, 30]);
        assert_eq!(BTreeSet::from_iter(labels).len(), 13);
    }

    #[test]
    fn on_average_the_loss_is_the_exact_one() {
        let (exact, few) = (loss(&SampledLabels::whole(&TRUTH, 40)), sampler(4, 5));
        let losses: Vec<_> = (0..1000).map(|key| loss(&few.draw(&TRUTH, &TRUTH, key))).collect();
        assert!(losses[0] != losses[1] && (losses.iter().sum::<f64>() / 1000.0 / exact - 1.0).abs() < 0.02);
        for (hard, sampled) in [(0, 99), (usize::MAX, 1)] {
            assert!((loss(&sampler(hard, sampled).draw(&TRUTH, &TRUTH, 0)) / exact - 1.0).abs() < 1e-6);
        }
    }
}
