//! A convolution's windows, found on the device from the sequences' offsets alone.

use cubecl::prelude::*;

use crate::{
    Matrix, Windows,
    gpu::{
        buffer::Buffer,
        grid::{WARP, own_row, per_row},
    },
};

/// The sequence that holds `row`, by binary search.
#[cube]
pub(crate) fn sequence_of(row: usize, offsets: &[u32]) -> usize {
    let low = RuntimeCell::<usize>::new(0);
    let high = RuntimeCell::<usize>::new(offsets.len() - 1);
    while high.read() - low.read() > 1 {
        let middle = (low.read() + high.read()) / 2;
        if offsets[middle] as usize <= row {
            low.store(middle);
        } else {
            high.store(middle);
        }
    }
    low.read()
}

#[derive(CubeLaunch, CubeType)]
struct WindowLayout {
    token_offsets: Box<[u32]>,
    window_offsets: Box<[u32]>,
    size: usize,
    before: usize,
    width: usize,
}

#[cube(launch)]
fn unfold_kernel(tokens: &[f32], windows: &mut [f32], layout: &WindowLayout) {
    let (row, width) = (own_row(), layout.width);
    let columns = layout.size * width;
    if row < windows.len() / columns {
        let sequence = sequence_of(row, &layout.window_offsets);
        let start = layout.token_offsets[sequence] as usize * width;
        let length = layout.token_offsets[sequence + 1] as usize * width - start;
        let first = (row - layout.window_offsets[sequence] as usize) * width;
        let padding = layout.before * width;
        for column in range_stepped(UNIT_POS_X as usize, columns, WARP) {
            let mut value = 0.0f32;
            if first + column >= padding && first + column < padding + length {
                value = tokens[start + first + column - padding];
            }
            windows[row * columns + column] = value;
        }
    }
}

#[cube(launch)]
fn fold_kernel(windows: &[f32], tokens: &mut [f32], layout: &WindowLayout) {
    let (row, width) = (own_row(), layout.width);
    if row < tokens.len() / width {
        let sequence = sequence_of(row, &layout.token_offsets);
        let start = layout.window_offsets[sequence] as usize;
        let count = layout.window_offsets[sequence + 1] as usize - start;
        let padded = row - layout.token_offsets[sequence] as usize + layout.before;
        for column in range_stepped(UNIT_POS_X as usize, width, WARP) {
            let mut sum = 0.0f32;
            for place in 0..layout.size {
                if place <= padded && padded < count + place {
                    sum += windows[((start + padded - place) * layout.size + place) * width + column];
                }
            }
            tokens[row * width + column] = sum;
        }
    }
}

fn layout(windows: &Windows, any: &Buffer, width: usize) -> WindowLayoutLaunch {
    let [tokens, outputs] = [&windows.inputs, &windows.outputs].map(|spans| any.offsets(spans).argument());
    WindowLayoutLaunch::new(tokens, outputs, windows.size, windows.before, width)
}

/// A row for each window.
pub(crate) fn unfold(input: Matrix, windows: &Windows) -> Matrix {
    let ([_, width], rows) = (input.dims(), windows.outputs.rows());
    let input = Buffer::new(input);
    let (output, (blocks, threads)) = (input.new_empty([rows, windows.size * width]), per_row(rows, WARP));
    let layout = layout(windows, &input, width);
    unfold_kernel::launch(input.client(), blocks, threads, input.argument(), output.argument(), layout);
    output.into_matrix()
}

/// Sums, for each token, its places in all windows.
pub(crate) fn fold(input: Matrix, windows: &Windows) -> Matrix {
    let (width, rows) = (input.dims()[1] / windows.size, windows.inputs.rows());
    let input = Buffer::new(input);
    let (output, (blocks, threads)) = (input.new_empty([rows, width]), per_row(rows, WARP));
    let layout = layout(windows, &input, width);
    fold_kernel::launch(input.client(), blocks, threads, input.argument(), output.argument(), layout);
    output.into_matrix()
}
