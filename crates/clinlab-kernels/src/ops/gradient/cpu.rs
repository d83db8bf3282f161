//! Scaling a gradient on the CPU.

use rayon::prelude::*;

use crate::{
    Matrix,
    cpu::{CHUNK, Host},
    to_values,
};

pub(crate) fn scale(matrix: Matrix, factor: &Matrix) -> Matrix {
    let (mut values, factor) = (Host::new(matrix), to_values(factor)[0]);
    if factor != 1.0 {
        values.par_chunks_mut(CHUNK).for_each(|chunk| chunk.iter_mut().for_each(|value| *value *= factor));
    }
    values.into_matrix()
}
