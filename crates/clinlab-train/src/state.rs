//! All that changes during training, which is what a checkpoint holds.

use clinlab_kernels::{Matrix, matrix, to_values};
use clinlab_nn::{ParameterInfo, Weights};
use clinlab_runs::{Array, Epoch, Tensors};
use clinlab_spec::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::{RunContext, config::TiedEpochs};

/// Validation scores that differ by no more than this differ only by rounding.
const TIE_TOLERANCE: f64 = 1e-12;

/// All that a checkpoint holds beside its tensors.
#[derive(Default, Serialize, Deserialize)]
pub struct Position {
    /// The number of steps taken.
    pub step: u64,
    /// The finished epochs.
    pub epochs: Vec<Epoch>,
    /// The examples of the present epoch that are done, and the sum of their losses.
    pub examples: usize,
    pub loss: f64,
}

fn is_better(epoch: &Epoch, best: &Epoch, ties: TiedEpochs) -> bool {
    let is_tied = (epoch.selection_score - best.selection_score).abs() <= TIE_TOLERANCE;
    match (epoch.valid_loss, best.valid_loss) {
        (Some(loss), Some(best_loss)) if is_tied && ties == TiedEpochs::LowerLoss => loss < best_loss,
        _ => epoch.selection_score > best.selection_score,
    }
}

impl Position {
    /// The best epoch, counted from 1.
    pub fn best_epoch(&self, ties: TiedEpochs) -> Option<usize> {
        let better = |best: usize, epoch: usize| {
            if is_better(&self.epochs[epoch], &self.epochs[best], ties) { epoch } else { best }
        };
        (0..self.epochs.len()).reduce(better).map(|epoch| epoch + 1)
    }
}

/// The weights, the optimizer state and the position in the data.
pub struct TrainState {
    pub weights: Weights,
    /// The optimizer's matrices for each parameter, such as Adam's two moments.
    pub optimizer_state: Vec<Vec<Matrix>>,
    pub position: Position,
    /// The changing weights of the epoch that training will keep.
    pub best_weights: Tensors,
    /// The most memory that a GPU has held after a backward pass.
    pub peak_device_mib: Option<u64>,
}

impl TrainState {
    /// The state before the first step, with `state_size` matrices of zeros for each trainable parameter.
    pub fn new(weights: Weights, state_size: usize) -> Self {
        let mut optimizer_state = Vec::new();
        for weight in weights.all() {
            let matrices = if weight.info.trainable { state_size } else { 0 };
            optimizer_state.push((0..matrices).map(|_| weight.value.zeros_like()).collect());
        }
        Self {
            weights,
            optimizer_state,
            position: Position::default(),
            best_weights: Tensors::default(),
            peak_device_mib: None,
        }
    }

    /// Copies the weights that training changes. The others come out the same whenever the model is built.
    pub fn changing_weights(&self) -> Tensors {
        self.weights.store(ParameterInfo::changes_in_training)
    }

    pub fn save_checkpoint(&mut self, context: &RunContext) -> Result<()> {
        let mut stored = Tensors::default();
        stored.nest("weights/", self.changing_weights());
        for (weight, matrices) in self.weights.all().iter().zip(&self.optimizer_state) {
            for (slot, value) in matrices.iter().enumerate() {
                stored.0.insert(
                    state_name(&weight.info, slot),
                    Array { shape: value.dims(), values: to_values(value) },
                );
            }
        }
        // Lent to the checkpoint, since a copy would be as large as the model.
        stored.nest("best/", std::mem::take(&mut self.best_weights));
        let saved = context.save_checkpoint(&stored, &self.position);
        self.best_weights = stored.unnest("best/");
        saved
    }

    /// Goes back to the run's checkpoint, and says whether there was one.
    pub fn restore_checkpoint(&mut self, context: &RunContext) -> Result<bool> {
        let Some((mut stored, position)) = context.checkpoint()? else { return Ok(false) };
        self.position = position;
        self.best_weights = stored.unnest("best/");
        self.weights.restore(stored.unnest("weights/"), ParameterInfo::changes_in_training)?;
        for (weight, matrices) in self.weights.all().iter().zip(&mut self.optimizer_state) {
            for (slot, value) in matrices.iter_mut().enumerate() {
                let name = state_name(&weight.info, slot);
                let Some(array) = stored.0.remove(&name).filter(|array| array.shape == value.dims()) else {
                    return Err(Error::input(format!("the checkpoint lacks `{name}`"))
                        .help("train again with `--force`"));
                };
                *value = matrix(array.values, array.shape, self.weights.device());
            }
        }
        Ok(true)
    }
}

fn state_name(parameter: &ParameterInfo, slot: usize) -> String {
    format!("optimizer/{slot}/{}", parameter.name)
}
