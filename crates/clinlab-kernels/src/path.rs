//! Which form of an operation serves for a tensor.

use burn::tensor::{Device, Tensor};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Path {
    /// The CPU's fused operations.
    Cpu,
    /// Their twins on a GPU.
    #[cfg(feature = "gpu")]
    Gpu,
    /// burn's own operations, which serve on a GPU as the twins' oracle and fallback.
    Plain,
}

impl Path {
    pub fn of<const D: usize>(tensor: &Tensor<D>) -> Self {
        if tensor.device().without_autodiff() == Device::flex() {
            return Self::Cpu;
        }
        #[cfg(feature = "gpu")]
        if !crate::gpu::is_plain() {
            return Self::Gpu;
        }
        Self::Plain
    }
}
