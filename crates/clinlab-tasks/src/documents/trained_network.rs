//! Inference: the logits of a trained network, a batch at a time.

use std::borrow::Borrow;

use clinlab_kernels::to_values;
use clinlab_models::{Network, Subset};
use clinlab_nn::{Pass, Weights};
use clinlab_runs::{Observer, Phase};
use clinlab_spec::Result;
use clinlab_train::limited_batches;

/// A network, owned or borrowed, with the weights to predict with.
pub struct TrainedNetwork<N> {
    pub network: N,
    pub weights: Weights,
    pub(super) batch_size: usize,
    pub(super) batch_tokens: Option<usize>,
    /// Whether a note's batch matters, so that the notes must be batched as they come.
    pub(super) keeps_order: bool,
}

impl<N: Borrow<Network>> TrainedNetwork<N> {
    /// The head's outputs for each document.
    pub fn logits(&self, documents: &[Vec<u32>], observer: &dyn Observer) -> Result<Vec<Vec<f64>>> {
        let pass = Pass::predicting(&self.weights);
        let mut order: Vec<usize> = (0..documents.len()).collect();
        if !self.keeps_order {
            // Notes of like length share a batch, since a recurrence lasts as long as its longest.
            order.sort_by_key(|&document| documents[document].len());
        }
        let mut rows = vec![Vec::new(); documents.len()];
        let phase = Phase::begin(observer, "scoring", "texts", documents.len());
        let most_tokens = self.batch_tokens.filter(|_| !self.keeps_order);
        for batch in
            limited_batches(&order, self.batch_size, most_tokens, |document| documents[document].len())
        {
            let tokens: Vec<_> = batch.iter().map(|&document| &documents[document][..]).collect();
            let logits = to_values(&self.network.borrow().forward(&pass, &tokens, Subset::All).labels);
            for (&document, logits) in batch.iter().zip(logits.chunks(logits.len() / batch.len())) {
                rows[document] = logits.iter().map(|&logit| logit.into()).collect();
            }
            phase.advance(batch.len())?;
        }
        Ok(rows)
    }
}
