//! Inference: the logits of a trained network, a batch at a time.

use std::borrow::Borrow;

use burn::tensor::Device;
use clinlab_kernels::to_values;
use clinlab_mapped::Sequences;
use clinlab_models::{Network, Subset};
use clinlab_nn::{Pass, Weights};
use clinlab_ranks::share_out;
use clinlab_runs::{Observer, Phase};
use clinlab_spec::Result;
use clinlab_train::limited_batches;
use rayon::prelude::*;

use super::Documents;

/// A network, owned or borrowed, with the weights to predict with.
pub struct TrainedNetwork<N> {
    pub network: N,
    pub weights: Weights,
    pub(super) batch_size: usize,
    pub(super) batch_tokens: Option<usize>,
    /// Whether a note's batch matters, so that the notes must be batched as they come.
    pub(super) keeps_order: bool,
}

impl<N: Borrow<Network> + Sync> TrainedNetwork<N> {
    /// The head's outputs for each document.
    pub fn logits(&self, documents: &Documents, observer: &dyn Observer) -> Result<Vec<Vec<f64>>> {
        self.collect(documents, |_| 1, observer)
    }

    /// A tagging head's outputs for each hidden state of each document, row by row.
    pub fn token_logits(&self, tokens: Sequences, observer: &dyn Observer) -> Result<Vec<Vec<f64>>> {
        let states = |document: &[u32]| self.network.borrow().backbone.positions(document).len();
        self.collect(&Documents { tokens, features: Vec::new() }, states, observer)
    }

    fn collect(
        &self,
        documents: &Documents,
        count: impl Fn(&[u32]) -> usize,
        observer: &dyn Observer,
    ) -> Result<Vec<Vec<f64>>> {
        let mut rows = vec![Vec::new(); documents.len()];
        self.for_each_document(documents, count, observer, |document, logits| {
            rows[document] = logits;
            Ok(())
        })?;
        Ok(rows)
    }

    /// Calls `visit` with the number and the outputs of each document, in no set order. `count` says how many of the head's
    /// rows a document has.
    pub fn for_each_document(
        &self,
        documents: &Documents,
        count: impl Fn(&[u32]) -> usize,
        observer: &dyn Observer,
        mut visit: impl FnMut(usize, Vec<f64>) -> Result<()>,
    ) -> Result<()> {
        let (mut order, length) =
            (Vec::from_iter(0..documents.len()), |document| documents.tokens[document].len());
        if !self.keeps_order {
            // Notes of like length share a batch, since a recurrence lasts as long as its longest.
            order.sort_by_key(|&document| length(document));
        }
        let most_tokens = self.batch_tokens.filter(|_| !self.keeps_order);
        let batches = limited_batches(&order, self.batch_size, most_tokens, length);
        // A second batch keeps the threads busy between the first one's operations. Its memory must have a limit.
        let at_once = if most_tokens.is_some() && *self.weights.device() == Device::flex() { 2 } else { 1 };
        let score = |batch: &&[usize]| {
            let ((tokens, features), pass) = (documents.batch(batch), Pass::predicting(&self.weights));
            let features = if documents.features.is_empty() { &[][..] } else { &features };
            to_values(
                &self.network.borrow().forward_with_features(&pass, &tokens, features, Subset::All).labels,
            )
        };
        let phase = Phase::begin(observer, "scoring", "texts", documents.len());
        let groups: Vec<_> = batches.chunks(at_once).collect();
        share_out(
            &groups,
            |group| Ok(group.par_iter().map(score).collect::<Vec<_>>()),
            |group, all| {
                for (batch, logits) in group.iter().zip(all) {
                    let counts: Vec<usize> =
                        batch.iter().map(|&document| count(&documents.tokens[document])).collect();
                    let (width, mut logits) =
                        (logits.len() / counts.iter().sum::<usize>(), logits.into_iter());
                    for (&document, count) in batch.iter().zip(counts) {
                        visit(document, logits.by_ref().take(count * width).map(f64::from).collect())?;
                    }
                    phase.advance(batch.len())?;
                }
                Ok(())
            },
        )
    }
}
