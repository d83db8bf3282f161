//! A dense layer.

use cubecl::prelude::*;

use super::Needs;
use crate::{
    Matrix, Precision,
    function::differentiable,
    gpu::{
        buffer::Buffer,
        grid::{block, own_value, per_value},
        product::View,
        sums::{column_sums, sum_columns},
    },
};

#[cube(launch)]
fn add_bias_kernel(values: &mut [f32], bias: &[f32]) {
    let position = own_value();
    if position < values.len() {
        values[position] += bias[position % bias.len()];
    }
}

fn with_bias(values: Buffer, bias: Matrix) -> Matrix {
    let bias = Buffer::new(bias);
    add_bias_kernel::launch(
        values.client(),
        per_value(values.len()),
        block(),
        values.argument(),
        bias.argument(),
    );
    values.into_matrix()
}

pub(crate) fn add_bias(input: Matrix, bias: Matrix) -> Matrix {
    differentiable([input, bias], |[input, bias]| {
        (with_bias(Buffer::owned(input), bias), |gradient: Matrix| [gradient.clone(), column_sums(gradient)])
    })
}

pub(super) fn forward(input: Matrix, weight: Matrix, bias: Option<Matrix>, precision: Precision) -> Matrix {
    let [input, weight] = [input, weight].map(|operand| View::of(operand).rounded(precision));
    let product = input.times::<2>(&weight.transposed(), precision);
    match bias {
        Some(bias) => with_bias(product, bias),
        None => product.into_matrix(),
    }
}

pub(super) fn backward(needs: Needs, gradient: Matrix, precision: Precision) -> [Option<Matrix>; 3] {
    let gradient = Buffer::new(gradient);
    let upstream = View::whole(&gradient).rounded(precision);
    let times = |left: &View, right: Matrix| left.times::<2>(&View::of(right).rounded(precision), precision);
    [
        needs.weight.map(|weight| times(&upstream, weight)),
        needs.input.map(|input| times(&upstream.transposed(), input.load())),
        needs.bias.then(|| sum_columns(&gradient, None)),
    ]
    .map(|gradient| gradient.map(Buffer::into_matrix))
}
