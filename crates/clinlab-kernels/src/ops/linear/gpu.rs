//! A dense layer.

use cubecl::prelude::*;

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

pub(crate) fn linear(input: Matrix, weight: Matrix, bias: Matrix, precision: Precision) -> Matrix {
    let wanted = [input.is_tracked(), weight.is_tracked()];
    differentiable([input, weight, bias], |[input, weight, bias]| {
        let [input, weight] = [input, weight].map(|operand| View::of(operand).rounded(precision));
        (with_bias(input.times::<2>(&weight.transposed(), precision), bias), move |gradient| {
            let gradient = Buffer::new(gradient);
            let (d_bias, upstream) =
                (sum_columns(&gradient, None), View::whole(&gradient).rounded(precision));
            // What is not tracked is never asked for.
            let product = |is_wanted: bool, left: &View, right: &View| match is_wanted {
                true => left.times::<2>(right, precision),
                false => d_bias.clone(),
            };
            [
                product(wanted[0], &upstream, &weight),
                product(wanted[1], &upstream.transposed(), &input),
                d_bias,
            ]
            .map(Buffer::into_matrix)
        })
    })
}
