//! tanh, GELU and GeGLU on the CPU.

use rayon::prelude::*;

use crate::{
    Matrix,
    cpu::{CHUNK, Host, math},
    vectorised,
};

pub(crate) fn tanh(input: Matrix) -> Matrix {
    let mut values = Host::new(input);
    values.par_chunks_mut(CHUNK).for_each(|chunk| {
        vectorised!({
            for value in chunk {
                *value = math::tanh(*value);
            }
        });
    });
    values.into_matrix()
}

pub(crate) fn tanh_backward(output: Matrix, gradient: Matrix) -> Matrix {
    let (output, mut gradient) = (Host::new(output), Host::new(gradient));
    (gradient.par_chunks_mut(CHUNK), output.par_chunks(CHUNK)).into_par_iter().for_each(
        |(gradient, output)| {
            for (gradient, output) in gradient.iter_mut().zip(output) {
                *gradient *= 1.0 - output * output;
            }
        },
    );
    gradient.into_matrix()
}

pub(crate) fn gelu(input: Matrix) -> Matrix {
    let mut values = Host::new(input);
    values.par_chunks_mut(CHUNK).for_each(|chunk| {
        vectorised!({
            for value in chunk {
                *value *= math::normal(*value).0;
            }
        });
    });
    values.into_matrix()
}

pub(crate) fn gelu_backward(input: Matrix, gradient: Matrix) -> Matrix {
    let (input, mut gradient) = (Host::new(input), Host::new(gradient));
    gradient.par_chunks_mut(CHUNK).zip(input.par_chunks(CHUNK)).for_each(|(gradient, input)| {
        vectorised!({
            for (gradient, &input) in gradient.iter_mut().zip(input) {
                let (below, density) = math::normal(input);
                *gradient *= below + input * density;
            }
        });
    });
    gradient.into_matrix()
}

pub(crate) fn geglu(input: Matrix) -> Matrix {
    let input = Host::new(input);
    let (width, mut output) = (input.width / 2, Host::zeros(input.rows, input.width / 2));
    let rows = output.par_chunks_mut(width).zip(input.par_chunks(2 * width));
    rows.with_min_len(CHUNK.div_ceil(width)).for_each(|(output, input)| {
        vectorised!({
            for ((output, &value), gate) in output.iter_mut().zip(input).zip(&input[width..]) {
                *output = value * math::normal(value).0 * gate;
            }
        });
    });
    output.into_matrix()
}

pub(crate) fn geglu_backward(input: Matrix, gradient: Matrix) -> Matrix {
    // Each value of the input is replaced by its gradient.
    let (mut input, gradient) = (Host::new(input), Host::new(gradient));
    let width = gradient.width;
    let rows = input.par_chunks_mut(2 * width).zip(gradient.par_chunks(width));
    rows.with_min_len(CHUNK.div_ceil(width)).for_each(|(input, slopes)| {
        vectorised!({
            let (values, gates) = input.split_at_mut(width);
            for ((value, gate), slope) in values.iter_mut().zip(gates).zip(slopes) {
                let (below, density) = math::normal(*value);
                (*value, *gate) = (slope * *gate * (below + *value * density), slope * *value * below);
            }
        });
    });
    input.into_matrix()
}
