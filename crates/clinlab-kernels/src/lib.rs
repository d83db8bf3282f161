//! Fused tensor operations with their own backward passes, for the CPU and for GPUs.
//!
//! A batch of sequences is *packed*: one matrix with a row for each token and no padding, cut into
//! documents by [`Spans`]. Every CPU reduction runs in a fixed order, so results do not depend on
//! the number of threads.

mod attention;
mod compute;
mod cpu;
mod decoder;
mod elementwise;
mod function;
mod gather;
#[cfg(feature = "gpu")]
mod gpu;
mod gradient;
mod label_attention;
mod linear;
mod product;
mod recurrence;
mod spans;
mod transformer;
mod update;

pub use attention::{attend, attend_padded};
pub use compute::{Compute, DeviceChoice, reserved_mib};
pub use cpu::dispatch;
pub use decoder::{AttentiveGru, DecoderOperands};
pub use elementwise::{dropout, tanh};
pub use gather::{RowMap, convolve, gather};
pub use gradient::Gradient;
pub use label_attention::{LabelAttention, score_each};
pub use linear::linear;
pub use product::Precision;
pub use recurrence::{Cell, recur};
pub use spans::Spans;
pub use transformer::{SelfAttention, gelu, layer_norm, layer_norm_unfused, surprisal, surprisal_unfused};
pub use update::{AdamStep, SgdStep};

use burn::tensor::{Device, TensorData};

/// A matrix of `f32`, which is what every operation here takes and gives.
pub type Matrix = burn::tensor::Tensor<2>;

/// Places row-major `values` on `device`.
pub fn matrix(values: Vec<f32>, shape: [usize; 2], device: &Device) -> Matrix {
    Matrix::from_data(TensorData::new(values, shape), device)
}

/// Reads a matrix back in row-major order, waiting for its device.
pub fn to_values(matrix: &Matrix) -> Vec<f32> {
    matrix.to_data().try_into_vec().expect("matrices hold f32")
}
