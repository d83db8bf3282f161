//! Matrix products between slices.

use burn::backend::{Flex, flex::FlexTensor};
use gemm::Parallelism;

use super::Host;
use crate::Matrix;

/// A row-major slice read as a matrix, or as its transpose.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    values: &'a [f32],
    shape: [usize; 2],
    strides: [isize; 2],
}

impl<'a> View<'a> {
    pub fn new(values: &'a [f32], width: usize) -> Self {
        Self { values, shape: [values.len() / width, width], strides: [width as isize, 1] }
    }

    /// A tensor as it lies in memory, so that transposing or narrowing it copies nothing.
    fn of(tensor: &'a FlexTensor) -> Self {
        let (rows, width, down, across) = tensor.layout().as_2d_strides().expect("a matrix");
        let values: &[f32] = &tensor.storage()[tensor.layout().start_offset()..];
        assert!(
            down >= 0
                && across >= 0
                && (rows - 1) * down as usize + (width - 1) * (across as usize) < values.len()
        );
        Self { values, shape: [rows, width], strides: [down, across] }
    }

    /// `count` of its columns, from the one numbered `first`.
    pub fn columns(self, first: usize, count: usize) -> Self {
        assert!(self.strides[1] == 1 && first + count <= self.shape[1]);
        Self { values: &self.values[first..], shape: [self.shape[0], count], ..self }
    }

    pub fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }
}

/// `output = left · right`
pub(crate) fn set_product(output: &mut [f32], left: View, right: View) {
    multiply(output, false, left, right);
}

/// `output += left · right`
pub(crate) fn add_product(output: &mut [f32], left: View, right: View) {
    multiply(output, true, left, right);
}

/// `sum + left · right`, in place.
pub(crate) fn add_to(sum: Matrix, left: Matrix, right: Matrix) -> Matrix {
    fill(Host::new(sum), add_product, [left, right])
}

/// `left · right`, in the place of `spare` if that has its shape.
pub(crate) fn write_over(spare: Option<Matrix>, left: Matrix, right: Matrix) -> Matrix {
    let shape @ [rows, width] = [left.dims()[0], right.dims()[1]];
    let spare = spare.filter(|spare| spare.dims() == shape);
    fill(spare.map_or_else(|| Host::zeros(rows, width), Host::new), set_product, [left, right])
}

fn fill(mut output: Host, product: fn(&mut [f32], View, View), operands: [Matrix; 2]) -> Matrix {
    let [left, right] = operands.map(|it| it.try_into_primitive::<Flex>().expect("an untracked CPU matrix"));
    product(&mut output, View::of(&left), View::of(&right));
    output.into_matrix()
}

fn multiply(output: &mut [f32], accumulate: bool, left: View, right: View) {
    let ([rows, depth], [right_depth, width]) = (left.shape, right.shape);
    assert_eq!((depth, output.len()), (right_depth, rows * width));
    #[expect(unsafe_code)]
    // SAFETY: a view's shape and strides stay inside its slice, the output's size was just checked,
    // and the exclusive borrow keeps it from overlapping the inputs.
    unsafe {
        gemm::gemm(
            rows,
            width,
            depth,
            output.as_mut_ptr(),
            1,
            width as isize,
            accumulate,
            left.values.as_ptr(),
            left.strides[1],
            left.strides[0],
            right.values.as_ptr(),
            right.strides[1],
            right.strides[0],
            1.0,
            1.0,
            false,
            false,
            false,
            Parallelism::Rayon(0),
        );
    }
}
