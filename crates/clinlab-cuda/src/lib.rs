//! NVIDIA's driver, NVRTC, cuBLAS and NCCL, found and loaded at run time.
//!
//! The libraries are opened by path, and not through cudarc, which takes whichever the system's loader finds first
//! and panics if there is none.

mod cache;
mod cublas;
mod driver;
mod library;
mod nccl;
mod nvrtc;
mod search;
mod toolkit;

use std::fmt;

pub use cache::KernelCache;
pub use cublas::{Cublas, CublasHandle, DeviceMatrix, Gemm, GemmType};
pub use driver::{Card, driver_error_name};
pub use nccl::{Communicator, Nccl, NcclId, Reduction};
pub use nvrtc::Nvrtc;
pub use search::SearchPath;
pub use toolkit::{find_cublas, find_nvrtc};

/// Why a GPU cannot be used.
#[derive(Clone, Debug)]
pub struct CudaError {
    /// The cause, as one sentence.
    pub message: String,
    /// What to do about the error.
    pub remedy: String,
}

impl CudaError {
    fn new(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { message: message.into(), remedy: remedy.into() }
    }
}

/// A version of CUDA or of one of its libraries, or a card's compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// The number before the point.
    pub major: i32,
    /// The minor version.
    pub minor: i32,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
