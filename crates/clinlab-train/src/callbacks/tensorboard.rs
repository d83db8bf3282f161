use clinlab_kernels::to_values;
use clinlab_spec::Result;

use super::{Callback, EpochEnd, StepEnd};
use crate::{RunContext, state::TrainState};

/// Logs each step's loss, and each epoch's metrics and weights.
pub struct TensorBoardLog;

impl Callback for TensorBoardLog {
    fn on_step_end(&mut self, state: &TrainState, end: &StepEnd, context: &mut RunContext) -> Result<()> {
        let step = state.position.step;
        context.events.scalar("train/loss", step, end.output.loss)?;
        context.events.scalar("train/gradient_norm", step, end.output.gradient_norm)?;
        context.events.scalar("train/lr", step, end.lr)
    }

    fn on_epoch_end(
        &mut self,
        state: &mut TrainState,
        end: &EpochEnd,
        context: &mut RunContext,
    ) -> Result<()> {
        let step = state.position.step;
        context.events.scalar("train/epoch", step, state.position.epochs.len() as f64)?;
        context.events.scalar("train/epoch_loss", step, end.loss)?;
        for (name, value) in &end.validation.metrics {
            if let Some(value) = value.as_f64() {
                context.events.scalar(&format!("valid/{name}"), step, value)?;
            }
        }
        if !end.validation.curve.is_empty() {
            context.events.pr_curve("valid/pr", step, &end.validation.curve)?;
        }
        for weight in state.weights.all().iter().filter(|weight| weight.info.changes_in_training()) {
            context.events.histogram(
                &format!("weights/{}", weight.info.name),
                step,
                &to_values(&weight.value),
            )?;
        }
        Ok(())
    }
}
