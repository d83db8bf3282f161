use clinlab::{
    Component, Matrix, Optimizer, OptimizerStep, ParameterUpdate,
    schemars::{self, JsonSchema},
    serde::{Deserialize, Serialize},
};

/// Moves each weight by the learning rate, against the sign of a running mean of its gradient.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(crate = "clinlab::serde", default)]
pub struct Lion {
    /// The learning rate.
    #[schemars(extend("exclusiveMinimum" = 0))]
    lr: f64,
    /// The share of the running mean in the direction of a step.
    #[schemars(range(min = 0, max = 1))]
    beta1: f64,
    /// The decay of the running mean.
    #[schemars(range(min = 0, max = 1))]
    beta2: f64,
}

impl Default for Lion {
    fn default() -> Self {
        Self { lr: 1e-4, beta1: 0.9, beta2: 0.99 }
    }
}

impl Component for Lion {
    const NAME: &'static str = "lion";
    const SOURCE: &'static str = "Chen et al. 2023, arXiv:2302.06675";
}

impl Optimizer for Lion {
    fn lr(&self) -> f64 {
        self.lr
    }

    fn state_size(&self) -> usize {
        1
    }

    fn step(&self, parameters: Vec<ParameterUpdate>, step: &OptimizerStep) -> Vec<(Matrix, Vec<Matrix>)> {
        let mut updated = Vec::new();
        for ParameterUpdate { value, gradient, state, group, .. } in parameters {
            let gradient = gradient.dense();
            let mix = |beta: f64| state[0].clone() * beta + gradient.clone() * (1.0 - beta);
            updated.push((value - mix(self.beta1).sign() * step.lr(group), vec![mix(self.beta2)]));
        }
        updated
    }
}
