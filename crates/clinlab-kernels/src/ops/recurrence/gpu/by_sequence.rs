//! A narrow recurrence in one launch: a block walks one sequence in one direction, with its state in shared memory.

use cubecl::prelude::*;

use super::{DeviceTrace, Slots, Walk, advance, d_recurrent, pull_back, slot_at};
use crate::gpu::{buffer::Buffer, grid::WARP};

/// Loads that each thread keeps in flight while it sums.
const UNROLL: usize = 16;

/// `Σ vector[from + k] * weight[first + k * hidden]` over `hidden` terms.
#[cube]
fn column_product(
    vector: &[f32],
    from: usize,
    weight: &[f32],
    first: usize,
    #[comptime] hidden: usize,
) -> f32 {
    let mut sum = 0.0f32;
    let whole = comptime!(hidden / UNROLL);
    for chunk in 0..whole {
        #[unroll]
        for offset in 0..UNROLL {
            let k = chunk * UNROLL + offset;
            sum += vector[from + k] * weight[first + k * hidden];
        }
    }
    #[unroll]
    for k in comptime!(whole * UNROLL)..hidden {
        sum += vector[from + k] * weight[first + k * hidden];
    }
    sum
}

#[cube]
fn own_walk(offsets: &[u32]) -> Walk {
    let start = offsets[CUBE_POS_X as usize] as usize;
    Walk { start, length: offsets[CUBE_POS_X as usize + 1] as usize - start }
}

/// `weight` holds each gate's matrix transposed, so that neighbouring threads read neighbours.
#[cube(launch)]
fn recur_by_sequence_kernel(slots: &mut Slots, weight: &[f32], bias: &[f32], offsets: &[u32]) {
    let hidden = comptime!(slots.hidden);
    let width = comptime!(slots.gate_count * hidden);
    let (thread, threads, walk) = (UNIT_POS_X as usize, CUBE_DIM_X as usize, own_walk(offsets));
    let base = CUBE_POS_Z as usize * width;

    let mut state = Shared::<[f32]>::new_slice(hidden);
    let mut shares = Shared::<[f32]>::new_slice(width);
    for unit in range_stepped(thread, hidden, threads) {
        state[unit] = 0.0f32;
    }
    for time in 0..walk.length {
        sync_cube();
        for j in range_stepped(thread, width, threads) {
            let first = (base + j - j % hidden) * hidden + j % hidden;
            shares[j] = bias[base + j] + column_product(&state, 0usize, weight, first, hidden);
        }
        sync_cube();
        for unit in range_stepped(thread, hidden, threads) {
            let mut recurrent = Array::<f32>::new(4usize);
            #[unroll]
            for gate in 0..slots.gate_count {
                recurrent[gate] = shares[gate * hidden + unit];
            }
            state[unit] = advance(slots, &walk, time, unit, &recurrent);
        }
    }
}

#[cube(launch)]
fn recur_by_sequence_backward_kernel(slots: &mut Slots, weight: &[f32], upstream: &[f32], offsets: &[u32]) {
    let hidden = comptime!(slots.hidden);
    let width = comptime!(slots.gate_count * hidden);
    let (thread, threads, walk) = (UNIT_POS_X as usize, CUBE_DIM_X as usize, own_walk(offsets));
    let base = CUBE_POS_Z as usize * width;

    // `shares` holds what each gate sends back to each unit of the previous state.
    let mut shares = Shared::<[f32]>::new_slice(width);
    let mut d_gates = Shared::<[f32]>::new_slice(width);
    let mut d_carried = Shared::<[f32]>::new_slice(hidden);
    for j in range_stepped(thread, width, threads) {
        shares[j] = 0.0f32;
    }
    for unit in range_stepped(thread, hidden, threads) {
        d_carried[unit] = 0.0f32;
    }
    for step in 0..walk.length {
        sync_cube();
        let time = walk.length - 1 - step;
        let slot = slot_at(&walk, time);
        for unit in range_stepped(thread, hidden, threads) {
            let mut d_state = upstream[slot * hidden + unit];
            #[unroll]
            for gate in 0..slots.gate_count {
                d_state += shares[gate * hidden + unit];
            }
            d_carried[unit] = pull_back(slots, &walk, time, unit, d_state, d_carried[unit]);
            #[unroll]
            for gate in 0..slots.gate_count {
                d_gates[gate * hidden + unit] = d_recurrent(&*slots, slot, gate, unit);
            }
        }
        sync_cube();
        for j in range_stepped(thread, width, threads) {
            let gate = j - j % hidden;
            shares[j] = column_product(&d_gates, gate, weight, (base + gate) * hidden + j % hidden, hidden);
        }
    }
}

/// The grid, the block and the sequences' first rows.
fn layout(DeviceTrace { layer, buffers }: &DeviceTrace) -> (CubeCount, CubeDim, BufferArg) {
    let blocks = CubeCount::Static(layer.spans.count() as u32, 1, layer.directions as u32);
    // With more threads, a block might not find the registers for them.
    let threads = layer.gate_width().next_multiple_of(WARP).min(512);
    (blocks, CubeDim::new_1d(threads as u32), buffers[0].offsets(&layer.spans).argument())
}

pub(crate) fn forward(on_device: &DeviceTrace, transposed_weight: &Buffer, bias: &Buffer) {
    let ((blocks, threads, offsets), weight) = (layout(on_device), transposed_weight.argument());
    recur_by_sequence_kernel::launch(
        on_device.client(),
        blocks,
        threads,
        on_device.slots(),
        weight,
        bias.argument(),
        offsets,
    );
}

pub(crate) fn backward(on_device: &DeviceTrace, weight: &Buffer, upstream: &Buffer) {
    let ((blocks, threads, offsets), [weight, upstream]) =
        (layout(on_device), [weight, upstream].map(Buffer::argument));
    recur_by_sequence_backward_kernel::launch(
        on_device.client(),
        blocks,
        threads,
        on_device.slots(),
        weight,
        upstream,
        offsets,
    );
}
