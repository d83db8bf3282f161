//! Sums across the GPUs of several ranks. Only a CUDA build can.

#![cfg_attr(not(feature = "cuda"), expect(unused_variables))]

#[cfg(feature = "cuda")]
use crate::gpu::cuda::nccl;
use crate::{DeviceError, LibraryInfo, Matrix};

/// Finds and loads NCCL.
pub fn load() -> Result<LibraryInfo, DeviceError> {
    #[cfg(feature = "cuda")]
    return nccl::load();
    #[cfg(not(feature = "cuda"))]
    Err(DeviceError::no_cuda())
}

/// The id that rank 0 makes, and that every rank passes to [`join`].
pub fn unique_id() -> Result<Vec<u8>, DeviceError> {
    #[cfg(feature = "cuda")]
    return nccl::unique_id();
    #[cfg(not(feature = "cuda"))]
    Err(DeviceError::no_cuda())
}

/// Makes this process's GPU one of those that [`all_reduce`] sums over. The first sum connects them.
pub fn join(id: &[u8], rank: usize, ranks: usize) {
    #[cfg(feature = "cuda")]
    nccl::join(id, rank, ranks);
}

/// Whether [`join`] was called.
pub fn has_joined() -> bool {
    #[cfg(feature = "cuda")]
    return nccl::has_joined();
    #[cfg(not(feature = "cuda"))]
    false
}

/// Queues the sum of each of `matrices` over all ranks, which must pass the same shapes. A rank that failed to queue it
/// would block the others, so `barrier` is called once this rank has all the memory that it needs.
pub fn all_reduce<E>(
    matrices: Vec<Matrix>,
    barrier: impl FnOnce() -> Result<(), E>,
) -> Result<Vec<Matrix>, E> {
    #[cfg(feature = "cuda")]
    return nccl::all_reduce(matrices, barrier);
    #[cfg(not(feature = "cuda"))]
    unreachable!("no rank of this build has joined")
}
