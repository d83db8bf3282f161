//! tanh and GELU on the CPU.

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
