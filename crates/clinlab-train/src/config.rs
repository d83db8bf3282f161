//! The `[train]` table.

use clinlab_kernels::Precision;
use clinlab_metrics::{Metric, ThresholdRule};
use clinlab_spec::Choice;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BatchOrder {
    /// The examples are shuffled.
    #[default]
    Shuffled,
    /// Examples of similar length are batched together, and the batches are shuffled. This is faster on a GPU, and less
    /// random.
    Bucketed,
    /// The examples go from the shortest to the longest in every epoch, as in CAML's code.
    Sorted,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TrainPrecision {
    /// Full 32-bit precision, in which the weights are stored.
    #[default]
    F32,
    /// TensorFloat-32 on a GPU's tensor cores, which rounds the operands to eleven significant bits. The CPU multiplies
    /// in f32 instead.
    Tf32,
    /// bfloat16, which is meant for a GPU. The CPU rounds in the same way, which makes it slower than with f32.
    Bf16,
}

/// Which epoch to keep when several epochs tie for the best value of `select_by`.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TiedEpochs {
    /// The tied epoch with the lowest validation loss.
    #[default]
    LowerLoss,
    /// The earliest of the tied epochs.
    First,
}

/// How long training lasts, and how its examples are batched.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TrainConfig {
    /// The maximum number of passes over the training split.
    #[default(10)]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub epochs: usize,
    /// The number of optimizer steps to train for, instead of `epochs`. Training takes as many epochs as the steps
    /// need. With 0, nothing is trained.
    #[schemars(range(max = 1_000_000_000))]
    pub steps: Option<usize>,
    /// The number of examples in a batch.
    #[default(8)]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub batch_size: usize,
    /// A batch with more tokens than this is computed in smaller parts to save memory, in training and in prediction.
    /// The training step is unchanged, except for its dropout masks. If unset, each batch is computed at once.
    #[schemars(range(min = 1))]
    pub batch_tokens: Option<usize>,
    /// Activation checkpointing: whether a transformer recomputes most activations in the backward pass, and so stores
    /// only a quarter of them. The result is the same. If unset, the CPU recomputes them for a batch whose activations
    /// would take over 2 GiB, and a GPU never does.
    #[schemars(extend("x-evaluation-only" = true))]
    pub recompute_activations: Option<bool>,
    /// Gradient accumulation: the number of batches whose gradients make one optimizer step.
    #[default(1)]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub accumulate: usize,
    /// The order of the examples in an epoch.
    pub order: BatchOrder,
    /// Gradients are clipped to this global norm. If unset, they are not clipped.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub clip_norm: Option<f64>,
    /// Whether `clip_norm` applies to each weight matrix separately, as in the ClinicalBERT authors' fine-tuning.
    pub clip_separately: bool,
    /// The floating-point type of the matrix multiplications in training. The weights stay in f32.
    pub precision: TrainPrecision,
    /// The validation metric that chooses which epoch to keep. Defaults to `micro_f1` in a multilabel task, `auroc` in
    /// a binary task, `accuracy` in a multiclass task, `span_f1` in a `spans` task, and the loss in generation. In
    /// regression, it defaults to `rmse` with the `mse` loss, and otherwise to `mae`.
    pub select_by: Option<Choice<dyn Metric>>,
    /// The decision threshold used to validate each epoch. It matters if `select_by` depends on a threshold, as
    /// `micro_f1` does. If unset, the threshold is tuned for each epoch.
    pub select_threshold: Option<ThresholdRule>,
    /// Which epoch to keep when several epochs tie for the best value of `select_by`.
    pub tied_epochs: TiedEpochs,
    /// Whether to keep the last epoch instead of the best epoch, as PLM-ICD's and HA-GRU's code do.
    pub keep_last: bool,
    /// Early stopping: training stops after this many epochs without a new best epoch. If unset, every epoch runs.
    #[schemars(range(min = 1))]
    pub patience: Option<usize>,
}

impl From<TrainPrecision> for Precision {
    fn from(precision: TrainPrecision) -> Self {
        match precision {
            TrainPrecision::F32 => Self::F32,
            TrainPrecision::Tf32 => Self::Tf32,
            TrainPrecision::Bf16 => Self::Bf16,
        }
    }
}

impl TrainConfig {
    pub(crate) fn examples_per_step(&self) -> usize {
        self.batch_size * self.accumulate
    }

    /// The length of training on so many `examples`, if nothing stops it early.
    pub(crate) fn length(&self, examples: usize) -> TrainLength {
        let steps_per_epoch = examples.div_ceil(self.examples_per_step());
        let steps = self.steps.unwrap_or(self.epochs * steps_per_epoch);
        TrainLength { examples, steps_per_epoch, steps, epochs: steps.div_ceil(steps_per_epoch.max(1)) }
    }
}

/// How long training lasts, if nothing stops it early.
#[derive(Clone, Copy)]
pub(crate) struct TrainLength {
    /// The number of examples in an epoch.
    pub examples: usize,
    pub steps_per_epoch: usize,
    pub steps: usize,
    pub epochs: usize,
}
