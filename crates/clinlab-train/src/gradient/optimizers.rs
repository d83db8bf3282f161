//! The components that `[optimizer]` can choose, with PyTorch's arithmetic.

use clinlab_kernels::{AdamStep, SgdStep, UpdateRule};
use clinlab_spec::{Component, Kind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

/// The circumstances of one matrix's change.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Update {
    /// Counted from 1.
    pub step: u64,
    /// The schedule's rate.
    pub lr: f64,
    /// Whether the matrix is a bias, or the gain of a layer norm.
    pub is_bias_or_gain: bool,
}

/// A rule for changing one matrix by its gradient.
pub trait Optimizer: Send + Sync {
    /// The learning rate that the schedule starts from.
    fn lr(&self) -> f64;

    /// How many matrices it remembers for each weight. They start at zero.
    fn slots(&self) -> usize;

    /// The coefficients of one matrix's step.
    fn rule(&self, update: Update) -> UpdateRule;
}

impl Kind for dyn Optimizer {
    const NAME: &'static str = "optimizer";
}

#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Moments {
    /// The learning rate.
    #[default(1e-3)]
    #[schemars(extend("exclusiveMinimum" = 0))]
    lr: f64,
    /// The decay of the gradient's running mean.
    #[default(0.9)]
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    beta1: f64,
    /// The decay of the running mean of its square.
    #[default(0.999)]
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    beta2: f64,
    /// Added to the denominator.
    #[default(1e-8)]
    #[schemars(range(min = 1e-30))]
    epsilon: f64,
    /// How strongly the weights are drawn towards zero.
    #[schemars(range(min = 0))]
    weight_decay: f64,
    /// Whether that holds for biases and the gains of layer norms too.
    #[default(true)]
    decay_biases: bool,
    /// Whether the running means are corrected for their start at zero. BERT's own optimizer does not.
    #[default(true)]
    bias_correction: bool,
}

impl Moments {
    fn decay(&self, update: Update) -> f64 {
        if self.decay_biases || !update.is_bias_or_gain { self.weight_decay } else { 0.0 }
    }

    fn step(&self, Update { step, lr, .. }: Update) -> AdamStep {
        let unbiased = |beta: f64| if self.bias_correction { 1.0 - beta.powf(step as f64) } else { 1.0 };
        AdamStep {
            step_size: (lr / unbiased(self.beta1)) as f32,
            betas: [self.beta1 as f32, self.beta2 as f32],
            correction: unbiased(self.beta2).sqrt().recip() as f32,
            epsilon: self.epsilon as f32,
            l2: 0.0,
            shrink: 1.0,
        }
    }
}

/// Adam, with weight decay applied to the weights directly.
#[derive(Deserialize, JsonSchema)]
pub struct AdamW {
    #[serde(flatten)]
    moments: Moments,
}

impl Component for AdamW {
    const NAME: &'static str = "adamw";
    const SOURCE: &'static str = "Loshchilov and Hutter 2019, arXiv:1711.05101";
}

impl Optimizer for AdamW {
    fn lr(&self) -> f64 {
        self.moments.lr
    }

    fn slots(&self) -> usize {
        2
    }

    fn rule(&self, update: Update) -> UpdateRule {
        let shrink = (1.0 - update.lr * self.moments.decay(update)) as f32;
        UpdateRule::Adam(AdamStep { shrink, ..self.moments.step(update) })
    }
}

/// Adam, with weight decay added to the gradient.
#[derive(Deserialize, JsonSchema)]
pub struct Adam {
    #[serde(flatten)]
    moments: Moments,
}

impl Component for Adam {
    const NAME: &'static str = "adam";
    const SOURCE: &'static str = "Kingma and Ba 2015, arXiv:1412.6980";
}

impl Optimizer for Adam {
    fn lr(&self) -> f64 {
        self.moments.lr
    }

    fn slots(&self) -> usize {
        2
    }

    fn rule(&self, update: Update) -> UpdateRule {
        let l2 = self.moments.decay(update) as f32;
        UpdateRule::Adam(AdamStep { l2, ..self.moments.step(update) })
    }
}

/// Stochastic gradient descent.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sgd {
    /// The learning rate.
    #[default(0.1)]
    #[schemars(extend("exclusiveMinimum" = 0))]
    lr: f64,
    /// The share of the last step's direction that carries over.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    momentum: f64,
    /// The multiple of each weight that is added to its gradient.
    #[schemars(range(min = 0))]
    weight_decay: f64,
}

impl Component for Sgd {
    const NAME: &'static str = "sgd";
}

impl Optimizer for Sgd {
    fn lr(&self) -> f64 {
        self.lr
    }

    fn slots(&self) -> usize {
        usize::from(self.momentum > 0.0)
    }

    fn rule(&self, Update { lr, .. }: Update) -> UpdateRule {
        UpdateRule::Sgd(SgdStep {
            lr: lr as f32,
            momentum: self.momentum as f32,
            l2: self.weight_decay as f32,
        })
    }
}
