//! Queues cuBLAS's products on CubeCL's own stream, from its device thread, so that neither waits for the other.

use std::cell::OnceCell;

use clinlab_cuda::{CublasHandle, Gemm};
use cubecl::server::{BufferBinding, ServerStorage};
use cubecl_common::device_handle::DeviceHandle;
use cubecl_cuda::CudaRuntime;
use cubecl_environment::stream::StreamId;
use cubecl_server::{runtime::Runtime, stream::WriteScoped};

use super::toolkit;
use crate::gpu::{buffer::Buffer, failure, profile};

type Server = <CudaRuntime as Runtime>::Server;

thread_local! {
    /// Each device has one thread and one stream.
    static HANDLE: OnceCell<Result<CublasHandle<'static>, String>> = const { OnceCell::new() };
}

/// The addresses in `gemm` count from the starts of `buffers`, which are those of `a`, `b` and `c`, and lie within them.
pub(crate) fn multiply(gemm: Gemm, buffers: [&Buffer; 3]) {
    let (client, bindings) = (buffers[0].client(), buffers.map(|buffer| buffer.0.handle.clone().binding()));
    let device = DeviceHandle::<Server>::new(client.service_id().device);
    profile::include(client, "cuBLAS", move || {
        device.submit(move |server| {
            if let Err(cause) = queue(server, gemm, bindings) {
                failure::record(failure::classify(&cause));
            }
        });
    });
}

#[expect(unsafe_code)]
fn queue(server: &mut Server, mut gemm: Gemm, bindings: [BufferBinding; 3]) -> Result<(), String> {
    let id = StreamId::current();
    // CubeCL may move an allocation, but not while its resource is held.
    let mut resources = Vec::new();
    for (matrix, binding) in [&mut gemm.a, &mut gemm.b, &mut gemm.c].into_iter().zip(bindings) {
        // This fails if the buffer could not be allocated, or if a kernel that should have written it failed.
        let resource = server.get_resource(binding, id).map_err(|cause| cause.to_string())?;
        matrix.address += resource.resource().ptr;
        resources.push(resource);
    }
    let stream = server.write_streams().try_stream_mut(&id).ok_or("CubeCL has no stream")?.sys;
    let cublas = toolkit().cublas.as_ref().ok_or("cuBLAS is not loaded")?;
    // SAFETY: `get_resource` made the stream's context current, and the stream lasts as long as this thread. The buffers
    // are alive now, and CubeCL reuses or frees their memory only later on the same stream.
    HANDLE.with(|handle| unsafe {
        handle
            .get_or_init(|| cublas.on_stream(stream.cast()))
            .as_ref()
            .map_err(String::clone)?
            .multiply(&gemm)
    })
}
