//! The arithmetic of an optimizer step, and the gradient norm that clipping needs before it.

mod cpu;
#[cfg(feature = "gpu")]
mod gpu;

use crate::{Gradient, Matrix, path::Path};

/// The coefficients of one Adam step.
#[derive(Clone, Copy, Debug)]
pub struct AdamStep {
    /// The learning rate divided by the first moment's bias correction.
    pub step_size: f32,
    /// The decay rates of the two moments.
    pub betas: [f32; 2],
    /// One over the square root of the second moment's bias correction.
    pub correction: f32,
    /// Added to the denominator.
    pub epsilon: f32,
    /// The multiple of the weight that is added to its gradient.
    pub l2: f32,
    /// The factor that the weight is multiplied by first.
    pub shrink: f32,
}

impl AdamStep {
    /// Returns the new weight and the new first and second moments.
    fn apply(self, weight: Matrix, gradient: Gradient, moments: [Matrix; 2]) -> (Matrix, [Matrix; 2]) {
        if Path::of(&weight) == Path::Cpu {
            return cpu::adam(self, weight, gradient, moments);
        }
        let ([beta1, beta2], [mean, square]) = (self.betas, moments);
        let gradient = gradient.dense() + weight.clone() * self.l2;
        let mean = mean * beta1 + gradient.clone() * (1.0 - beta1);
        let square = square * beta2 + gradient.square() * (1.0 - beta2);
        let change = mean.clone() * self.step_size / (square.clone().sqrt() * self.correction + self.epsilon);
        (weight * self.shrink - change, [mean, square])
    }
}

/// The coefficients of one step of stochastic gradient descent.
#[derive(Clone, Copy, Debug)]
pub struct SgdStep {
    /// The learning rate.
    pub lr: f32,
    /// The share of the velocity that carries over.
    pub momentum: f32,
    /// The multiple of the weight that is added to its gradient.
    pub l2: f32,
}

impl SgdStep {
    /// Returns the new weight, and the new velocity if there was one.
    fn apply(self, weight: Matrix, gradient: Gradient, velocity: Option<Matrix>) -> (Matrix, Option<Matrix>) {
        if Path::of(&weight) == Path::Cpu {
            return cpu::sgd(self, weight, gradient, velocity);
        }
        let gradient = gradient.dense() + weight.clone() * self.l2;
        let velocity = velocity.map(|velocity| velocity * self.momentum + gradient.clone());
        (weight - velocity.clone().unwrap_or(gradient) * self.lr, velocity)
    }
}

/// How one weight changes by its gradient.
#[derive(Clone, Copy, Debug)]
pub enum UpdateRule {
    /// The optimizer's state is the two moments.
    Adam(AdamStep),
    /// The optimizer's state is the velocity, or nothing.
    Sgd(SgdStep),
}

/// One weight, with all that its step needs. The matrices are handed over, so that they can be changed in place.
pub struct WeightUpdate {
    /// The optimizer's coefficients for the weight.
    pub rule: UpdateRule,
    /// The weight's value.
    pub weight: Matrix,
    /// The weight's gradient.
    pub gradient: Gradient,
    /// The optimizer's state for the weight.
    pub state: Vec<Matrix>,
}

impl WeightUpdate {
    /// Each new weight, with its new state. All must be of one optimizer, so that a GPU can change many in a launch.
    pub fn apply_all(updates: Vec<Self>) -> Vec<(Matrix, Vec<Matrix>)> {
        #[cfg(feature = "gpu")]
        if updates.first().is_some_and(|first| Path::of(&first.weight) == Path::Gpu) {
            return gpu::update(updates);
        }
        updates.into_iter().map(Self::apply).collect()
    }

    fn apply(self) -> (Matrix, Vec<Matrix>) {
        let Self { rule, weight, gradient, mut state } = self;
        match rule {
            UpdateRule::Adam(step) => {
                let (weight, moments) = step.apply(weight, gradient, [state.remove(0), state.remove(0)]);
                (weight, moments.into())
            }
            UpdateRule::Sgd(step) => {
                let (weight, velocity) = step.apply(weight, gradient, state.pop());
                (weight, velocity.into_iter().collect())
            }
        }
    }
}

impl Gradient {
    /// The root of the sum of the squares of all `gradients`, as `[1, 1]` on their device, if there are any.
    #[doc(hidden)]
    pub fn norm<'a>(gradients: impl IntoIterator<Item = &'a Self>) -> Option<Matrix> {
        let matrices: Vec<_> = gradients.into_iter().map(|gradient| gradient.clone().settled().0).collect();
        let sum_of_squares: fn(Matrix) -> Matrix = match Path::of(matrices.first()?) {
            Path::Cpu => cpu::squared_norm,
            #[cfg(feature = "gpu")]
            Path::Gpu => return Some(gpu::norm(matrices)),
            Path::Plain => |values| values.square().sum_dim(1).sum_dim(0),
        };
        Some(Matrix::cat(matrices.into_iter().map(sum_of_squares).collect(), 0).sum_dim(0).sqrt())
    }
}
