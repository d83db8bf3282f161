//! The checks that every neural model must pass.

use burn::tensor::Device;
use clinlab_kernels::{AdamStep, Matrix, squared_norm, to_values};
use clinlab_runs::random;
use rand::Rng;

use crate::{Alphabet, Architecture, Builder, Init, Network, Pass, Subset, Truth, Weights};

const LABELS: [&str; 4] = ["A01.0", "A01.1", "B02.0", "C03"];
const TOKENS: usize = 24;
const LENGTHS: [usize; 6] = [1, 3, 17, 9, 30, 12];
const MOST_STEPS: u64 = 400;
/// Wide enough for a GPU, which rounds the inputs of a matrix product to ten bits.
const TOLERANCE: f32 = 5e-3;

/// Checks that the model gives every trainable parameter a gradient, overfits six notes, scores a
/// note alike in any batch and a label alike in any subset, and is unchanged by storing.
///
/// A language model must start from scratch. The error says which check failed.
pub fn check(architecture: &Architecture, device: &Device) -> Result<(), String> {
    let labels = LABELS.map(String::from);
    let (alphabet, table) = (Alphabet::invented(TOKENS), Init::Normal(1.0).draw([TOKENS, 12], 0, "table"));
    let (network, weights) = architecture
        .build(alphabet, |_| Ok(table), &labels, Builder::new(0, device))
        .map_err(|error| error.to_string())?;
    let mut random = random(0, "notes", 0);
    let notes = LENGTHS.map(|length| (0..length).map(|_| random.random_range(1..TOKENS as u32)).collect());
    let truth = std::array::from_fn(|note| match architecture.exclusive || note < 4 {
        true => vec![note % 4],
        false => vec![note % 4, 3],
    });
    let mut trial = Trial { architecture, network, weights, notes, truth };

    trial.every_parameter_learns()?;
    trial.overfits()?;
    trial.ignores_its_batch()?;
    trial.scores_subsets()?;
    let before = trial.logits(&trial.documents(), Subset::All);
    let folder = tempfile::tempdir().map_err(|cause| cause.to_string())?;
    let saved = trial.network.save(&trial.weights, folder.path());
    let opened = saved.and_then(|()| architecture.open(folder.path(), alphabet, &labels, device));
    (trial.network, trial.weights) = opened.map_err(|error| error.to_string())?;
    require(
        before == trial.logits(&trial.documents(), Subset::All),
        "storing and restoring changes the scores",
    )
}

fn require(holds: bool, failure: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(failure.into()) }
}

fn close(a: &[f32], b: &[f32]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| (a - b).abs() <= TOLERANCE * (1.0 + a.abs()))
}

struct Trial<'a> {
    architecture: &'a Architecture,
    network: Network,
    weights: Weights,
    notes: [Vec<u32>; LENGTHS.len()],
    truth: [Vec<usize>; LENGTHS.len()],
}

impl Trial<'_> {
    fn documents(&self) -> Vec<&[u32]> {
        self.notes.iter().map(Vec::as_slice).collect()
    }

    fn logits(&self, documents: &[&[u32]], labels: Subset) -> Vec<f32> {
        to_values(&self.network.forward(&Pass::predicting(&self.weights), documents, labels).labels)
    }

    fn gradients(&self, step: u64) -> Vec<Option<Matrix>> {
        let pass = Pass::training(&self.weights, random(0, "dropout", step));
        let logits = self.network.forward(&pass, &self.documents(), Subset::All);
        let truth: Vec<_> = self.truth.iter().map(Vec::as_slice).collect();
        pass.gradients(self.architecture.loss.value(logits, Truth::new(&truth, self.architecture.exclusive)))
    }

    fn every_parameter_learns(&self) -> Result<(), String> {
        self.weights.all().iter().zip(self.gradients(0)).try_for_each(|(weight, gradient)| {
            let learns = squared_norm(&gradient).is_normal();
            let fault =
                if weight.trainable { "gets no finite gradient" } else { "is frozen, yet gets a gradient" };
            require(learns == weight.trainable, &format!("`{}` {fault}", weight.name))
        })
    }

    fn overfits(&mut self) -> Result<(), String> {
        let adam = AdamStep {
            step_size: 0.01,
            betas: [0.9, 0.9],
            correction: 1.0,
            epsilon: 1e-8,
            l2: 0.0,
            shrink: 1.0,
        };
        let mut moments = vec![None; self.weights.all().len()];
        for step in 0..MOST_STEPS {
            let mut gradients = self.gradients(step);
            self.weights.update(|index, value| {
                let Some(gradient) = gradients[index].take() else { return value };
                let before =
                    moments[index].take().unwrap_or_else(|| [value.zeros_like(), value.zeros_like()]);
                let (value, after) = adam.apply(value, gradient, before);
                moments[index] = Some(after);
                value
            });
            if self.is_sure_of_every_answer() {
                return Ok(());
            }
        }
        Err(format!("it does not learn six notes in {MOST_STEPS} steps"))
    }

    fn is_sure_of_every_answer(&self) -> bool {
        let logits = self.logits(&self.documents(), Subset::All);
        logits.chunks(LABELS.len()).zip(&self.truth).all(|(logits, truth)| {
            let cut = if self.architecture.exclusive { logits[truth[0]] - 1.5 } else { 0.0 };
            let margin =
                |label: usize| (logits[label] - cut) * if truth.contains(&label) { 1.0 } else { -1.0 };
            (0..LABELS.len()).all(|label| margin(label) > 1.0)
        })
    }

    fn ignores_its_batch(&self) -> Result<(), String> {
        let alone: Vec<_> = self.notes.iter().flat_map(|note| self.logits(&[note], Subset::All)).collect();
        require(
            close(&alone, &self.logits(&self.documents(), Subset::All)),
            "a note's scores depend on its batch",
        )
    }

    fn scores_subsets(&self) -> Result<(), String> {
        let all = self.logits(&self.documents(), Subset::All);
        let expected: Vec<_> = all.chunks(LABELS.len()).flat_map(|row| [row[3], row[1]]).collect();
        let found = self.logits(&self.documents(), Subset::Only(&[3, 1]));
        require(close(&expected, &found), "a label's score depends on which others are scored")
    }
}
