//! A neural network as a learner.

use std::{borrow::Borrow, path::Path};

use burn::tensor::Device;
use clinlab_kernels::Matrix;
use clinlab_metrics::{Metric, ScoreMatrix, ScoreWriter, Target};
use clinlab_models::{
    BackboneConfig, Batch, Criterion, CriterionConfig, EmbeddingContext, Labels, Network, NetworkConfig,
    Padding, TokenWeights, linear::sigmoid,
};
use clinlab_nn::{Pass, Weights};
use clinlab_runs::{Observer, Report, Size};
use clinlab_spec::{Choice, Problem, Result, Spec};
use clinlab_text::outline::{Outline, unmarked};
use clinlab_train::{
    Objective, RunContext, StepExamples, TrainConfig, TrainOutput, Trainer, Validation, Validator,
};

use super::{
    Learner,
    classifier::Classifier,
    learner::{Classes, Estimator, TrainingData},
    note_classifier::{NoteEstimator, Requirements},
    tokens::TokenEstimator,
    validation::ValidationSet,
};
use crate::{
    AttributionMethod, class_weights,
    documents::{Document, Documents, GradientConfig, NetworkLearner, TrainedNetwork},
    eval::{metric_for, monitored_metric},
    export::save_network,
    probabilities::softmax,
};

impl Learner for GradientConfig {
    fn assemble(&self, spec: &mut Spec, target: Target) -> Option<Box<dyn NoteEstimator>> {
        TokenEstimator::assemble(NeuralEstimator::assemble(spec, target, self.padding), spec, target)
    }
}

pub(super) struct NeuralEstimator {
    pub learner: NetworkLearner,
    pub criterion: CriterionConfig,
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
        if let Some(name) =
            select_by.as_deref().map(monitored_metric).filter(|it| !it.can_rank()).map(|it| it.metric)
        {
            let message =
                format!("`{name}` cannot rank models, since neither a higher nor a lower value is better");
            spec.report(Problem::new("train.select_by", message, "choose another metric, such as log_loss"));
        }
        Some(Self {
            learner: NetworkLearner { config: network_config?, trainer: trainer? },
            criterion: criterion?,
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
        let weights =
            self.criterion.loss.weighting().of_labels(data.classes.labels, data.truth, exclusive)?;
        let mut mean = 1.0;
        if exclusive {
            let sum: f64 = data.truth.iter().flatten().map(|&class| weights[class]).sum();
            mean = sum / data.truth.len() as f64;
        }
        Some(weights.into_iter().map(|weight| (weight / mean) as f32).collect())
    }

    fn classifier<N>(&self, trained: TrainedNetwork<N>, labels: usize) -> NeuralClassifier<N> {
        NeuralClassifier { trained, labels, exclusive: self.criterion.exclusive }
    }
}

impl Estimator for NeuralEstimator {
    fn fit(&self, data: &TrainingData, model: &Path, context: &mut RunContext) -> Result<TrainOutput> {
        let (labels, vocabulary) = (&self.labels(data.classes), data.classes.vocabulary);
        if self.requirements().reads_titles {
            warn_of_unread_titles(labels, data.classes, context.observer);
        }
        let (network, mut weights) = self.learner.build(data.corpus, vocabulary, labels, context)?;
        if self.learner.config.head.guidance().starts_from_titles() {
            network.start_queries_from_titles(&mut weights, labels, vocabulary.unknown())?;
        }
        let objective = ClassificationObjective {
            network: &network,
            criterion: self.criterion.build(labels),
            data,
            class_weights: self.class_weights(data),
            sees_padding: self.learner.config.padding.bears_on_training(),
        };
        let validator = ClassificationValidator { estimator: self, network: &network, set: data.validation };
        let (weights, trained) = self.learner.trainer.train(&objective, &validator, weights, context)?;
        save_network(&network, &weights, Some(data.outputs), model, context.observer)?;
        Ok(trained)
    }

