//! A network that gives each document a row of outputs, with the trainer that fits it.

use std::path::Path;

use burn::tensor::Device;
use clinlab_data::{Corpus, FeatureEncoder};
use clinlab_models::{EmbeddingContext, Labels, Network, NetworkConfig, Padding, VocabularyInfo};
use clinlab_nn::Weights;
use clinlab_runs::{Size, Stored};
use clinlab_spec::{Component, Result};
use clinlab_text::Vocabulary;
use clinlab_train::{RunContext, Trainer};
use schemars::JsonSchema;
use serde::Deserialize;

use super::TrainedNetwork;

/// Trains a neural network by gradient descent. The network is [embedding], [encoder] and [head]. Its training is set
/// by [loss], [optimizer], [schedule] and [train].
#[derive(Deserialize, JsonSchema)]
pub struct GradientConfig {
    #[serde(flatten)]
    pub padding: Padding,
}

impl Component for GradientConfig {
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
        let features = FeatureEncoder::fit(&corpus.features, &corpus.train)?.width();
        self.config.build(
            VocabularyInfo::of(vocabulary),
            features,
            |it| it.table(embedding_context),
            labels,
            builder,
        )
    }

    /// The disk that training such a network would take.
    pub fn size(&self, context: EmbeddingContext, labels: &Labels, device: &Device) -> Result<Size> {
        let vocabulary = VocabularyInfo::of(context.vocabulary);
        let builder = self.trainer.builder(None, device);
        let (_, weights) = self.config.build(vocabulary, 0, |it| it.blank_table(context), labels, builder)?;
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
        let features =
            FeatureEncoder::load_if_any(&model.join(FeatureEncoder::FILE))?.map_or(0, |it| it.width());
        let (network, weights) =
            self.config.open(model, VocabularyInfo::of(vocabulary), features, labels, device)?;
        Ok(self.with_weights(network, weights))
    }

    pub fn with_weights<N>(&self, network: N, weights: Weights) -> TrainedNetwork<N> {
        TrainedNetwork {
            network,
            weights,
            batch_size: self.trainer.config.batch_size,
            batch_tokens: self.trainer.config.batch_tokens,
            keeps_order: self.config.padding.bears_on_predictions(),
        }
    }
}
