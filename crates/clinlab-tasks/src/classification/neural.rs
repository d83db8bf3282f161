//! A neural network as a learner.

use std::{borrow::Borrow, path::Path};

use burn::tensor::Device;
use clinlab_kernels::{Matrix, to_values};
use clinlab_metrics::{Metric, Target};
use clinlab_models::{
    Backbone, BackboneConfig, Batch, Criterion, CriterionConfig, Embedding, EmbeddingContext, Labels,
    Network, NetworkConfig, Padding, Subset, TokenWeights, VocabularyInfo, Weighting, linear::sigmoid,
};
use clinlab_nn::{Pass, Weights};
use clinlab_runs::{Observer, Phase, Report, Size};
use clinlab_spec::{Choice, Component, Result, Spec};
use clinlab_text::outline::{Outline, unmarked};
use clinlab_train::{
    Objective, RunContext, StepExamples, TrainConfig, TrainOutput, Trainer, Validation, Validator,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Learner,
    classifier::Classifier,
    learner::{Classes, Estimator, TrainingData},
    validation::ValidationSet,
};
use crate::{Method, class_weights, eval::metric_for, probabilities::softmax};

/// Trains [embedding], [encoder] and [head] on [loss], as [optimizer], [schedule] and [train] say.
#[derive(Deserialize, JsonSchema)]
pub struct Gradient {
    #[serde(flatten)]
    padding: Padding,
}

impl Component for Gradient {
    const NAME: &'static str = "gradient";
}

impl Learner for Gradient {
    fn assemble(&self, spec: &mut Spec, target: Target) -> Option<Box<dyn Estimator>> {
        Some(Box::new(NeuralEstimator::assemble(spec, target, self.padding)?))
    }
}

pub(super) struct NeuralEstimator {
    pub network_config: NetworkConfig,
    pub criterion: CriterionConfig,
    pub trainer: Trainer,
    select_by: Box<dyn Metric>,
}

impl NeuralEstimator {
    pub fn assemble(spec: &mut Spec, target: Target, padding: Padding) -> Option<Self> {
        let network_config = NetworkConfig::assemble(spec, padding);
        let criterion =
            CriterionConfig::assemble(spec, network_config.as_ref(), target == Target::Multiclass);
        if let Some(criterion) = &criterion {
            class_weights::check_target(spec, &criterion.loss.weighting(), target);
        }
        let trainer = Trainer::assemble(spec);
        let usual = match target {
            Target::Binary => "auroc",
            Target::Multiclass => "accuracy",
            _ => "micro_f1",
        };
        let choice = spec.settings::<TrainConfig>("train").select_by.unwrap_or_else(|| Choice::named(usual));
        let select_by = metric_for(spec, "train.select_by", &choice, target);
        Some(Self {
            network_config: network_config?,
            criterion: criterion?,
            trainer: trainer?,
            select_by: select_by?,
        })
    }

    fn labels(
        &self,
        Classes { labels, code_system, counts, label_titles, vocabulary, .. }: Classes,
    ) -> Labels {
        Labels::new(labels, code_system, counts, label_titles, vocabulary, self.outline())
    }

    /// The weight of each label. Those of exclusive classes are scaled to a mean of 1 over all training examples.
    /// PyTorch scales them within each batch, where a batch of one class would lose its weight.
    fn class_weights(&self, data: &TrainingData) -> Option<Vec<f32>> {
        let exclusive = self.criterion.exclusive;
        let weights = self.weighting().of_labels(data.classes.labels, data.truth, exclusive)?;
        let mut mean = 1.0;
        if exclusive {
            let sum: f64 = data.truth.iter().flatten().map(|&class| weights[class]).sum();
            mean = sum / data.truth.len() as f64;
        }
        Some(weights.into_iter().map(|weight| (weight / mean) as f32).collect())
    }

