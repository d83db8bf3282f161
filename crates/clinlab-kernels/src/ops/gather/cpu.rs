//! Moving and summing rows on the CPU.

use rayon::prelude::*;

use crate::{
    Matrix, RowMap,
    cpu::{CHUNK, Host},
};

pub(crate) fn gather(input: Matrix, map: &RowMap) -> Matrix {
    let input = Host::new(input);
    let (values, width) = (&*input, input.width);
    let mut output = Host::zeros(map.output_rows(), width);
    output.par_chunks_mut(width).enumerate().with_min_len(CHUNK.div_ceil(width)).for_each(|(row, sums)| {
        for &source in map.sources_of(row) {
            for (sum, value) in sums.iter_mut().zip(&values[source as usize * width..]) {
                *sum += value;
            }
        }
    });
    output.into_matrix()
}
