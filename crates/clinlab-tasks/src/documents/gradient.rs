//! A network that gives each document a row of outputs, with the trainer that fits it.

use std::{borrow::Borrow, path::Path};

use burn::tensor::Device;
use clinlab_data::Corpus;
use clinlab_kernels::to_values;
use clinlab_models::{EmbeddingContext, Labels, Network, NetworkConfig, Padding, Subset, VocabularyInfo};
use clinlab_nn::{Pass, Weights};
use clinlab_runs::{Observer, Phase, Size};
use clinlab_spec::{Component, Result};
use clinlab_text::Vocabulary;
use clinlab_train::{RunContext, Trainer};
use schemars::JsonSchema;
use serde::Deserialize;

/// Trains [embedding], [encoder] and [head] on [loss], as [optimizer], [schedule] and [train] say.
#[derive(Deserialize, JsonSchema)]
pub struct Gradient {
    #[serde(flatten)]
    pub padding: Padding,
}

impl Component for Gradient {
    const NAME: &'static str = "gradient";
}

/// The tables that the `gradient` learner takes in every task.
pub struct NetworkLearner {
    pub config: NetworkConfig,
    pub trainer: Trainer,
}

impl NetworkLearner {
    /// A network with its initial weights, and an output for each of `labels`.
    pub fn build(
        &self,
        corpus: &Corpus,
        vocabulary: &dyn Vocabulary,
        labels: &Labels,
        context: &RunContext,
    ) -> Result<(Network, Weights)> {
        let embedding_context =
            EmbeddingContext::new(corpus, vocabulary, context.cache, context.observer, context.seed);
        let builder = self.trainer.builder(Some(context.seed), context.device);
        self.config.build(VocabularyInfo::of(vocabulary), |it| it.table(embedding_context), labels, builder)
    }

    /// The disk that training such a network would take.
    pub fn size(&self, context: EmbeddingContext, labels: &Labels, device: &Device) -> Result<Size> {
        let vocabulary = VocabularyInfo::of(context.vocabulary);
        let builder = self.trainer.builder(None, device);
        let (_, weights) = self.config.build(vocabulary, |it| it.blank_table(context), labels, builder)?;
        Ok(self.trainer.size(&weights, context.corpus.train.len()))
    }

    /// The network that was saved in the folder `model`.
    pub fn open(
        &self,
        model: &Path,
        vocabulary: &dyn Vocabulary,
        labels: &Labels,
        device: &Device,
    ) -> Result<TrainedNetwork<Network>> {
        let (network, weights) = self.config.open(model, VocabularyInfo::of(vocabulary), labels, device)?;
        Ok(self.with_weights(network, weights))
    }

    pub fn with_weights<N>(&self, network: N, weights: Weights) -> TrainedNetwork<N> {
        TrainedNetwork {
            network,
            weights,
            batch_size: self.trainer.config.batch_size,
            keeps_order: self.config.padding.bears_on_predictions(),
        }
    }
}

/// A network, owned or borrowed, with the weights to predict with.
pub struct TrainedNetwork<N> {
    pub network: N,
    pub weights: Weights,
    batch_size: usize,
    /// Whether a note's batch matters, so that the notes must be batched as they come.
    keeps_order: bool,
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
        for batch in order.chunks(self.batch_size) {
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
