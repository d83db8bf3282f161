//! Batched matrix products over views, so that no transpose or slice is ever copied.

use std::ops::Range;

use burn::tensor::Tensor;
use clinlab_cuda::{DeviceMatrix, Gemm, GemmType};
use cubecl::{prelude::*, zspace::metadata::Metadata};

use super::{
    buffer::{Buffer, checked_size, primitive},
    grid::{block, own_value, per_value},
};
use crate::{Matrix, Precision, function::differentiable};

/// A batch of matrices within a buffer.
#[derive(Clone)]
pub(crate) struct View {
    pub buffer: Buffer,
    /// Whether the buffer holds two bf16 values in the place of each f32.
    is_bf16: bool,
    offset: usize,
    /// Matrices, rows and columns.
    pub shape: [usize; 3],
    strides: [usize; 3],
}

impl View {
    /// The start of `buffer`, as row-major matrices one after another.
    pub fn new(buffer: &Buffer, shape @ [_, rows, columns]: [usize; 3]) -> Self {
        Self {
            buffer: buffer.clone(),
            is_bf16: false,
            offset: 0,
            shape,
            strides: [rows * columns, columns, 1],
        }
    }

    /// A buffer that is one matrix.
    pub fn whole(buffer: &Buffer) -> Self {
        let [rows, columns] = buffer.dims();
        Self::new(buffer, [1, rows, columns])
    }

    /// A matrix or a batch of them, as it lies if cuBLAS can read that, and otherwise a copy.
    pub fn of<const D: usize>(tensor: Tensor<D>) -> Self {
        let (mut shape, mut strides) = ([1; 3], [0; 3]);
        shape[3 - D..].copy_from_slice(&tensor.dims());
        let mut whole = primitive(tensor.clone());
        strides[3 - D..].copy_from_slice(whole.meta.strides());
        let length = checked_size(&[whole.handle.size_in_used() as usize / size_of::<f32>()]);
        *whole.meta = Metadata::new([length], [1]);
        let view = Self { buffer: Buffer(whole), is_bf16: false, offset: 0, shape, strides };
        if view.for_blas().is_some() { view } else { Self::new(&Buffer::new(tensor), shape) }
    }

    pub fn transposed(&self) -> Self {
        let ([batch, rows, columns], [across, down, along]) = (self.shape, self.strides);
        Self { shape: [batch, columns, rows], strides: [across, along, down], ..self.clone() }
    }

    fn narrow(&self, dim: usize, range: Range<usize>) -> Self {
        let mut view = self.clone();
        view.offset += range.start * self.strides[dim];
        view.shape[dim] = range.len();
        view
    }

    pub fn matrices(&self, range: Range<usize>) -> Self {
        self.narrow(0, range)
    }

    pub fn rows(&self, range: Range<usize>) -> Self {
        self.narrow(1, range)
    }

    pub fn columns(&self, range: Range<usize>) -> Self {
        self.narrow(2, range)
    }

    /// Matrices that lie end to end, cut into matrices of `rows` rows.
    pub fn in_chunks(&self, rows: usize) -> Self {
        let ([batch, all_rows, columns], [across, down, along]) = (self.shape, self.strides);
        assert!(across == all_rows * down && all_rows.is_multiple_of(rows));
        Self {
            shape: [batch * all_rows / rows, rows, columns],
            strides: [rows * down, down, along],
            ..self.clone()
        }
    }

    /// The view's one matrix, repeated so many `times`.
    pub fn repeated(&self, times: usize) -> Self {
        let mut view = self.clone();
        (view.shape[0], view.strides[0]) = (times, 0);
        view
    }

    /// As an operand in `precision`: for bf16, a rounded copy.
    pub fn rounded(self, precision: Precision) -> Self {
        if precision != Precision::Bf16 {
            return self;
        }
        let (input, output) = (&self.buffer, self.buffer.new_empty([self.buffer.len().div_ceil(2)]));
        to_bf16_kernel::launch(
            input.client(),
            per_value(output.len()),
            block(),
            input.argument(),
            output.argument(),
        );
        Self { buffer: output, is_bf16: true, ..self }
    }

    /// The view's transpose in BLAS's terms, which are column-major, with an address that counts from the buffer's start.
    fn for_blas(&self) -> Option<DeviceMatrix> {
        let ([_, rows, columns], [batch_stride, down, along]) = (self.shape, self.strides);
        let leading = |lines: usize, between: usize, length: usize, within: usize| {
            let between = if lines == 1 { length } else { between };
            ((length == 1 || within == 1) && between >= length).then_some(between)
        };
        let row_major = leading(rows, down, columns, along);
        let value_bytes = if self.is_bf16 { 2 } else { 4 };
        Some(DeviceMatrix {
            address: (self.offset * value_bytes) as u64,
            is_transposed: row_major.is_none(),
            leading: row_major.or(leading(columns, along, rows, down))?,
            batch_stride,
        })
    }

