//! The cross-entropy of a softmax, fused with its gradient.

mod cpu;
#[cfg(feature = "gpu")]
pub(crate) mod gpu;

use burn::tensor::{Int, Tensor, TensorData, activation};

use crate::{Matrix, function::differentiable, path::Path};

/// Minus the log-probability of each row's target column under a softmax, as `[rows, 1]`.
pub fn cross_entropy(logits: Matrix, targets: &[u32]) -> Matrix {
    match Path::of(&logits) {
        Path::Cpu => differentiable([logits], |[logits]| {
            let (losses, slopes) = cpu::cross_entropy(logits, targets);
            (losses, move |gradient| [cpu::scale_rows(slopes, gradient)])
        }),
        #[cfg(feature = "gpu")]
        Path::Gpu => gpu::cross_entropy(logits, targets),
        Path::Plain => cross_entropy_unfused(logits, targets),
    }
}

/// [`cross_entropy`] from burn's own operations.
pub fn cross_entropy_unfused(logits: Matrix, targets: &[u32]) -> Matrix {
    let columns = TensorData::new(targets.iter().map(|&target| target as i32).collect(), [targets.len(), 1]);
    let columns = Tensor::<2, Int>::from_data(columns, &logits.device());
    -activation::log_softmax(logits, 1).gather(1, columns)
}
