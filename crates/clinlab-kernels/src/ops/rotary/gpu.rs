//! Rotary position embeddings on a GPU, with a thread for each pair of features.

use cubecl::prelude::*;

use crate::{
    Matrix,
    gpu::{
        buffer::Buffer,
        grid::{block, own_value, per_value},
    },
};

/// A token has `width` queries and as many keys, so `width` pairs.
#[cube(launch)]
fn rotate_kernel(values: &mut [f32], table: &[f32], width: usize, direction: f32, #[comptime] half: usize) {
    let (token, pair) = (own_value() / width, own_value() % width);
    if 3 * own_value() < values.len() {
        let at = 3 * token * width + pair / half * 2 * half + pair % half;
        let angle = 2 * token * half + pair % half;
        let (cos, sin) = (table[angle], table[angle + half] * direction);
        let (first, second) = (values[at], values[at + half]);
        values[at] = first * cos - second * sin;
        values[at + half] = second * cos + first * sin;
    }
}

/// Turns forwards if `direction` is 1, and backwards if it is -1.
pub(super) fn rotate(projected: Matrix, table: Matrix, direction: f32) -> Matrix {
    let ([_, width], [_, depth]) = (projected.dims(), table.dims());
    let values = Buffer::owned(projected);
    rotate_kernel::launch(
        values.client(),
        per_value(values.len() / 3),
        block(),
        values.argument(),
        Buffer::new(table).argument(),
        width / 3,
        direction,
        depth / 2,
    );
    values.into_matrix()
}
