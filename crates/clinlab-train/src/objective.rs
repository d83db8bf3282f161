//! What a task gives the trainer: a loss on batches, and a score on the validation split.

use clinlab_kernels::Matrix;
use clinlab_nn::{Pass, Weights};
use clinlab_runs::{Epoch, MonitoredMetric, Observer, PrPoint, Scores};
use clinlab_spec::Result;

/// What the batches of one optimizer step share.
pub struct StepExamples<'a> {
    /// The examples of all the step's batches.
    pub all: &'a [usize],
    seed: u64,
    is_first_batch: bool,
}

impl<'a> StepExamples<'a> {
    pub(crate) fn new(all: &'a [usize], seed: u64, is_first_batch: bool) -> Self {
        Self { all, seed, is_first_batch }
    }

    /// The fraction of the examples that `batch` holds.
    pub fn batch_fraction(&self, batch: &[usize]) -> f64 {
        batch.len() as f64 / self.all.len() as f64
    }

    /// The seed of the step's masks or sampled labels. Every batch knows it, whichever rank computes the batch.
    pub fn seed(&self, pass: &Pass) -> u64 {
        if self.is_first_batch {
            // The seed is the first number of this batch's stream, which dropout should not use too.
            pass.draw();
        }
        self.seed
    }
}

/// The training examples and their loss.
pub trait Objective {
    /// The number of training examples.
    fn examples(&self) -> usize;

    /// The size of one example, such as its number of tokens.
    fn length(&self, example: usize) -> usize;

    /// The part of the loss of `step` that falls to the examples of `batch`, as `[1, 1]`. The parts add up to the same
    /// loss however the step is divided into batches.
    fn loss(&self, pass: &Pass, batch: &[usize], step: &StepExamples) -> Matrix;

    /// Whether an example is padded to the longest of its batch, and the model sees that padding.
    fn sees_padding(&self) -> bool {
        false
    }
}

/// Scores a model on the validation split.
pub trait Validator {
    /// Scores `weights`, after an epoch.
    fn validate(&self, weights: &Weights, observer: &dyn Observer) -> Result<Validation>;
}

/// A model's scores on the validation split.
pub struct Validation {
    /// The score that chooses the epoch, negated if lower is better. It is not finite if the model has diverged.
    pub selection_score: f64,
    /// The validation loss, which breaks a tie in the selection score.
    pub loss: Option<f64>,
    /// The metrics to log, with the monitored metric first.
    pub metrics: Scores,
    /// A precision-recall curve for TensorBoard, or nothing.
    #[doc(hidden)]
    pub curve: Vec<PrPoint>,
}

impl Validation {
    /// The epoch is chosen by the value of the `monitored` metric among `metrics`. An undefined one counts as 0.
    pub fn new(monitored: &MonitoredMetric, metrics: Scores) -> Self {
        let value = metrics.get(&monitored.metric).cloned().unwrap_or_default();
        let selection_score = monitored.selection_score(value.as_f64().unwrap_or(0.0));
        let mut ordered = Scores::from_iter([(monitored.metric.clone(), value)]);
        ordered.extend(metrics);
        Self { selection_score, loss: None, metrics: ordered, curve: Vec::new() }
    }

    pub(crate) fn as_recorded(epoch: &Epoch) -> Self {
        Self {
            selection_score: epoch.selection_score,
            loss: epoch.valid_loss,
            metrics: epoch.valid.clone(),
            curve: Vec::new(),
        }
    }

    /// The result for a model whose outputs are not finite, which ends training.
    pub fn diverged() -> Self {
        Self { selection_score: f64::NAN, loss: None, metrics: Scores::new(), curve: Vec::new() }
    }
}
