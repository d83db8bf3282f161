use clinlab_spec::{Error, ErrorKind, Result};

use super::Callback;
use crate::{RunContext, TrainConfig, state::TrainState};

/// Ends training after `train.patience` epochs without a new best one, and pauses it where a search wants to compare it.
pub struct EarlyStopping<'a>(pub &'a TrainConfig);

impl Callback for EarlyStopping<'_> {
    fn should_stop(&self, state: &TrainState, context: &RunContext) -> Result<bool> {
        let epochs = state.position.epochs.len();
        let since_best = epochs - state.position.best_epoch(self.0.tied_epochs).unwrap_or(0);
        if self.0.patience.is_some_and(|patience| since_best >= patience) {
            return Ok(true);
        }
        if let Some(last) = context.last_epoch.filter(|&last| epochs >= last) {
            return Err(Error::new(
                ErrorKind::Pruned,
                format!(
                    "stopped after epoch {last}, so that the search can decide whether to prune this trial"
                ),
            ));
        }
        Ok(false)
    }
}
