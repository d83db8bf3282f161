//! Fused tensor operations with their own backward passes, for the CPU and for GPUs.
//!
//! A batch of sequences is *packed*: one matrix with a row for each token and no padding, cut into
//! documents by [`Spans`]. Every reduction runs in a fixed order, so results do not depend on
//! the number of threads, or on how a GPU schedules them.

mod compute;
mod cpu;
mod device;
mod function;
#[cfg(feature = "gpu")]
mod gpu;
pub mod nccl;
mod ops;
mod path;
mod precision;
mod row_map;
mod saved;
mod spans;

use burn::tensor::{Device, TensorData};
pub use compute::{Compute, DeviceChoice, profile, reserved_mib};
pub use cpu::dispatch;
pub use device::{DeviceError, GpuFacts, KernelTime, LibraryInfo};
pub use ops::{
    activation::{geglu, gelu, gelu_tanh, relu, tanh},
    attention::{attend, attend_padded},
    cross_entropy::{cross_entropy, cross_entropy_unfused},
    decoder::{AttentiveGru, DecoderOperands},
    dropout::dropout,
    gather::gather,
    gradient::Gradient,
    label_attention::{LabelAttention, score_each},
    layer_norm::{layer_norm, layer_norm_unfused, rms_norm, rms_norm_unfused},
    linear::{add_bias, linear},
    multi_head_attention::MultiHeadAttention,
    recurrence::{RecurrentCell, recur},
    rotary::Rotary,
    self_attention::{AttentionPattern, SelfAttention},
    sums::{column_sums, row_sums},
    top_k::{TopK, top_k},
    update::{AdamStep, SgdStep, UpdateRule, WeightUpdate},
    windows::Windows,
};
pub use precision::Precision;
pub use row_map::RowMap;
pub use saved::{Activation, SavedActivation};
pub use spans::Spans;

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
    if !path::is_on_cpu(matrix) {
        return gpu::read(matrix);
    }
    matrix.to_data().try_into_vec().expect("matrices hold f32")
}
