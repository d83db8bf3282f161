//! Which form of an operation serves for a tensor.

use burn::tensor::{Device, Tensor};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Path {
    /// The CPU's fused operations.
    Cpu,
    /// The fused operations on a GPU.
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
        if !is_plain() {
            return Self::Gpu;
        }
        Self::Plain
    }
}

/// Whether `matrix` is in main memory.
pub(crate) fn is_on_cpu<const D: usize>(matrix: &Tensor<D>) -> bool {
    Path::of(matrix) == Path::Cpu
}

/// The environment variable that chooses between the fused and the plain path on a GPU.
#[cfg(feature = "gpu")]
pub(crate) const SWITCH: &str = "CLINLAB_GPU_KERNELS";

/// Whether burn's own operations take the place of the fused kernels and of cuBLAS.
#[cfg(feature = "gpu")]
pub(crate) fn is_plain() -> bool {
    static IS_PLAIN: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| std::env::var_os(SWITCH).is_some_and(|it| it == "plain"));
    *IS_PLAIN
}
