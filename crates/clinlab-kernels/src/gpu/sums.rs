//! Sums of columns and of rows, spread over the whole card in an order that only the shape decides.

use cubecl::prelude::*;

use super::{
    buffer::Buffer,
    grid::{THREADS, WARP, own_row, per_row, sum_over_lanes},
};
use crate::Matrix;

/// The rows that a block reads at once.
const BLOCK_ROWS: usize = THREADS / WARP;
/// The most bands that the rows are cut into, and the fewest rows in a band.
const BANDS: usize = 256;

/// A block sums a warp's width of columns over one band of rows.
#[cube(launch)]
fn column_sums_kernel(
    input: &[f32],
    factors: &[f32],
    sums: &mut [f32],
    width: usize,
    band_rows: usize,
    #[comptime] is_weighted: bool,
) {
    let (lane, band) = (UNIT_POS_X as usize, CUBE_POS_Y as usize);
    let column = CUBE_POS_X as usize * WARP + lane;
    let end = select(column < width, ((band + 1) * band_rows).min(input.len() / width), 0usize);
    let mut own = 0.0f32;
    for row in range_stepped(band * band_rows + UNIT_POS_Y as usize, end, BLOCK_ROWS) {
        let at = row * width + column;
        own += if is_weighted { input[at] * factors[at] } else { input[at] };
    }
    let mut parts = Shared::<[f32]>::new_slice(THREADS);
    parts[UNIT_POS_Y as usize * WARP + lane] = own;
    sync_cube();
    if UNIT_POS_Y == 0 && column < width {
        let mut sum = 0.0f32;
        #[unroll]
        for part in 0..BLOCK_ROWS {
            sum += parts[part * WARP + lane];
        }
        sums[band * width + column] = sum;
    }
}

/// `[1, width]`, of `input` times `factors` if there are any.
pub(crate) fn sum_columns(input: &Buffer, factors: Option<&Buffer>) -> Buffer {
    let [rows, width] = input.dims();
    let band_rows = rows.div_ceil(BANDS).max(BANDS);
    let bands = rows.div_ceil(band_rows);
    let sums = input.new_empty([bands, width]);
    column_sums_kernel::launch(
        input.client(),
        CubeCount::Static(width.div_ceil(WARP) as u32, bands as u32, 1),
        CubeDim::new_2d(WARP as u32, BLOCK_ROWS as u32),
        input.argument(),
        factors.unwrap_or(input).argument(),
        sums.argument(),
        width,
        band_rows,
        factors.is_some(),
    );
    if bands == 1 { sums } else { sum_columns(&sums, None) }
}

pub(crate) fn column_sums(input: Matrix) -> Matrix {
    sum_columns(&Buffer::new(input), None).into_matrix()
}

#[cube(launch)]
fn row_sums_kernel(input: &[f32], sums: &mut [f32], width: usize) {
    let row = own_row();
    let mut own = 0.0f32;
    for column in range_stepped(UNIT_POS_X as usize, select(row < sums.len(), width, 0usize), THREADS) {
        own += input[row * width + column];
    }
    let sum = sum_over_lanes(own);
    if UNIT_POS_X == 0 && row < sums.len() {
        sums[row] = sum;
    }
}

/// `[rows, 1]`, with a block for each row.
pub(crate) fn row_sums(input: Matrix) -> Matrix {
    let [rows, width] = input.dims();
    let input = Buffer::new(input);
    let (sums, (blocks, threads)) = (input.new_empty([rows, 1]), per_row(rows, THREADS));
    row_sums_kernel::launch(input.client(), blocks, threads, input.argument(), sums.argument(), width);
    sums.into_matrix()
}