    fn open(&self, model: &Path, classes: Classes, device: &Device) -> Result<Box<dyn Classifier>> {
        let trained = self.learner.open(model, classes.vocabulary, &self.labels(classes), device)?;
        Ok(Box::new(self.classifier(trained, classes.labels.len())))
    }

    fn requirements(&self) -> Requirements<'_> {
        let (head, guidance) = (&self.learner.config.head, self.learner.config.head.guidance());
        Requirements {
            reads_titles: head.reads_titles() || guidance.starts_from_titles(),
            reads_evidence: guidance.attention_supervision.is_some(),
            needs_hierarchy: head.needs_hierarchy(),
            uses_device: true,
            selects_by: Some(&*self.select_by),
            weighting: self.criterion.loss.weighting(),
            ..Requirements::default()
        }
    }

    fn backbone(&self) -> Option<&dyn BackboneConfig> {
        self.learner.config.encoder.backbone()
    }

    fn outline(&self) -> Option<Outline> {
        self.learner.config.encoder.outline()
    }

    fn size(&self, embedding_context: EmbeddingContext, classes: Classes, device: &Device) -> Result<Size> {
        self.learner.size(embedding_context, &self.labels(classes), device)
    }
}

/// Says what the model cannot read of the labels' titles.
fn warn_of_unread_titles(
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
    let tokens: Vec<_> = titled.into_iter().flat_map(|(_, tokens)| tokens).collect();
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
    fn examples(&self) -> usize {
        self.data.documents.len()
    }

    fn length(&self, example: usize) -> usize {
        self.data.documents.tokens[example].len()
    }

    fn loss(&self, pass: &Pass, examples: &[usize], step: &StepExamples) -> Matrix {
        let TrainingData { documents, truth, evidence, .. } = self.data;
        let truth_of = |examples: &[usize]| -> Vec<&[usize]> {
            examples.iter().map(|&example| &truth[example][..]).collect()
        };
        let (tokens, features) = documents.batch(examples);
        let batch = Batch {
            documents: &tokens,
            features: &features,
            truth: &truth_of(examples),
            step_truth: &truth_of(step.all),
            step_seed: &|pass| Some(step.seed(pass)),
            class_weights: self.class_weights.as_deref(),
            evidence: &examples
                .iter()
                .filter_map(|&example| Some(&evidence.get(example)?[..]))
                .collect::<Vec<_>>(),
        };
        self.criterion.loss(self.network, pass, batch) * step.batch_fraction(examples)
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
        let classifier = self
            .estimator
            .classifier(self.estimator.learner.with_weights(self.network, weights.clone()), self.set.labels);
        self.set.validate(&classifier, &*self.estimator.select_by, observer)
    }
}

struct NeuralClassifier<N> {
    trained: TrainedNetwork<N>,
    labels: usize,
    exclusive: bool,
}

impl<N: Borrow<Network> + Send + Sync> Classifier for NeuralClassifier<N> {
    fn probabilities(&self, documents: &Documents, observer: &dyn Observer) -> Result<ScoreMatrix> {
        let mut scores = ScoreWriter::new(documents.len(), self.labels)?;
        self.trained.for_each_document(
            documents,
            |_| 1,
            observer,
            |document, mut row| {
                if self.exclusive {
                    softmax(&mut row);
                } else {
                    row.iter_mut().for_each(|logit| *logit = sigmoid(*logit));
                }
                scores.set_rows(document, &row)
            },
        )?;
        Ok(scores.finish())
    }

    fn evidence(
        &self,
        document: Document,
        labels: &[usize],
    ) -> Option<(AttributionMethod, Vec<TokenWeights>)> {
        Some((
            AttributionMethod::Attention,
            self.trained.network.borrow().attention(
                &self.trained.weights,
                document.tokens,
                document.features,
                labels,
            )?,
        ))
    }

    fn network(&self) -> Option<(&Network, &Weights)> {
        Some((self.trained.network.borrow(), &self.trained.weights))
    }
}
