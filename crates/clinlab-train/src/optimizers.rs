//! The components that `[optimizer]` can choose, with PyTorch's arithmetic.

use clinlab_kernels::{AdamStep, Matrix, SgdStep, UpdateRule, WeightUpdate};
use clinlab_nn::{ParameterGroup, ParameterUpdate};
use clinlab_spec::{Component, Kind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

/// The number and the learning rates of one optimizer step.
pub struct OptimizerStep {
    /// The step's number, counted from 1.
    pub number: u64,
    pub(crate) default_lr: f64,
    group_lrs: Vec<(ParameterGroup, f64)>,
}

impl OptimizerStep {
    /// `schedule` turns each of the optimizer's learning rates into this step's.
    pub(crate) fn new(number: u64, optimizer: &dyn Optimizer, schedule: impl Fn(f64) -> f64) -> Self {
        let scheduled = |&group| Some((group, schedule(optimizer.group_lr(group)?)));
        Self {
            number,
            default_lr: schedule(optimizer.lr()),
            group_lrs: ParameterGroup::ALL.iter().filter_map(scheduled).collect(),
        }
    }

    /// The schedule's learning rate for the parameters of `group`.
    pub fn lr(&self, group: ParameterGroup) -> f64 {
        self.group_lrs.iter().find(|(own, _)| *own == group).map_or(self.default_lr, |&(_, lr)| lr)
    }
}

/// The components that `[optimizer]` can choose.
pub trait Optimizer: Send + Sync {
    /// The learning rate that the schedule starts from.
    fn lr(&self) -> f64;

    /// The learning rate that replaces [`Optimizer::lr`] for one group of parameters, if any does.
    fn group_lr(&self, _: ParameterGroup) -> Option<f64> {
        None
    }

    /// The number of matrices of optimizer state for each parameter. Each has the parameter's shape, and starts at zero.
    fn state_size(&self) -> usize;

    /// The new value and the new state of each of `parameters`, in the same order.
    fn step(&self, parameters: Vec<ParameterUpdate>, step: &OptimizerStep) -> Vec<(Matrix, Vec<Matrix>)>;
}

/// Updates all `parameters` by the fused kernels, each with its own coefficients.
fn fused_step(
    parameters: Vec<ParameterUpdate>,
    rule: impl Fn(&ParameterUpdate) -> UpdateRule,
) -> Vec<(Matrix, Vec<Matrix>)> {
    let update = |parameter: ParameterUpdate| WeightUpdate {
        rule: rule(&parameter),
        weight: parameter.value,
        gradient: parameter.gradient,
        state: parameter.state,
    };
    WeightUpdate::apply_all(parameters.into_iter().map(update).collect())
}

/// Learning rates for parts of the model.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct GroupRates {
    /// The learning rate of the token embeddings of [embedding].
    #[schemars(extend("exclusiveMinimum" = 0))]
    embedding: Option<f64>,
    /// The learning rate of [encoder], including a pretrained model's own token embeddings.
    #[schemars(extend("exclusiveMinimum" = 0))]
    encoder: Option<f64>,
    /// The learning rate of [head].
    #[schemars(extend("exclusiveMinimum" = 0))]
    head: Option<f64>,
    /// The learning rate of [decoder].
    #[schemars(extend("exclusiveMinimum" = 0))]
    decoder: Option<f64>,
    /// The learning rate of the adapters of [lora].
    #[schemars(extend("exclusiveMinimum" = 0))]
    lora: Option<f64>,
}

