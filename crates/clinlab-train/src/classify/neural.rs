//! A neural network as a learner.

use std::{borrow::Borrow, path::Path};

use burn::tensor::Device;
use clinlab_data::outline::{Outline, unmarked};
use clinlab_kernels::{Matrix, to_values};
use clinlab_metrics::{Metric, Target};
use clinlab_models::{
    Alphabet, Architecture, Batch, Embedding, Labels, LanguageLayer, LanguageModel, Materials, Network,
    Padding, Pass, Shares, Subset, Weighting, Weights, linear::sigmoid,
};
use clinlab_runs::{Observer, Phase, Report};
use clinlab_spec::{Choice, Component, Result, Spec};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Classes, Classifier, Fit, Learner, Lesson, learner::softmax};
use crate::{
    Context, GradientLoop, Method, Objective, Size, StepExamples, Trained, Validation, class_weights,
    eval::metric_for, gradient::Train,
};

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
    fn assemble(&self, spec: &mut Spec, target: Target) -> Option<Box<dyn Fit>> {
        Some(Box::new(Neural::assemble(spec, target, self.padding)?))
    }
}

pub(super) struct Neural {
    pub architecture: Architecture,
    pub rules: GradientLoop,
    select_by: Box<dyn Metric>,
}

impl Neural {
    pub fn assemble(spec: &mut Spec, target: Target, padding: Padding) -> Option<Self> {
        let architecture = Architecture::assemble(spec, target == Target::Multiclass, padding);
        if let Some(architecture) = &architecture {
            class_weights::check_target(spec, &architecture.loss.weighting(), target);
        }
        let rules = GradientLoop::assemble(spec);
        let usual = match target {
            Target::Binary => "auroc",
            Target::Multiclass => "accuracy",
            _ => "micro_f1",
        };
        let choice = spec.settings::<Train>("train").select_by.unwrap_or_else(|| Choice::named(usual));
        let select_by = metric_for(spec, "train.select_by", &choice, target);
        Some(Self { architecture: architecture?, rules: rules?, select_by: select_by? })
    }

    fn labels(&self, Classes { labels, code_system, counts, glossary, vocabulary, .. }: Classes) -> Labels {
        Labels::new(labels, code_system, counts, glossary, vocabulary, self.outline())
    }

    /// The weight of each label. Those of exclusive classes are scaled to a mean of 1 over all training examples.
    /// PyTorch scales them within each batch, where a batch of one class would lose its weight.
    fn class_weights(&self, lesson: &Lesson) -> Option<Vec<f32>> {
        let exclusive = self.architecture.exclusive;
        let weights = self.weighting().of_labels(lesson.classes.labels, lesson.truth, exclusive)?;
        let mut mean = 1.0;
        if exclusive {
            let sum: f64 = lesson.truth.iter().flatten().map(|&class| weights[class]).sum();
            mean = sum / lesson.truth.len() as f64;
        }
        Some(weights.into_iter().map(|weight| (weight / mean) as f32).collect())
    }

    fn classifier<N>(&self, network: N, weights: Weights) -> Scorer<N> {
        Scorer {
            network,
            weights,
            exclusive: self.architecture.exclusive,
            batch_size: self.rules.train.batch_size,
            keeps_order: self.architecture.padding.bears_on_predictions(),
        }
    }
}

impl Fit for Neural {
    fn fit(&self, lesson: &Lesson, model: &Path, context: &mut Context) -> Result<Trained> {
        let (labels, vocabulary) = (&self.labels(lesson.classes), lesson.classes.vocabulary);
        if self.reads_titles() {
            remark_on_titles(labels, lesson.classes, context.observer);
        }
        let materials =
            Materials::new(lesson.corpus, vocabulary, context.cache, context.observer, context.seed);
        let builder = self.rules.builder(Some(context.seed), context.device);
        let (network, weights) =
            self.architecture.build(Alphabet::of(vocabulary), |it| it.table(materials), labels, builder)?;
        let objective =
            Supervised { neural: self, network, lesson, class_weights: self.class_weights(lesson) };
        let (weights, trained) = self.rules.train(&objective, weights, context)?;
        objective.network.save(&weights, model).map(|()| trained)
    }

    fn open(&self, model: &Path, classes: Classes, device: &Device) -> Result<Box<dyn Classifier>> {
        let (network, weights) =
            self.architecture.open(model, Alphabet::of(classes.vocabulary), &self.labels(classes), device)?;
        Ok(Box::new(self.classifier(network, weights)))
    }

    fn weighting(&self) -> Weighting {
        self.architecture.loss.weighting()
    }

    fn language_model(&self) -> Option<&dyn LanguageModel> {
        self.architecture.encoder.language_model()
    }

    fn outline(&self) -> Option<Outline> {
        self.architecture.encoder.outline()
    }

    fn reads_titles(&self) -> bool {
        self.architecture.head.reads_titles()
    }

    fn needs_hierarchy(&self) -> bool {
        self.architecture.head.needs_hierarchy()
    }

    fn size(&self, materials: Materials, classes: Classes, device: &Device) -> Result<Size> {
        let alphabet = Alphabet::of(materials.vocabulary);
        let table = |embedding: &dyn Embedding| embedding.blank_table(materials);
        let (_, weights) = self.architecture.build(
            alphabet,
            table,
            &self.labels(classes),
            self.rules.builder(None, device),
        )?;
        Ok(self.rules.size(&weights, materials.corpus.train.len()))
    }

    fn uses_device(&self) -> bool {
        true
    }

    fn selects_by(&self) -> Option<&dyn Metric> {
        Some(&*self.select_by)
    }
}

/// Says what the model cannot read of the labels' titles.
fn remark_on_titles(labels: &Labels, Classes { glossary, vocabulary, .. }: Classes, observer: &dyn Observer) {
    let (titled, untitled): (Vec<_>, Vec<_>) =
        labels.names().iter().zip(&labels.titles).partition(|(name, _)| glossary.titles.contains_key(*name));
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

struct Supervised<'a> {
    neural: &'a Neural,
    network: Network,
    lesson: &'a Lesson<'a>,
    class_weights: Option<Vec<f32>>,
}

impl Objective for Supervised<'_> {
    fn lengths(&self) -> Vec<usize> {
        self.lesson.documents.iter().map(Vec::len).collect()
    }

    fn loss(&self, pass: &Pass, examples: &[usize], step: &StepExamples) -> Matrix {
        let Lesson { documents, truth, .. } = self.lesson;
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
        self.neural.architecture.loss(&self.network, pass, batch) * step.share(examples)
    }

    fn sees_padding(&self) -> bool {
        self.neural.architecture.padding.bears_on_training()
    }

    fn validate(&self, weights: &Weights, observer: &dyn Observer) -> Result<Validation> {
        let classifier = self.neural.classifier(&self.network, weights.clone());
        (self.lesson.validate)(&classifier, &*self.neural.select_by, observer)
    }
}

struct Scorer<N> {
    network: N,
    weights: Weights,
    exclusive: bool,
    batch_size: usize,
    /// Whether a note's batch matters, so that the notes must be batched as they come.
    keeps_order: bool,
}

impl<N: Borrow<Network>> Classifier for Scorer<N> {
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

    fn evidence(&self, document: &[u32], labels: &[usize]) -> Option<(Method, Vec<Shares>)> {
        Some((Method::Attention, self.network.borrow().attention(&self.weights, document, labels)?))
    }

    fn language(&self) -> Option<(&dyn LanguageLayer, &Weights)> {
        Some((self.network.borrow().language()?, &self.weights))
    }
}
