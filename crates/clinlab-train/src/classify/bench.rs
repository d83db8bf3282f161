//! Times the real training step on random notes.

use std::time::{Duration, Instant};

use burn::tensor::Device;
use clinlab_kernels::{Matrix, squared_norm};
use clinlab_metrics::Target;
use clinlab_models::{Alphabet, Builder, Init, Network, Pass, Weights};
use clinlab_runs::{Observer, random};
use clinlab_spec::{Error, Result, Spec};
use rand::Rng;

use super::neural::Neural;
use crate::{Objective, Validation, gradient::Descent};

const VOCABULARY: usize = 50_000;
const DIMENSIONS: usize = 100;
const TRUE_SHARE: f64 = 0.1;

/// The size of one batch.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// The number of notes.
    pub batch: usize,
    /// The length of each.
    pub tokens: usize,
    /// The number of labels.
    pub labels: usize,
}

struct RandomNotes<'a> {
    neural: &'a Neural,
    network: Network,
    documents: Vec<Vec<u32>>,
    truth: Vec<Vec<usize>>,
}

impl Objective for RandomNotes<'_> {
    fn lengths(&self) -> Vec<usize> {
        self.documents.iter().map(Vec::len).collect()
    }

    fn loss(&self, pass: &Pass, examples: &[usize]) -> Matrix {
        let (documents, truth): (Vec<_>, Vec<_>) =
            examples.iter().map(|&example| (&self.documents[example][..], &self.truth[example][..])).unzip();
        self.neural.loss(&self.network, pass, &documents, &truth)
    }

    fn validate(&self, _: &Weights, _: &dyn Observer) -> Result<Validation> {
        Err(Error::failure("random notes have no validation split"))
    }
}

impl Workload {
    /// The time of each of `steps` training steps of the multilabel model in `spec`, after one to warm up.
    pub fn time(self, mut spec: Spec, steps: u64, device: &Device) -> Result<Vec<Duration>> {
        let neural = Neural::assemble(&mut spec, Target::Multilabel);
        let (neural, _) = spec.finish(neural)?;
        let labels: Vec<String> =
            (0..self.labels).map(|label| format!("{}.{}", label / 8, label % 8)).collect();
        let table = Init::Normal(1.0).draw([VOCABULARY, DIMENSIONS], 0, "table");
        let (network, weights) = neural.architecture.build(
            Alphabet::invented(VOCABULARY),
            |_| Ok(table),
            &labels,
            Builder::new(0, device),
        )?;

        let mut random = random(0, "notes", 0);
        let mut note = |_| {
            let tokens = (0..self.tokens).map(|_| random.random_range(1..VOCABULARY as u32)).collect();
            (tokens, (0..self.labels).filter(|_| random.random_bool(TRUE_SHARE)).collect())
        };
        let (documents, truth) = (0..self.batch).map(&mut note).unzip();
        let notes = RandomNotes { neural: &neural, network, documents, truth };

        let (mut descent, batches) =
            (Descent::new(&neural.rules, weights, 0), [Vec::from_iter(0..self.batch)]);
        let mut times = Vec::new();
        for step in 1..=steps + 1 {
            let started = Instant::now();
            if !descent.step(&notes, &batches, step, 1e-3).is_finite() {
                return Err(Error::failure(format!("the loss of step {step} is not finite")));
            }
            // Reading the last weight to be changed waits for a GPU to finish.
            squared_norm(descent.weights.all().last().map(|weight| &weight.value));
            times.push(started.elapsed());
        }
        Ok(times.split_off(1))
    }
}