    fn classifier<N>(&self, network: N, weights: Weights) -> NeuralClassifier<N> {
        NeuralClassifier {
            network,
            weights,
            exclusive: self.criterion.exclusive,
            batch_size: self.trainer.config.batch_size,
            keeps_order: self.network_config.padding.bears_on_predictions(),
        }
    }
}

impl Estimator for NeuralEstimator {
    fn fit(&self, data: &TrainingData, model: &Path, context: &mut RunContext) -> Result<TrainOutput> {
        let (labels, vocabulary) = (&self.labels(data.classes), data.classes.vocabulary);
        if self.reads_titles() {
            remark_on_titles(labels, data.classes, context.observer);
        }
        let embedding_context =
            EmbeddingContext::new(data.corpus, vocabulary, context.cache, context.observer, context.seed);
        let builder = self.trainer.builder(Some(context.seed), context.device);
        let (network, weights) = self.network_config.build(
            VocabularyInfo::of(vocabulary),
            |it| it.table(embedding_context),
            labels,
            builder,
        )?;
        let objective = ClassificationObjective {
            network: &network,
            criterion: self.criterion.build(labels),
            data,
            class_weights: self.class_weights(data),
            sees_padding: self.network_config.padding.bears_on_training(),
        };
        let validator = ClassificationValidator { estimator: self, network: &network, set: data.validation };
        let (weights, trained) = self.trainer.train(&objective, &validator, weights, context)?;
        network.save(&weights, model)?;
        Ok(trained)
    }

    fn open(&self, model: &Path, classes: Classes, device: &Device) -> Result<Box<dyn Classifier>> {
        let (network, weights) = self.network_config.open(
            model,
            VocabularyInfo::of(classes.vocabulary),
            &self.labels(classes),
            device,
        )?;
        Ok(Box::new(self.classifier(network, weights)))
    }

    fn weighting(&self) -> Weighting {
        self.criterion.loss.weighting()
    }

    fn backbone(&self) -> Option<&dyn BackboneConfig> {
        self.network_config.encoder.backbone()
    }

    fn outline(&self) -> Option<Outline> {
        self.network_config.encoder.outline()
    }

    fn reads_titles(&self) -> bool {
        self.network_config.head.reads_titles()
    }

    fn needs_hierarchy(&self) -> bool {
        self.network_config.head.needs_hierarchy()
    }

    fn size(&self, embedding_context: EmbeddingContext, classes: Classes, device: &Device) -> Result<Size> {
        let vocabulary_info = VocabularyInfo::of(embedding_context.vocabulary);
        let table = |embedding: &dyn Embedding| embedding.blank_table(embedding_context);
        let (_, weights) = self.network_config.build(
            vocabulary_info,
            table,
            &self.labels(classes),
            self.trainer.builder(None, device),
        )?;
        Ok(self.trainer.size(&weights, embedding_context.corpus.train.len()))
    }

    fn uses_device(&self) -> bool {
        true
    }

    fn selects_by(&self) -> Option<&dyn Metric> {
        Some(&*self.select_by)
    }
}

/// Says what the model cannot read of the labels' titles.
fn remark_on_titles(
    labels: &Labels,
    Classes { label_titles, vocabulary, .. }: Classes,
    observer: &dyn Observer,
) {
    let (titled, untitled): (Vec<_>, Vec<_>) = labels
        .names()
        .iter()
        .zip(&labels.titles)
        .partition(|(name, _)| label_titles.titles.contains_key(*name));
    if !untitled.is_empty() {
        observer.report(Report::Warning(&format!(
            "{} of {} labels have no title, so their names are read instead; name a list of titles in `labels.titles`",
            untitled.len(),
            labels.count()
        )));
    }
    let tokens = Vec::from_iter(titled.into_iter().flat_map(|(_, tokens)| tokens));
    let unknown = tokens.iter().filter(|&&&token| unmarked(token) == vocabulary.unknown()).count();
    if 2 * unknown > tokens.len() {
        let advice = "are the titles in the notes' language?";
        observer.report(Report::Warning(&format!(
            "the vocabulary lacks {unknown} of the titles' {} tokens; {advice}",
            tokens.len()
        )));
    }
}