impl GroupRates {
    fn of(&self, group: ParameterGroup) -> Option<f64> {
        match group {
            ParameterGroup::Embedding => self.embedding,
            ParameterGroup::Encoder => self.encoder,
            ParameterGroup::Head => self.head,
            ParameterGroup::Decoder => self.decoder,
            ParameterGroup::Lora => self.lora,
            _ => None,
        }
    }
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
    /// Learning rates for parts of the model, which replace `lr` for those parts. The schedule scales each of them as
    /// it scales `lr`.
    group_lr: Option<GroupRates>,
    /// The decay rate of the running mean of the gradient.
    #[default(0.9)]
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    beta1: f64,
    /// The decay rate of the running mean of the squared gradient.
    #[default(0.999)]
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    beta2: f64,
    /// A small constant that is added to the denominator of Adam's update, for numerical stability.
    #[default(1e-8)]
    #[schemars(range(min = 1e-30))]
    epsilon: f64,
    /// The weight decay coefficient: how strongly the weights are pulled towards zero.
    #[schemars(range(min = 0))]
    weight_decay: f64,
    /// Whether weight decay also applies to biases and to the scales of normalisation layers.
    #[default(true)]
    decay_biases: bool,
    /// Whether to apply Adam's bias correction to the running means. BERT's own optimizer does not apply it.
    #[default(true)]
    bias_correction: bool,
}

impl Moments {
    fn decay(&self, parameter: &ParameterUpdate) -> f64 {
        if self.decay_biases || !parameter.kind.is_bias_or_norm_scale() { self.weight_decay } else { 0.0 }
    }

    fn coefficients(&self, parameter: &ParameterUpdate, step: &OptimizerStep) -> AdamStep {
        let unbiased =
            |beta: f64| if self.bias_correction { 1.0 - beta.powf(step.number as f64) } else { 1.0 };
        AdamStep {
            step_size: (step.lr(parameter.group) / unbiased(self.beta1)) as f32,
            betas: [self.beta1 as f32, self.beta2 as f32],
            correction: unbiased(self.beta2).sqrt().recip() as f32,
            epsilon: self.epsilon as f32,
            l2: 0.0,
            shrink: 1.0,
        }
    }
}

/// Adam with decoupled weight decay, which is applied directly to the weights.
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

    fn group_lr(&self, group: ParameterGroup) -> Option<f64> {
        self.moments.group_lr.as_ref()?.of(group)
    }

    fn state_size(&self) -> usize {
        2
    }

    fn step(&self, parameters: Vec<ParameterUpdate>, step: &OptimizerStep) -> Vec<(Matrix, Vec<Matrix>)> {
        fused_step(parameters, |parameter| {
            let shrink = (1.0 - step.lr(parameter.group) * self.moments.decay(parameter)) as f32;
            UpdateRule::Adam(AdamStep { shrink, ..self.moments.coefficients(parameter, step) })
        })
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

    fn group_lr(&self, group: ParameterGroup) -> Option<f64> {
        self.moments.group_lr.as_ref()?.of(group)
    }

    fn state_size(&self) -> usize {
        2
    }

    fn step(&self, parameters: Vec<ParameterUpdate>, step: &OptimizerStep) -> Vec<(Matrix, Vec<Matrix>)> {
        fused_step(parameters, |parameter| {
            let l2 = self.moments.decay(parameter) as f32;
            UpdateRule::Adam(AdamStep { l2, ..self.moments.coefficients(parameter, step) })
        })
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
    /// Learning rates for parts of the model, which replace `lr` for those parts. The schedule scales each of them as
    /// it scales `lr`.
    group_lr: Option<GroupRates>,
    /// The momentum factor: the fraction of the previous step's direction that carries over.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    momentum: f64,
    /// The weight decay coefficient: the multiple of each weight that is added to its gradient.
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

    fn group_lr(&self, group: ParameterGroup) -> Option<f64> {
        self.group_lr.as_ref()?.of(group)
    }

    fn state_size(&self) -> usize {
        usize::from(self.momentum > 0.0)
    }

    fn step(&self, parameters: Vec<ParameterUpdate>, step: &OptimizerStep) -> Vec<(Matrix, Vec<Matrix>)> {
        fused_step(parameters, |parameter| {
            UpdateRule::Sgd(SgdStep {
                lr: step.lr(parameter.group) as f32,
                momentum: self.momentum as f32,
                l2: self.weight_decay as f32,
            })
        })
    }
}
