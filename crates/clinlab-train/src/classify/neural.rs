//! A neural network as a learner.

use std::{borrow::Borrow, path::Path};

use burn::tensor::Device;
use clinlab_kernels::{Matrix, to_values};
use clinlab_metrics::{Metric, Target};
use clinlab_models::{
    Alphabet, Architecture, Builder, Embedding, LanguageLayer, LanguageModel, Materials, Network, Pass,
    Subset, Truth, Weights, logistic::sigmoid,
};
use clinlab_runs::{Array, Observer};
use clinlab_spec::{Choice, Component, Result, Spec};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Classes, Classifier, Fit, Learner, Lesson, learner::softmax};
use crate::{Context, GradientLoop, Objective, Size, Trained, Validation, eval::metric_for, gradient::Train};

/// Trains [embedding], [encoder] and [head] on [loss], as [optimizer], [schedule] and [train] say.
#[derive(Deserialize, JsonSchema)]
pub struct Gradient {}

impl Component for Gradient {
    const NAME: &'static str = "gradient";
}

impl Learner for Gradient {
    fn assemble(&self, spec: &mut Spec, target: Target) -> Option<Box<dyn Fit>> {
        Some(Box::new(Neural::assemble(spec, target)?))
    }
}

pub(super) struct Neural {
    pub architecture: Architecture,
    pub rules: GradientLoop,
    select_by: Box<dyn Metric>,
}

impl Neural {
    pub fn assemble(spec: &mut Spec, target: Target) -> Option<Self> {
        let architecture = Architecture::assemble(spec, target == Target::Multiclass);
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

    pub fn loss(&self, network: &Network, pass: &Pass, documents: &[&[u32]], truth: &[&[usize]]) -> Matrix {
        let logits = network.forward(pass, documents, Subset::All);
        self.architecture.loss.value(logits, Truth::new(truth, self.architecture.exclusive))
    }

    fn classifier<N>(&self, network: N, weights: Weights) -> Scorer<N> {
        Scorer {
            network,
            weights,
            exclusive: self.architecture.exclusive,
            batch_size: self.rules.train.batch_size,
        }
    }
}

impl Fit for Neural {
    fn fit(&self, lesson: &Lesson, model: &Path, context: &mut Context) -> Result<Trained> {
        let Classes { labels, vocabulary, .. } = lesson.classes;
        let materials =
            Materials::new(lesson.corpus, vocabulary, context.cache, context.observer, context.seed);
        let builder = Builder::new(context.seed, context.device);
        let (network, weights) =
            self.architecture.build(Alphabet::of(vocabulary), |it| it.table(materials), labels, builder)?;
        let objective = Supervised { neural: self, network, lesson };
        let (weights, trained) = self.rules.train(&objective, weights, context)?;
        objective.network.save(&weights, model).map(|()| trained)
    }

    fn open(&self, model: &Path, classes: Classes, device: &Device) -> Result<Box<dyn Classifier>> {
        let (network, weights) =
            self.architecture.open(model, Alphabet::of(classes.vocabulary), classes.labels, device)?;
        Ok(Box::new(self.classifier(network, weights)))
    }

    fn language_model(&self) -> Option<&dyn LanguageModel> {
        self.architecture.encoder.language_model()
    }

    fn size(&self, materials: Materials, labels: &[String], device: &Device) -> Result<Size> {
        let alphabet = Alphabet::of(materials.vocabulary);
        let table =
            |embedding: &dyn Embedding| Ok(Array::zeros([alphabet.size, embedding.width(materials)?]));
        let (_, weights) = self.architecture.build(alphabet, table, labels, Builder::new(0, device))?;
        Ok(self.rules.size(&weights, materials.corpus.train.len()))
    }

    fn uses_device(&self) -> bool {
        true
    }

    fn selects_by(&self) -> Option<&dyn Metric> {
        Some(&*self.select_by)
    }
}

struct Supervised<'a> {
    neural: &'a Neural,
    network: Network,
    lesson: &'a Lesson<'a>,
}

impl Objective for Supervised<'_> {
    fn lengths(&self) -> Vec<usize> {
        self.lesson.documents.iter().map(Vec::len).collect()
    }

    fn loss(&self, pass: &Pass, examples: &[usize]) -> Matrix {
        let Lesson { documents, truth, .. } = self.lesson;
        let (documents, truth): (Vec<_>, Vec<_>) =
            examples.iter().map(|&example| (&documents[example][..], &truth[example][..])).unzip();
        self.neural.loss(&self.network, pass, &documents, &truth)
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
}

impl<N: Borrow<Network>> Classifier for Scorer<N> {
    fn probabilities(&self, documents: &[Vec<u32>], observer: &dyn Observer) -> Result<Vec<f64>> {
        let pass = Pass::predicting(&self.weights);
        // Notes of like length share a batch, since a recurrence lasts as long as its longest.
        let mut order: Vec<usize> = (0..documents.len()).collect();
        order.sort_by_key(|&document| documents[document].len());
        let mut rows = vec![Vec::new(); documents.len()];
        for batch in order.chunks(self.batch_size) {
            observer.proceed()?;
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
        }
        Ok(rows.into_iter().flatten().collect())
    }

    fn language(&self) -> Option<(&dyn LanguageLayer, &Weights)> {
        Some((self.network.borrow().language()?, &self.weights))
    }
}