struct ClassificationObjective<'a> {
    network: &'a Network,
    criterion: Criterion<'a>,
    sees_padding: bool,
    data: &'a TrainingData<'a>,
    class_weights: Option<Vec<f32>>,
}

impl Objective for ClassificationObjective<'_> {
    fn lengths(&self) -> Vec<usize> {
        self.data.documents.iter().map(Vec::len).collect()
    }

    fn loss(&self, pass: &Pass, examples: &[usize], step: &StepExamples) -> Matrix {
        let TrainingData { documents, truth, .. } = self.data;
        let truth_of = |examples: &[usize]| -> Vec<&[usize]> {
            examples.iter().map(|&example| &truth[example][..]).collect()
        };
        let documents: Vec<&[u32]> = examples.iter().map(|&example| &documents[example][..]).collect();
        let batch = Batch {
            documents: &documents,
            truth: &truth_of(examples),
            step_truth: &truth_of(step.all),
            step_seed: &|pass| step.seed(pass),
            class_weights: self.class_weights.as_deref(),
        };
        self.criterion.loss(self.network, pass, batch) * step.share(examples)
    }

    fn sees_padding(&self) -> bool {
        self.sees_padding
    }
}

struct ClassificationValidator<'a> {
    estimator: &'a NeuralEstimator,
    network: &'a Network,
    set: &'a ValidationSet<'a>,
}

impl Validator for ClassificationValidator<'_> {
    fn validate(&self, weights: &Weights, observer: &dyn Observer) -> Result<Validation> {
        let classifier = self.estimator.classifier(self.network, weights.clone());
        self.set.validate(&classifier, &*self.estimator.select_by, observer)
    }
}

struct NeuralClassifier<N> {
    network: N,
    weights: Weights,
    exclusive: bool,
    batch_size: usize,
    /// Whether a note's batch matters, so that the notes must be batched as they come.
    keeps_order: bool,
}

impl<N: Borrow<Network> + Send + Sync> Classifier for NeuralClassifier<N> {
    fn probabilities(&self, documents: &[Vec<u32>], observer: &dyn Observer) -> Result<Vec<f64>> {
        let pass = Pass::predicting(&self.weights);
        // Notes of like length share a batch, since a recurrence lasts as long as its longest.
        let mut order: Vec<usize> = (0..documents.len()).collect();
        order.sort_by_key(|&document| if self.keeps_order { 0 } else { documents[document].len() });
        let mut rows = vec![Vec::new(); documents.len()];
        let phase = Phase::begin(observer, "scoring", "texts", documents.len());
        for batch in order.chunks(self.batch_size) {
            let tokens: Vec<_> = batch.iter().map(|&document| &documents[document][..]).collect();
            let logits = to_values(&self.network.borrow().forward(&pass, &tokens, Subset::All).labels);
            for (&document, logits) in batch.iter().zip(logits.chunks(logits.len() / batch.len())) {
                let mut row: Vec<f64> = logits.iter().map(|&logit| logit.into()).collect();
                match self.exclusive {
                    true => softmax(&mut row),
                    false => row.iter_mut().for_each(|logit| *logit = sigmoid(*logit)),
                }
                rows[document] = row;
            }
            phase.advance(batch.len())?;
        }
        Ok(rows.into_iter().flatten().collect())
    }

    fn evidence(&self, document: &[u32], labels: &[usize]) -> Option<(Method, Vec<TokenWeights>)> {
        Some((Method::Attention, self.network.borrow().attention(&self.weights, document, labels)?))
    }

    fn language(&self) -> Option<(&dyn Backbone, &Weights)> {
        Some((&*self.network.borrow().backbone, &self.weights))
    }
}
