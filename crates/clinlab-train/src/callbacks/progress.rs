use clinlab_runs::{Observer, Report};
use clinlab_spec::Result;

use super::{Callback, EpochEnd, StepEnd};
use crate::{
    RunContext,
    config::TrainLength,
    state::{Position, TrainState},
};

/// Shows a progress bar over all epochs, and a line for each.
pub struct ProgressLog {
    pub length: TrainLength,
    pub examples_per_step: usize,
}

impl ProgressLog {
    fn begin_bar(&self, position: &Position, observer: &dyn Observer) {
        let TrainLength { examples, steps_per_epoch, steps, .. } = self.length;

        let total =
            (steps / steps_per_epoch * examples + steps % steps_per_epoch * self.examples_per_step) as u64;
        let done = ((position.epochs.len() * examples + position.examples) as u64).min(total);
        observer.report(Report::Began { work: "training", unit: "examples", done, total });
    }
}

impl Callback for ProgressLog {
    fn on_train_begin(&mut self, state: &TrainState, context: &mut RunContext) -> Result<()> {
        self.begin_bar(&state.position, context.observer);
        Ok(())
    }

    fn on_step_end(&mut self, _: &TrainState, step: &StepEnd, context: &mut RunContext) -> Result<()> {
        context.observer.report(Report::Advanced(step.examples as u64));
        Ok(())
    }

    fn on_epoch_end(
        &mut self,
        state: &mut TrainState,
        epoch: &EpochEnd,
        context: &mut RunContext,
    ) -> Result<()> {
        // Validation has shown its own progress in place of training's.
        self.begin_bar(&state.position, context.observer);
        let mut line = format!("epoch {}  loss {:.5}", state.position.epochs.len(), epoch.loss);
        if let Some((name, value)) =
            epoch.validation.metrics.iter().find_map(|(name, value)| Some((name, value.as_f64()?)))
        {
            line += &format!("  valid {name} {value:.4}");
        }
        if epoch.is_best {
            line += "  (best)";
        }
        context.observer.report(Report::Note(&line));
        Ok(())
    }
}
