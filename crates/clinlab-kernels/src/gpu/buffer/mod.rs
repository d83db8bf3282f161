//! Values in a GPU's memory, as the kernels take them.

#[cfg(feature = "wgpu")]
mod padded_rows;

use burn::{
    backend::{DispatchDevice, TensorMetadata},
    tensor::{DType, Device, Tensor},
};
use burn_cubecl::{Cube, CubeDevice, kernel::into_contiguous, tensor::CubeTensor};
use cubecl::{bytes::Bytes, prelude::*, server::Handle};

use super::failure;
use crate::{DeviceError, Matrix, Spans};

/// cuBLAS counts in `i32`, and the kernels in `u32`, which leaves them room to step past an end.
const MOST_VALUES: usize = i32::MAX as usize;

/// The number of values in `shape`. It stops the work if 32-bit indices cannot reach them all.
pub(crate) fn checked_size(shape: &[usize]) -> usize {
    let size = shape.iter().fold(1, |size, &length| length.saturating_mul(size));
    if size > MOST_VALUES {
        failure::raise(DeviceError::TooLarge { values: size, most: MOST_VALUES });
    }
    size
}

/// Row-major values without the padding that burn's allocator may put after each row.
#[derive(Clone)]
pub(crate) struct Buffer(pub CubeTensor);

pub(crate) fn primitive<const D: usize>(tensor: Tensor<D>) -> CubeTensor {
    tensor.try_into_primitive::<Cube>().expect("an untracked GPU tensor")
}

impl Buffer {
    pub fn new<const D: usize>(tensor: Tensor<D>) -> Self {
        let bytes = (checked_size(&tensor.dims()) * size_of::<f32>()) as u64;
        let mut tensor = into_contiguous(primitive(tensor));
        // A kernel takes a slice's length from its handle, which for one padded row or a leading slice is too long.
        let spare = tensor.handle.size_in_used() - bytes;
        tensor.handle = tensor.handle.offset_end(spare);
        Self(tensor)
    }

    fn over(handle: Handle, shape: &[usize], client: Client, device: CubeDevice) -> Self {
        Self(CubeTensor::new_contiguous(client, device, shape.to_vec().into(), handle, DType::F32))
    }

    /// Uninitialised values on the same device.
    pub fn new_empty<const D: usize>(&self, shape: [usize; D]) -> Self {
        let handle = self.client().empty(checked_size(&shape) * size_of::<f32>());
        Self::over(handle, &shape, self.client().clone(), self.0.device.clone())
    }

    /// Copies `values`, which are indices or `f32`s, to the same device.
    pub fn table<T: bytemuck::Pod + Send + Sync>(&self, mut values: Vec<T>) -> Self {
        // A buffer cannot be empty.
        values.resize(checked_size(&[values.len().max(1)]), T::zeroed());
        let shape = [values.len()];
        let handle = self.client().create(Bytes::from_elems(values));
        Self::over(handle, &shape, self.client().clone(), self.0.device.clone())
    }

    pub fn indices(&self, indices: impl IntoIterator<Item = usize>) -> Self {
        self.table(indices.into_iter().map(|index| checked_size(&[index]) as u32).collect())
    }

    /// The first row of each sequence, and the end of the last.
    pub fn offsets(&self, spans: &Spans) -> Self {
        self.indices(spans.iter().map(|span| span.start).chain([spans.rows()]))
    }

    pub fn client(&self) -> &Client {
        &self.0.client
    }

    pub fn len(&self) -> usize {
        self.0.meta.shape().num_elements()
    }

    pub fn dims<const D: usize>(&self) -> [usize; D] {
        self.0.shape().dims()
    }

    pub fn argument(&self) -> BufferArg {
        #[expect(unsafe_code)]
        // SAFETY: the handle holds this many values of four bytes, one after another.
        unsafe {
            BufferArg::from_raw_parts(self.0.handle.clone(), self.len())
        }
    }

    pub fn into_tensor<const D: usize>(self) -> Tensor<D> {
        #[cfg(feature = "wgpu")]
        if padded_rows::pads_rows() {
            return Tensor::from_primitive::<Cube>(padded_rows::with_padded_rows(self));
        }
        Tensor::from_primitive::<Cube>(self.0)
    }

    pub fn into_matrix(self) -> Matrix {
        self.into_tensor()
    }
}

/// Copies row-major `values` to `device`, with no padding.
pub(crate) fn upload(values: Vec<f32>, shape: [usize; 2], device: &Device) -> Matrix {
    assert_eq!(values.len(), checked_size(&shape), "the values do not fill the shape");
    let plain = device.clone().without_autodiff();
    let DispatchDevice::Cube(gpu) = plain.as_dispatch() else { unreachable!("it is not the CPU") };
    let client = gpu.client();
    let handle = client.create(Bytes::from_elems(values));
    let matrix = Buffer::over(handle, &shape, client, gpu.clone()).into_matrix();
    if device.is_autodiff() { matrix.autodiff() } else { matrix }
}

/// Waits for the device, and gives the values only if all of its work so far has succeeded.
pub(crate) fn read(matrix: &Matrix) -> Vec<f32> {
    let buffer = Buffer::new(matrix.clone().without_autodiff());
    let bytes = buffer.client().read_one(buffer.0.handle.clone());
    let bytes = bytes.inspect_err(|cause| failure::record(failure::classify(&cause.to_string())));
    failure::raise_recorded();
    let bytes = bytes.expect("a failure was raised");
    bytemuck::pod_collect_to_vec(&bytes[..buffer.len() * size_of::<f32>()])
}
