//! Queues NCCL's all-reduce on CubeCL's own stream, from its device thread, as `cublas.rs` does a product.

use std::{cell::OnceCell, sync::OnceLock};

use clinlab_cuda::{Communicator, Nccl, NcclId, Reduction, SearchPath};
use cubecl::server::{BufferBinding, ServerStorage};
use cubecl_common::device_handle::DeviceHandle;
use cubecl_cuda::CudaRuntime;
use cubecl_environment::stream::StreamId;
use cubecl_server::{runtime::Runtime, stream::WriteScoped};

use crate::{
    DeviceError, LibraryInfo, Matrix,
    gpu::{buffer::Buffer, failure},
};

type Server = <CudaRuntime as Runtime>::Server;

static NCCL: OnceLock<Nccl> = OnceLock::new();
/// The group's id, this process's rank, and the number of ranks.
static MEMBERSHIP: OnceLock<(NcclId, usize, usize)> = OnceLock::new();

thread_local! {
    /// It is made on the device's thread, where the GPU's context is current.
    static COMMUNICATOR: OnceCell<Result<Communicator<'static>, String>> = const { OnceCell::new() };
}

fn unusable(cause: String) -> DeviceError {
    let remedy = "give each rank a GPU of its own, and set `NCCL_DEBUG=INFO` to see NCCL's own log".into();
    DeviceError::Unusable { cause, remedy }
}

fn library() -> Result<&'static Nccl, DeviceError> {
    if let Some(nccl) = NCCL.get() {
        return Ok(nccl);
    }
    let found = Nccl::find(&SearchPath::from_environment())?;
    Ok(NCCL.get_or_init(|| found))
}

pub(crate) fn load() -> Result<LibraryInfo, DeviceError> {
    library().map(|nccl| LibraryInfo { version: nccl.version.clone(), path: nccl.path.clone() })
}

pub(crate) fn unique_id() -> Result<Vec<u8>, DeviceError> {
    Ok(library()?.unique_id().map_err(unusable)?.0.into())
}

pub(crate) fn join(id: &[u8], rank: usize, ranks: usize) {
    _ = MEMBERSHIP.set((NcclId(id.try_into().expect("NCCL made the id")), rank, ranks));
}

pub(crate) fn has_joined() -> bool {
    MEMBERSHIP.get().is_some()
}

pub(crate) fn all_reduce<E>(
    matrices: Vec<Matrix>,
    barrier: impl FnOnce() -> Result<(), E>,
) -> Result<Vec<Matrix>, E> {
    let device = matrices.first().map(Matrix::device);
    // Not in place, since two parameters may share one gradient.
    let pairs =
        matrices.into_iter().map(Buffer::new).map(|input| (input.new_empty(input.dims::<2>()), input));
    let (outputs, inputs): (Vec<_>, Vec<_>) = pairs.unzip();
    if let Some(Err(cause)) = device.map(|device| device.sync()) {
        failure::record(failure::classify(&cause.to_string()));
    }
    failure::raise_recorded();
    barrier()?;
    let binding = |buffer: &Buffer| buffer.0.handle.clone().binding();
    let work: Vec<_> = inputs
        .iter()
        .zip(&outputs)
        .map(|(input, output)| ([binding(input), binding(output)], input.len()))
        .collect();
    if let Some(first) = inputs.first() {
        DeviceHandle::<Server>::new(first.client().service_id().device).submit(move |server| {
            if let Err(error) = queue(server, work) {
                failure::record(error);
            }
        });
    }
    Ok(outputs.into_iter().map(Buffer::into_matrix).collect())
}

#[expect(unsafe_code)]
fn queue(server: &mut Server, work: Vec<([BufferBinding; 2], usize)>) -> Result<(), DeviceError> {
    let id = StreamId::current();
    // CubeCL may move an allocation, but not while its resource is held.
    let (mut resources, mut reductions) = (Vec::new(), Vec::new());
    for (bindings, count) in work {
        let mut addresses = [0; 2];
        for (address, binding) in addresses.iter_mut().zip(bindings) {
            let resource =
                server.get_resource(binding, id).map_err(|cause| failure::classify(&cause.to_string()))?;
            *address = resource.resource().ptr;
            resources.push(resource);
        }
        reductions.push(Reduction { input: addresses[0], output: addresses[1], count });
    }
    let stream = server
        .write_streams()
        .try_stream_mut(&id)
        .ok_or_else(|| unusable("CubeCL has no stream".into()))?
        .sys;
    let (nccl, &(group, rank, ranks)) = (library()?, MEMBERSHIP.get().expect("the ranks have joined"));
    // SAFETY: as in `cublas.rs`.
    let queued = COMMUNICATOR.with(|communicator| unsafe {
        let connected = communicator.get_or_init(|| nccl.connect(group, rank, ranks));
        connected.as_ref().map_err(String::clone)?.all_reduce(&reductions, stream.cast())
    });
    queued.map_err(unusable)
}
