//! The components that `[schedule]` can choose.

use clinlab_spec::{Component, Kind, Problem};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

/// How far training has come.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct TrainProgress<'a> {
    /// The number of steps taken.
    pub step: u64,
    /// The number of steps in all epochs.
    pub steps: u64,
    /// The validation result of each finished epoch; higher is better.
    pub selection_scores: &'a [f64],
}

/// The learning rate as a function of progress alone, so that it has no state to save.
pub trait Schedule: Send + Sync {
    /// The rate of the next step, when the optimizer's own is `lr`.
    fn rate(&self, lr: f64, progress: TrainProgress) -> f64;
}

impl Kind for dyn Schedule {
    const NAME: &'static str = "schedule";
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct WarmUp {
    /// The number of warm-up steps, over which the learning rate rises from zero. Set this or `warmup_share`, not both.
    warmup_steps: u64,
    /// The warm-up as a fraction of all steps, over which the learning rate rises from zero. Set this or
    /// `warmup_steps`, not both.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    warmup_share: f64,
}

impl WarmUp {
    fn steps(&self, progress: TrainProgress) -> u64 {
        self.warmup_steps.max((self.warmup_share * progress.steps as f64).ceil() as u64)
    }

    fn factor(&self, progress: TrainProgress) -> f64 {
        let steps = self.steps(progress);
        if progress.step < steps { progress.step as f64 / steps as f64 } else { 1.0 }
    }

    fn problems(&self) -> Vec<Problem> {
        let both = self.warmup_steps > 0 && self.warmup_share > 0.0;
        let message = "`warmup_steps` and `warmup_share` are both set";
        both.then(|| Problem::new("warmup_steps", message, "set one of them to 0")).into_iter().collect()
    }
}

/// Keeps the learning rate constant, after an optional warm-up.
#[derive(Deserialize, JsonSchema)]
pub struct Constant {
    #[serde(flatten)]
    warm_up: WarmUp,
}

impl Component for Constant {
    const NAME: &'static str = "constant";

    fn problems(&self) -> Vec<Problem> {
        self.warm_up.problems()
    }
}

impl Schedule for Constant {
    fn rate(&self, lr: f64, progress: TrainProgress) -> f64 {
        lr * self.warm_up.factor(progress)
    }
}

/// Decays the learning rate linearly to zero by the end of training, after an optional warm-up.
#[derive(Deserialize, JsonSchema)]
pub struct Linear {
    #[serde(flatten)]
    warm_up: WarmUp,
}

impl Component for Linear {
    const NAME: &'static str = "linear";

    fn problems(&self) -> Vec<Problem> {
        self.warm_up.problems()
    }
}

impl Schedule for Linear {
    fn rate(&self, lr: f64, progress: TrainProgress) -> f64 {
        let falling = progress.steps.saturating_sub(self.warm_up.steps(progress)).max(1);
        let left = (progress.steps - progress.step) as f64 / falling as f64;
        lr * self.warm_up.factor(progress) * left.min(1.0)
    }
}

/// Decays the learning rate to zero along half a cosine wave, after an optional warm-up. It reaches zero at the end of
/// training.
#[derive(Deserialize, JsonSchema)]
pub struct Cosine {
    #[serde(flatten)]
    warm_up: WarmUp,
}

impl Component for Cosine {
    const NAME: &'static str = "cosine";
    const SOURCE: &'static str = "Loshchilov and Hutter 2017, arXiv:1608.03983";

    fn problems(&self) -> Vec<Problem> {
        self.warm_up.problems()
    }
}

impl Schedule for Cosine {
    fn rate(&self, lr: f64, progress: TrainProgress) -> f64 {
        let warm_up = self.warm_up.steps(progress);
        let fallen = progress.step.saturating_sub(warm_up) as f64
            / progress.steps.saturating_sub(warm_up).max(1) as f64;
        lr * self.warm_up.factor(progress) * 0.5 * (1.0 + (std::f64::consts::PI * fallen).cos())
    }
}

/// Lowers the learning rate when `train.select_by` stops improving, as PyTorch's ReduceLROnPlateau does.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Plateau {
    /// The factor by which the learning rate is multiplied each time that it is lowered.
    #[default(0.1)]
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    factor: f64,
    /// The number of epochs without improvement to allow before the learning rate is lowered.
    #[default(10)]
    patience: usize,
    /// The learning rate is never lowered below this value.
    #[schemars(range(min = 0))]
    min_lr: f64,
    #[serde(flatten)]
    warm_up: WarmUp,
}

impl Component for Plateau {
    const NAME: &'static str = "plateau";

    fn problems(&self) -> Vec<Problem> {
        self.warm_up.problems()
    }
}

impl Schedule for Plateau {
    fn rate(&self, mut lr: f64, progress: TrainProgress) -> f64 {
        let (mut best, mut waited) = (None, 0);
        for &selection_score in progress.selection_scores {
            if best.is_none_or(|best: f64| selection_score > best + 1e-4 * best.abs()) {
                (best, waited) = (Some(selection_score), 0);
            } else if waited < self.patience {
                waited += 1;
            } else {
                (lr, waited) = ((lr * self.factor).max(self.min_lr).min(lr), 0);
            }
        }
        lr * self.warm_up.factor(progress)
    }
}
