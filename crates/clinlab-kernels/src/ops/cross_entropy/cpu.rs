//! Cross-entropy on the CPU.

use rayon::prelude::*;

use crate::{
    Matrix,
    cpu::{Host, math},
    vectorised,
};

/// Each row's loss, and the gradient of that loss.
pub(crate) fn cross_entropy(logits: Matrix, targets: &[u32]) -> (Matrix, Matrix) {
    let (mut slopes, mut losses) = (Host::new(logits), Host::zeros(targets.len(), 1));
    let width = slopes.width;
    (slopes.par_chunks_mut(width), targets, &mut *losses).into_par_iter().for_each(|(row, &target, loss)| {
        let logit = row[target as usize];
        *loss = vectorised!({ math::softmax(row) }) - logit;
        row[target as usize] -= 1.0;
    });
    (losses.into_matrix(), slopes.into_matrix())
}

pub(crate) fn scale_rows(rows: Matrix, factors: Matrix) -> Matrix {
    let (mut rows, factors) = (Host::new(rows), Host::new(factors));
    let width = rows.width;
    rows.par_chunks_mut(width)
        .zip(&*factors)
        .for_each(|(row, factor)| row.iter_mut().for_each(|value| *value *= factor));
    rows.into_matrix()
}
