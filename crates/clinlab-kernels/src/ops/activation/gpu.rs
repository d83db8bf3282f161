//! tanh and GELU on a GPU.

use crate::{
    Matrix,
    function::differentiable,
    gpu::{
        buffer::Buffer,
        pointwise::{Function, map, map_backward},
    },
};

pub(crate) fn gelu(input: Matrix) -> Matrix {
    differentiable([input], |[input]| {
        let input = Buffer::new(input);
        let output = map(&input, Function::Gelu).into_matrix();
        (output, move |gradient| [map_backward(&input, gradient, Function::GeluSlope)])
    })
}

pub(crate) fn tanh(input: Matrix) -> Matrix {
    differentiable([input], |[input]| {
        let output = map(&Buffer::new(input), Function::Tanh);
        (output.clone().into_matrix(), move |gradient| [map_backward(&output, gradient, Function::TanhSlope)])
    })
}
