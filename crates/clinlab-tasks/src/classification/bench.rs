//! Random notes, to time a classifier's training step on.

use burn::tensor::Device;
use clinlab_kernels::Matrix;
use clinlab_metrics::Target;
use clinlab_models::{Batch, Criterion, Labels, Network, Padding, VocabularyInfo};
use clinlab_nn::{Init, Pass};
use clinlab_runs::random;
use clinlab_spec::{Result, Spec};
use clinlab_train::{Measurement, Objective, StepExamples, Timing};
use rand::Rng;

use super::neural::NeuralEstimator;
use crate::Workload;

const DIMENSIONS: usize = 100;
/// As in MIMIC-III, unless that is over a tenth of the labels.
const TRUE_LABELS: f64 = 16.0;

struct RandomNotes<'a> {
    criterion: Criterion<'a>,
    network: Network,
    documents: Vec<Vec<u32>>,
    truth: Vec<Vec<usize>>,
}

impl Objective for RandomNotes<'_> {
    fn examples(&self) -> usize {
        self.documents.len()
    }

    fn length(&self, example: usize) -> usize {
        self.documents[example].len()
    }

    fn loss(&self, pass: &Pass, examples: &[usize], _: &StepExamples) -> Matrix {
        let (documents, truth): (Vec<_>, Vec<_>) =
            examples.iter().map(|&example| (&self.documents[example][..], &self.truth[example][..])).unzip();
        self.criterion.loss(&self.network, pass, Batch::whole_step(&documents, &truth))
    }
}

impl Workload {
    pub(crate) fn time_classifier(
        self,
        mut spec: Spec,
        measurement: Measurement,
        device: &Device,
    ) -> Result<Timing> {
        let neural = NeuralEstimator::assemble(&mut spec, Target::Multilabel, Padding::default());
        let (neural, _) = spec.finish(neural)?;
        let labels: Vec<String> =
            (0..self.labels).map(|label| format!("{}.{}", label / 8, label % 8)).collect();
        let labels = Labels::invented(&labels, self.vocabulary);
        let (network, weights) = neural.learner.config.build(
            VocabularyInfo::invented(self.vocabulary),
            0,
            |_| Ok(Init::Normal(1.0).draw([self.vocabulary, DIMENSIONS], 0, "table")),
            &labels,
            neural.learner.trainer.builder(Some(0), device),
        )?;

        let (mut random, true_share) = (random(0, "notes", 0), (TRUE_LABELS / self.labels as f64).min(0.1));
        let mut note = |length: usize| {
            let tokens = (0..length).map(|_| random.random_range(1..self.vocabulary as u32)).collect();
            (tokens, (0..self.labels).filter(|_| random.random_bool(true_share)).collect())
        };
        let (documents, truth) = self.lengths().into_iter().map(&mut note).unzip();
        let notes = RandomNotes { criterion: neural.criterion.build(&labels), network, documents, truth };

        neural.learner.trainer.time(&notes, weights, measurement)
    }
}
