//! What the GPU forms of the operations share: buffers, grids, sums, products by cuBLAS, and the device's failures.
//!
//! No kernel uses atomics, and every sum has a fixed order, so results repeat to the bit.

pub(crate) mod buffer;
pub(crate) mod cells;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
#[cfg(feature = "wgpu")]
mod emulated;
pub(crate) mod failure;
pub(crate) mod grid;
mod known_answer;
pub(crate) mod pointwise;
pub(crate) mod product;
mod profile;
mod session;
pub(crate) mod sums;

pub(crate) use buffer::{read, upload};
pub(crate) use profile::profile;
#[cfg(feature = "cuda")]
pub(crate) use session::open_cuda;
#[cfg(feature = "wgpu")]
pub(crate) use session::open_emulated;