    fn is_within_its_buffer(&self) -> bool {
        let last: usize =
            self.shape.iter().zip(self.strides).map(|(length, stride)| (length - 1) * stride).sum();
        self.offset + last < self.buffer.len() * if self.is_bf16 { 2 } else { 1 }
    }

    /// Sets the view to `left · right`.
    pub fn set_product(&self, left: &Self, right: &Self, precision: Precision) {
        self.multiply(0.0, left, right, precision);
    }

    /// Adds `left · right` to it.
    pub fn add_product(&self, left: &Self, right: &Self, precision: Precision) {
        self.multiply(1.0, left, right, precision);
    }

    fn multiply(&self, beta: f32, left: &Self, right: &Self, precision: Precision) {
        let ([batch, rows, columns], terms) = (self.shape, left.shape[2]);
        assert_eq!([left.shape, right.shape], [[batch, rows, terms], [batch, terms, columns]]);
        let views = [right, left, self];
        // cuBLAS checks no bounds.
        assert!(views.iter().all(|view| view.is_within_its_buffer()) && left.is_bf16 == right.is_bf16);
        let [a, b, c] = views.map(|view| view.for_blas().expect("rows or columns are contiguous"));
        assert!(!c.is_transposed && !self.is_bf16);
        let kind = match precision {
            _ if left.is_bf16 => GemmType::Bf16,
            Precision::F32 => GemmType::F32,
            Precision::Tf32 | Precision::Bf16 => GemmType::Tf32,
        };
        // A row-major product is the column-major product of the same memory, in the other order.
        let gemm = Gemm { kind, batch, m: columns, n: rows, k: terms, a, b, beta, c };
        let buffers = views.map(|view| &view.buffer);
        match &self.buffer.0.device {
            #[cfg(feature = "cuda")]
            cubecl::Device::Cuda(_) => super::cuda::multiply(gemm, buffers),
            #[cfg(feature = "wgpu")]
            cubecl::Device::Wgpu(_) => super::emulated::multiply(gemm, buffers),
            device => unreachable!("{device:?} cannot be opened"),
        }
    }

    /// `self · right` as a new matrix, or a batch of them.
    pub fn times<const D: usize>(&self, right: &Self, precision: Precision) -> Buffer {
        let shape = [self.shape[0], self.shape[1], right.shape[2]];
        let output = self.buffer.new_empty::<D>(std::array::from_fn(|dim| shape[3 - D + dim]));
        Self::new(&output, shape).set_product(self, right, precision);
        output
    }
}

/// Rounds to the nearest, and a tie to even.
#[cube]
fn bf16_bits(value: f32) -> u32 {
    let bits = u32::reinterpret(value);
    let is_nan = (bits & 0x7FFF_FFFFu32) > 0x7F80_0000u32;
    select(is_nan, 0x7FC0u32, (bits + 0x7FFFu32 + ((bits >> 16) & 1u32)) >> 16)
}

#[cube(launch)]
fn to_bf16_kernel(input: &[f32], pairs: &mut [u32]) {
    let pair = own_value();
    if pair < pairs.len() {
        let second = (2 * pair + 1).min(input.len() - 1);
        pairs[pair] = bf16_bits(input[2 * pair]) | (bf16_bits(input[second]) << 16);
    }
}

/// `left · right`, for matrices or for batches of equally many.
pub(crate) fn product<const D: usize>(left: Tensor<D>, right: Tensor<D>, precision: Precision) -> Tensor<D> {
    let wanted = [left.is_tracked(), right.is_tracked()];
    differentiable([left, right], |operands| {
        let [left, right] = operands.map(|operand| View::of(operand).rounded(precision));
        (left.times::<D>(&right, precision).into_tensor(), move |gradient: Tensor<D>| {
            let upstream = View::of(gradient).rounded(precision);
            [
                wanted[0].then(|| upstream.times::<D>(&right.transposed(), precision).into_tensor::<D>()),
                wanted[1].then(|| left.transposed().times::<D>(&upstream, precision).into_tensor()),
            ]
        })
    })
}

/// `sum + left · right`, for untracked matrices.
pub(crate) fn add_product(sum: Matrix, left: Matrix, right: Matrix, precision: Precision) -> Matrix {
    let (sum, [left, right]) = (Buffer::owned(sum), [left, right].map(|it| View::of(it).rounded(precision)));
    View::whole(&sum).add_product(&left, &right, precision);
    sum.into_matrix()
}
