//! What is known of a GPU, and how it can fail.

use std::{fmt, path::PathBuf, time::Duration};

/// Why a device could not be opened, or could not finish its work.
#[derive(Clone, Debug, PartialEq)]
pub enum DeviceError {
    /// The device cannot be trusted with any work.
    Unusable {
        /// What is wrong, as one sentence.
        cause: String,
        /// What to do about the error.
        remedy: String,
    },
    /// This work needs more memory than it has.
    OutOfMemory,
    /// This work has a tensor that 32-bit indices cannot address.
    TooLarge {
        /// The size of that tensor.
        values: usize,
        /// The limit.
        most: usize,
    },
}

impl DeviceError {
    #[cfg(not(feature = "cuda"))]
    pub(crate) fn no_cuda() -> Self {
        let remedy = "rebuild with `--features cuda`, or pass `--device cpu`".into();
        Self::Unusable { cause: "this build has no CUDA support".into(), remedy }
    }
}

impl fmt::Display for DeviceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unusable { cause, .. } => f.write_str(cause),
            Self::OutOfMemory => f.write_str("the GPU ran out of memory"),
            Self::TooLarge { values, most } => {
                write!(
                    f,
                    "a tensor of {values} values is over the limit of {most} that 32-bit indices set on a GPU"
                )
            }
        }
    }
}

impl std::error::Error for DeviceError {}

/// One of NVIDIA's libraries.
#[derive(Clone, Debug)]
pub struct LibraryInfo {
    /// The library's version.
    pub version: String,
    /// The library's file.
    pub path: PathBuf,
}

/// What opening a GPU has found, as far as it got.
#[derive(Clone, Debug, Default)]
pub struct GpuFacts {
    /// The card's model, compute capability and memory.
    pub card: Option<String>,
    /// The driver's versions.
    pub driver: Option<String>,
    /// The compiler.
    pub nvrtc: Option<LibraryInfo>,
    /// The library of matrix products.
    pub cublas: Option<LibraryInfo>,
    /// The folder of compiled kernels, and why it cannot be written, if so.
    pub kernel_cache: Option<(PathBuf, Result<(), String>)>,
    /// Whether `CLINLAB_GPU_KERNELS` asks for burn's own operations.
    pub is_plain: bool,
}

/// One kernel's share of a profile.
pub struct KernelTime {
    /// The kernel's name. All products count as `cuBLAS`.
    pub name: &'static str,
    /// How often the kernel was launched.
    pub launches: usize,
    /// The time that the GPU spent in it.
    pub time: Duration,
}
