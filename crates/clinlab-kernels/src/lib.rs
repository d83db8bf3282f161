//! Fused tensor operations with their own backward passes, for the CPU and for GPUs.
//!
//! A batch of sequences is *packed*: one matrix with a row for each token and no padding, cut into
//! documents by [`Spans`]. Every reduction runs in a fixed order, so results do not depend on
//! the number of threads, or on how a GPU schedules them.

mod attention;
mod compute;
mod cpu;
mod decoder;
mod device;
mod elementwise;
mod function;
mod gather;
#[cfg(feature = "gpu")]
mod gpu;
mod gradient;
mod label_attention;
mod linear;
mod path;
mod product;
mod recurrence;
mod spans;
mod sums;
mod top_k;
mod transformer;
mod update;
mod windows;

pub use attention::{attend, attend_padded};
pub use compute::{Compute, DeviceChoice, reserved_mib};
pub use cpu::dispatch;
pub use decoder::{AttentiveGru, DecoderOperands};
pub use device::{DeviceError, GpuFacts, KernelTime, Library, profile};
pub use elementwise::{dropout, tanh};
pub use gather::{RowMap, gather};
pub use gradient::Gradient;
pub use label_attention::{LabelAttention, score_each};
pub use linear::linear;
pub use product::Precision;
pub use recurrence::{Cell, recur};
pub use spans::Spans;
pub use sums::{add_bias, column_sums, row_sums};
pub use top_k::{TopK, top_k};
pub use transformer::{
    SelfAttention, cross_entropy, gelu, layer_norm, layer_norm_unfused, surprisal_unfused,
};
pub use update::{AdamStep, SgdStep, UpdateRule, WeightUpdate};
pub use windows::Windows;

use burn::tensor::{Device, TensorData};

/// A matrix of `f32`, which is what every operation here takes and gives.
pub type Matrix = burn::tensor::Tensor<2>;

/// Places row-major `values` on `device`.
pub fn matrix(values: Vec<f32>, shape: [usize; 2], device: &Device) -> Matrix {
    #[cfg(feature = "gpu")]
    if device.clone().without_autodiff() != Device::flex() && !values.is_empty() {
        return gpu::upload(values, shape, device);
    }
    Matrix::from_data(TensorData::new(values, shape), device)
}

/// Reads a matrix back in row-major order, waiting for its device.
pub fn to_values(matrix: &Matrix) -> Vec<f32> {
    #[cfg(feature = "gpu")]
    if !cpu::holds(matrix) {
        return gpu::read(matrix);
    }
    matrix.to_data().try_into_vec().expect("matrices hold f32")
}
