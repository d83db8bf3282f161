//! Moving and summing rows.

use cubecl::prelude::*;

use crate::{
    Matrix, RowMap,
    gpu::{
        buffer::Buffer,
        grid::{block, own_value, per_value},
    },
};

/// The most rows that one thread sums. The gradient of a frequent token's vector has thousands.
const LONGEST_SUM: u32 = 128;

#[cube(launch)]
fn gather_kernel(input: &[f32], offsets: &[u32], sources: &[u32], output: &mut [f32], width: usize) {
    let position = own_value();
    if position < output.len() {
        let row = position / width;
        let mut sum = 0.0f32;
        for entry in offsets[row]..offsets[row + 1] {
            sum += input[sources[entry as usize] as usize * width + position % width];
        }
        output[position] = sum;
    }
}

fn sum_rows(input: &Buffer, offsets: Vec<u32>, sources: Vec<u32>) -> Buffer {
    let [_, width] = input.dims();
    let output = input.new_empty([offsets.len() - 1, width]);
    gather_kernel::launch(
        input.client(),
        per_value(output.len()),
        block(),
        input.argument(),
        input.table(offsets).argument(),
        input.table(sources).argument(),
        output.argument(),
        width,
    );
    output
}

pub(crate) fn gather_buffer(input: &Buffer, map: &RowMap) -> Buffer {
    assert_eq!(input.dims::<2>()[0], map.input_rows, "the map is for another number of rows");
    let groups = map.offsets.windows(2).map(|pair| pair[0]..pair[1]);
    if groups.clone().all(|group| group.end - group.start <= LONGEST_SUM) {
        return sum_rows(input, map.offsets.clone(), map.sources.clone());
    }
    // Each group is summed in parts, and then its parts are.
    let (mut part_offsets, mut group_offsets) = (Vec::new(), vec![0]);
    for group in groups {
        part_offsets.extend(group.step_by(LONGEST_SUM as usize));
        group_offsets.push(part_offsets.len() as u32);
    }
    let parts = Vec::from_iter(0..part_offsets.len() as u32);
    part_offsets.push(map.sources.len() as u32);
    sum_rows(&sum_rows(input, part_offsets, map.sources.clone()), group_offsets, parts)
}

pub(crate) fn gather(input: Matrix, map: &RowMap) -> Matrix {
    gather_buffer(&Buffer::new(input), map).into_matrix()
}
