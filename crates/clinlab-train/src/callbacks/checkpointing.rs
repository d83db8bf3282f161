use std::time::Instant;

use clinlab_spec::Result;

use super::{Callback, EpochEnd};
use crate::{RunContext, state::TrainState};

/// Saves a checkpoint after each epoch, on a timer and at an interruption. The run's history follows the checkpoints.
pub struct Checkpointing {
    last_saved: Instant,
}

impl Checkpointing {
    pub fn new() -> Self {
        Self { last_saved: Instant::now() }
    }

    fn save(&mut self, state: &mut TrainState, context: &RunContext) -> Result<()> {
        if context.folder.is_some() {
            state.save_checkpoint(context)?;
        }
        self.last_saved = Instant::now();
        Ok(())
    }
}

impl Callback for Checkpointing {
    fn on_train_begin(&mut self, state: &TrainState, context: &mut RunContext) -> Result<()> {
        context.history.epochs.clone_from(&state.position.epochs);
        Ok(())
    }

    fn on_step_begin(&mut self, state: &mut TrainState, context: &mut RunContext) -> Result<()> {
        if self.last_saved.elapsed() >= context.checkpoint_every {
            self.save(state, context)?;
        }
        Ok(())
    }

    fn on_epoch_end(&mut self, state: &mut TrainState, _: &EpochEnd, context: &mut RunContext) -> Result<()> {
        self.save(state, context)?;
        context.history.epochs.extend(state.position.epochs.last().cloned());
        Ok(())
    }

    fn on_interrupt(&mut self, state: &mut TrainState, context: &mut RunContext) -> Result<()> {
        self.save(state, context)
    }
}
