//! Rotary position embeddings on the CPU.

use rayon::prelude::*;

use crate::{
    Matrix,
    cpu::{CHUNK, Host},
    vectorised,
};

/// Turns forwards if `direction` is 1, and backwards if it is -1.
pub(super) fn rotate(projected: Matrix, table: Matrix, direction: f32) -> Matrix {
    let (mut projected, table) = (Host::new(projected), Host::new(table));
    let (width, depth) = (projected.width, table.width);
    let rows = projected.par_chunks_mut(width).zip(table.par_chunks(depth));
    rows.with_min_len(CHUNK.div_ceil(width)).for_each(|(row, angles)| {
        vectorised!({
            let ((cosines, sines), direction) = (angles.split_at(depth / 2), direction);
            for head in row[..width / 3 * 2].chunks_exact_mut(depth) {
                let (firsts, seconds) = head.split_at_mut(depth / 2);
                for (((first, second), cos), sin) in firsts.iter_mut().zip(seconds).zip(cosines).zip(sines) {
                    let sin = sin * direction;
                    (*first, *second) = (*first * cos - *second * sin, *second * cos + *first * sin);
                }
            }
        });
    });
    projected.into_matrix()
}
