//! What happens around the trainer's steps: checkpoints, logs and early stopping.

mod checkpointing;
mod early_stopping;
mod progress;
mod tensorboard;

pub use checkpointing::Checkpointing;
use clinlab_spec::Result;
pub use early_stopping::EarlyStopping;
pub use progress::ProgressLog;
pub use tensorboard::TensorBoardLog;

use crate::{RunContext, Validation, state::TrainState, step::StepOutput};

/// A step that has been taken.
pub struct StepEnd {
    pub output: StepOutput,
    pub examples: usize,
    /// The learning rate of the parameters whose group has none of its own.
    pub lr: f64,
}

/// An epoch that has been validated, and is the last in the state's position.
pub struct EpochEnd {
    pub validation: Validation,
    pub loss: f64,
    pub is_best: bool,
}

/// Is told of each event of training. An error from any method ends training.
pub trait Callback {
    /// Comes after any checkpoint has been restored.
    fn on_train_begin(&mut self, _: &TrainState, _: &mut RunContext) -> Result<()> {
        Ok(())
    }

    /// Whether training is over, though epochs are left. Comes before each epoch.
    fn should_stop(&self, _: &TrainState, _: &RunContext) -> Result<bool> {
        Ok(false)
    }

    fn on_step_begin(&mut self, _: &mut TrainState, _: &mut RunContext) -> Result<()> {
        Ok(())
    }

    fn on_step_end(&mut self, _: &TrainState, _: &StepEnd, _: &mut RunContext) -> Result<()> {
        Ok(())
    }

    fn on_epoch_end(&mut self, _: &mut TrainState, _: &EpochEnd, _: &mut RunContext) -> Result<()> {
        Ok(())
    }

    /// Comes when a step or a validation was stopped, and left the state as it was.
    fn on_interrupt(&mut self, _: &mut TrainState, _: &mut RunContext) -> Result<()> {
        Ok(())
    }
}
