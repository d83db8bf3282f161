//! The GPU side of each operation: CubeCL kernels over contiguous buffers, and products by cuBLAS.
//!
//! None of them uses atomics, and every sum has a fixed order, so results repeat to the bit.

mod attention;
mod buffer;
mod cells;
#[cfg(feature = "cuda")]
mod cuda;
mod decoder;
#[cfg(feature = "wgpu")]
mod emulated;
pub(crate) mod failure;
mod gather;
mod grid;
mod known_answer;
mod layer_norm;
mod linear;
mod pointwise;
mod product;
mod profile;
mod recurrence;
mod self_attention;
mod session;
mod softmax;
mod sums;
mod token_logits;
mod top_k;
mod update;
mod windows;

pub(crate) use attention::attend;
pub(crate) use buffer::{read, upload};
pub(crate) use decoder::attentive_gru;
pub(crate) use gather::gather;
pub(crate) use layer_norm::layer_norm;
pub(crate) use linear::{add_bias, linear};
pub(crate) use pointwise::{dropout, gelu, tanh};
pub(crate) use product::{add_product, product};
pub(crate) use profile::profile;
pub(crate) use recurrence::{recur_backward, recur_forward};
pub(crate) use self_attention::self_attention;
pub(crate) use session::is_plain;
#[cfg(feature = "cuda")]
pub(crate) use session::open_cuda;
#[cfg(feature = "wgpu")]
pub(crate) use session::open_emulated;
pub(crate) use softmax::cross_entropy;
pub(crate) use sums::{column_sums, row_sums};
pub(crate) use token_logits::{weigh, weigh_backward};
pub(crate) use top_k::top_k;
pub(crate) use update::{norm, update};
pub(crate) use windows::{fold, unfold};
