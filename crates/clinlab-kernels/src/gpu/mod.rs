//! The GPU side of each operation, as CubeCL kernels over contiguous buffers.

mod pointwise;
mod recurrence;
mod votes;

use burn_cubecl::{
    Cube, kernel::into_contiguous, ops::numeric::empty_device_contiguous_dtype, tensor::CubeTensor,
};
use cubecl::prelude::*;
pub(crate) use pointwise::{dropout, gather};
pub(crate) use recurrence::{recur_backward, recur_forward};
pub(crate) use votes::{weigh, weigh_backward};

use crate::{Matrix, Spans};

/// A row-major matrix on the GPU, without the row padding that burn's allocator may add.
struct Buffer(CubeTensor);

impl Buffer {
    fn new(matrix: Matrix) -> Self {
        Self(into_contiguous(matrix.try_into_primitive::<Cube>().expect("an untracked GPU matrix")))
    }

    /// An uninitialised matrix on the same device.
    fn beside(&self, shape: [usize; 2]) -> Self {
        let Self(tensor) = self;
        Self(empty_device_contiguous_dtype(
            tensor.client.clone(),
            tensor.device.clone(),
            shape.into(),
            tensor.dtype,
        ))
    }

    fn client(&self) -> &Client {
        &self.0.client
    }

    fn argument(&self) -> BufferArg {
        self.0.clone().into_buffer_arg()
    }

    /// Copies `indices` to the same device.
    fn indices(&self, indices: &[u32]) -> BufferArg {
        // A buffer cannot be empty.
        let indices = if indices.is_empty() { &[0] } else { indices };
        let handle = self.client().create_from_slice(bytemuck::cast_slice(indices));
        #[expect(unsafe_code)]
        // SAFETY: the handle holds exactly this many `u32`s.
        unsafe {
            BufferArg::from_raw_parts(handle, indices.len())
        }
    }

    /// Copies the first row of each sequence, and the end of the last, to the same device.
    fn offsets(&self, spans: &Spans) -> BufferArg {
        self.indices(&Vec::from_iter(spans.iter().map(|span| span.start as u32).chain([spans.rows() as u32])))
    }

    fn into_matrix(self) -> Matrix {
        Matrix::from_primitive::<Cube>(self.0)
    }
}
