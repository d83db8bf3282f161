//! Training by gradient descent, for any [`Objective`].

mod batches;
mod clipping;
mod epochs;
mod optimizers;
mod schedules;
mod state;

use batches::Order;
pub use batches::StepExamples;
use burn::tensor::Device;
use clinlab_kernels::Matrix;
use clinlab_metrics::Metric;
use clinlab_models::{Builder, Pass, Weights};
use clinlab_runs::{Observer, PrPoint};
use clinlab_spec::{Choice, Problem, Result, Spec};
pub(crate) use optimizers::{Adam, AdamW, Sgd};
pub use optimizers::{Optimizer, Update};
pub(crate) use schedules::{Constant, Linear, Plateau};
pub use schedules::{Progress, Schedule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
pub(crate) use state::TrainState;

use crate::{Scores, Size};

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TrainPrecision {
    /// In full, as the weights are held.
    #[default]
    F32,
    /// On a GPU's tensor cores, with the operands rounded to eleven bits. The CPU multiplies in f32.
    Tf32,
    /// Meant for a GPU: the CPU rounds likewise, and is slower for it.
    Bf16,
}

/// Which of the epochs with the best `select_by` is kept.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TiedEpochs {
    /// The one with the lowest validation loss.
    #[default]
    LowerLoss,
    /// The first.
    First,
}

/// How long training lasts, and how its examples are batched.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TrainConfig {
    /// The most passes over the training split.
    #[default(10)]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub epochs: usize,
    /// Training lasts this many steps instead, over as many epochs as they take. With 0, nothing is trained.
    #[schemars(range(max = 1_000_000_000))]
    pub steps: Option<usize>,
    /// The number of examples computed at once.
    #[default(8)]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub batch_size: usize,
    /// The number of batches whose gradients make one step.
    #[default(1)]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub accumulate: usize,
    /// The order of an epoch's examples.
    pub order: Order,
    /// Gradients are scaled down to this global norm. Unset, they are left as they are.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub clip_norm: Option<f64>,
    /// Whether `clip_norm` holds for each matrix by itself, as in the ClinicalBERT authors' fine-tuning.
    pub clip_separately: bool,
    /// The type in which training multiplies matrices. The weights stay in f32.
    pub precision: TrainPrecision,
    /// The validation metric that chooses the epoch to keep. Unset, it is micro_f1, auroc, accuracy or a
    /// generator's loss, by task.
    pub select_by: Option<Choice<dyn Metric>>,
    /// Which of the epochs with the best `select_by` is kept.
    pub tied_epochs: TiedEpochs,
    /// Whether the last epoch is kept, and not the best, as in PLM-ICD's and HA-GRU's code.
    pub keep_last: bool,
    /// Training stops after this many epochs without a new best one. Unset, it runs them all.
    #[schemars(range(min = 1))]
    pub patience: Option<usize>,
}

impl TrainConfig {
    fn examples_per_step(&self) -> usize {
        self.batch_size * self.accumulate
    }
}

/// How the weights fare on the validation split.
#[non_exhaustive]
pub struct Validation {
    /// What chooses the epoch; higher is better. Not finite if the model's scores are not.
    pub selection_score: f64,
    /// The validation loss, which breaks a tie in `merit`.
    pub loss: Option<f64>,
    /// What to log, the chosen metric first.
    pub metrics: Scores,
    /// For TensorBoard. May be empty.
    pub curve: Vec<PrPoint>,
}

/// What is to be learnt.
pub trait Objective {
    /// The size of each training example, such as its number of tokens.
    fn lengths(&self) -> Vec<usize>;

    /// The part of the loss of `step` that falls to the examples of `batch`, as `[1, 1]`. The parts add up to the same
    /// loss however the step is divided into batches.
    fn loss(&self, pass: &Pass, batch: &[usize], step: &StepExamples) -> Matrix;

    /// Whether an example is padded to the longest of its batch, and the model sees that padding.
    fn sees_padding(&self) -> bool {
        false
    }

    /// Judges the weights after an epoch.
    fn validate(&self, weights: &Weights, observer: &dyn Observer) -> Result<Validation>;
}

/// `[optimizer]`, `[schedule]` and `[train]` together.
pub struct Trainer {
    optimizer: Box<dyn Optimizer>,
    schedule: Box<dyn Schedule>,
    pub(crate) train: TrainConfig,
}

impl Trainer {
    /// Takes its tables from a spec.
    pub fn assemble(spec: &mut Spec) -> Option<Self> {
        let optimizer = spec.component_or::<dyn Optimizer>("adamw");
        let schedule = spec.component_or::<dyn Schedule>("constant");
        let train: TrainConfig = spec.settings("train");
        if train.clip_separately && train.clip_norm.is_none() {
            let help = "set `train.clip_norm`, or remove this";
            spec.report(Problem::new("train.clip_separately", "there is no norm to clip to", help));
        }
        Some(Self { optimizer: optimizer?, schedule: schedule?, train })
    }

    /// Starts a model that must fit in memory with its best weights, its gradients and the optimizer's slots.
    pub(crate) fn builder(&self, seed: Option<u64>, device: &Device) -> Builder {
        let builder = seed.map_or_else(|| Builder::blank(device), |seed| Builder::new(seed, device));
        builder.with_copies(2 + self.optimizer.slots())
    }

    fn steps_per_epoch(&self, examples: usize) -> usize {
        examples.div_ceil(self.train.examples_per_step())
    }

    fn steps(&self, examples: usize) -> usize {
        self.train.steps.unwrap_or(self.train.epochs * self.steps_per_epoch(examples))
    }

    fn epochs(&self, examples: usize) -> usize {
        self.steps(examples).div_ceil(self.steps_per_epoch(examples).max(1))
    }

    /// The disk that training these `weights` on so many `examples` would take, if it ran every epoch.
    pub fn size(&self, weights: &Weights, examples: usize) -> Size {
        // The events of a step take about 160 bytes, a histogram 600, and the rest of an epoch 3,500.
        let events = 160 * self.steps(examples) + self.epochs(examples) * (600 * weights.all().len() + 3500);
        // A checkpoint holds the present weights, the best ones, and the optimizer's memory.
        let checkpoint = size_of::<f32>() * weights.trainable_count() * (2 + self.optimizer.slots());
        Size { kept: (size_of::<f32>() * weights.count() + events) as u64, checkpoint: checkpoint as u64 }
    }
}
