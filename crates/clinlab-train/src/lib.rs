//! The trainer, which sees only batches and parameters.
//!
//! A task gives a [`Trainer`] an [`Objective`] and a [`Validator`]. Each step is backward, reduce, clip and update, and
//! callbacks write the checkpoints and the logs.

mod batches;
mod callbacks;
mod clipping;
mod config;
mod context;
mod objective;
mod optimizers;
mod reduce;
mod schedules;
mod state;
mod step;
mod timing;
mod trainer;

pub use batches::limited_batches;
use clinlab_spec::{Catalog, register};
pub use config::TrainConfig;
pub use context::{RunContext, TrainOutput, has_sound_checkpoint};
pub use objective::{Objective, StepExamples, Validation, Validator};
pub use optimizers::{Optimizer, OptimizerStep};
pub use schedules::Schedule;
pub use timing::{Measurement, Timing};
pub use trainer::Trainer;

/// Registers the built-in optimizers and schedules.
pub fn register(catalog: &mut Catalog) {
    register!(catalog, dyn Optimizer: optimizers::AdamW, optimizers::Adam, optimizers::Sgd);
    register!(catalog, dyn Schedule: schedules::Constant, schedules::Linear, schedules::Cosine, schedules::Plateau);
}
