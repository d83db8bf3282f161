//! A wide recurrence, with a launch for each time step.
//!
//! A block takes a tile of a few units and a few sequences, so that the units spread over all multiprocessors and each
//! weight is read once for the whole tile. It has a warp for each gate. No block waits for another, so none can deadlock.

use std::cmp::Reverse;

use cubecl::prelude::*;

use super::{DeviceTrace, Slots, Walk, advance, d_recurrent, pull_back, slot_at};
use crate::gpu::{buffer::Buffer, grid::WARP};

/// A tile has a warp's worth of pairs of a unit and a sequence.
const UNITS: usize = 4;
const SEQUENCES: usize = WARP / UNITS;
/// One more than a warp's partial sums, so that no two lanes read the same bank of shared memory.
const PITCH: usize = WARP + 1;

/// The sequences that are long enough to have this time step.
#[derive(CubeLaunch, CubeType)]
struct Step {
    /// Each sequence's first row and its length, longest first.
    walks: Box<[u32]>,
    running: usize,
    time: usize,
}

/// The tile's `index`th sequence. A tile that is not full repeats its last.
#[cube]
fn walk_of(step: &Step, index: usize) -> Walk {
    let sequence = (CUBE_POS_Y as usize * SEQUENCES + index).min(step.running - 1);
    Walk { start: step.walks[2 * sequence] as usize, length: step.walks[2 * sequence + 1] as usize }
}

/// Multiplies the tile's rows of this warp's gate by the previous states, or in the backward pass by the next step's
/// gradients. Each lane leaves its part of each of the tile's sums in `partial`.
#[cube]
fn multiply_tile(
    slots: &Slots,
    weight: &[f32],
    step: &Step,
    partial: &mut [f32],
    #[comptime] is_backward: bool,
) {
    let (lane, gate) = (UNIT_POS_X as usize, UNIT_POS_Y as usize);
    let hidden = comptime!(slots.hidden);
    let first_row = (CUBE_POS_Z as usize * slots.gate_count + gate) * hidden;
    // At a sequence's end there is no such step. Its own slot stands in, and the sum is not used.
    let mut sources = Array::<usize>::new(SEQUENCES);
    #[unroll]
    for sequence in 0..SEQUENCES {
        let walk = walk_of(step, sequence);
        let time = if is_backward { (step.time + 1).min(walk.length - 1) } else { step.time.max(1) - 1 };
        sources[sequence] = slot_at(&walk, time);
    }
    let mut sums = Array::<f32>::new(WARP);
    #[unroll]
    for pair in 0..WARP {
        sums[pair] = 0.0f32;
    }
    for chunk in 0..comptime!(hidden.div_ceil(WARP)) {
        let k = chunk * WARP + lane;
        if comptime!(hidden.is_multiple_of(WARP)) || k < hidden {
            let mut weights = Array::<f32>::new(UNITS);
            #[unroll]
            for unit in 0..UNITS {
                let row = first_row + (CUBE_POS_X as usize * UNITS + unit).min(hidden - 1);
                weights[unit] = weight[row * hidden + k];
            }
            #[unroll]
            for sequence in 0..SEQUENCES {
                let slot = sources[sequence];
                let value = if is_backward {
                    d_recurrent(slots, slot, gate, k)
                } else {
                    slots.states[slot * hidden + k]
                };
                #[unroll]
                for unit in 0..UNITS {
                    sums[sequence * UNITS + unit] += value * weights[unit];
                }
            }
        }
    }
    #[unroll]
    for pair in 0..WARP {
        partial[(gate * WARP + pair) * PITCH + lane] = sums[pair];
    }
    sync_cube();
}

/// One gate's sum for the pair that has this thread's lane.
#[cube]
fn total(partial: &[f32], gate: usize) -> f32 {
    let mut sum = 0.0f32;
    #[unroll]
    for lane in 0..WARP {
        sum += partial[(gate * WARP + UNIT_POS_X as usize) * PITCH + lane];
    }
    sum
}

/// This thread's place among the tile's sequences, its unit, and whether it computes that pair's cell.
#[cube]
fn own_pair(slots: &Slots, step: &Step) -> (usize, usize, bool) {
    let (index, unit) =
        (UNIT_POS_X as usize / UNITS, CUBE_POS_X as usize * UNITS + UNIT_POS_X as usize % UNITS);
    (
        index,
        unit,
        UNIT_POS_Y == 0 && unit < slots.hidden && CUBE_POS_Y as usize * SEQUENCES + index < step.running,
    )
}

#[cube(launch)]
fn recur_by_step_kernel(slots: &mut Slots, weight: &[f32], bias: &[f32], step: &Step) {
    let mut partial = Shared::<[f32]>::new_slice(comptime!(slots.gate_count * WARP * PITCH));
    multiply_tile(&*slots, weight, step, &mut partial, false);
    let (index, unit, is_own) = own_pair(&*slots, step);
    if is_own {
        let mut recurrent = Array::<f32>::new(4usize);
        #[unroll]
        for gate in 0..slots.gate_count {
            let product = select(step.time > 0, total(&partial, gate), 0.0f32);
            recurrent[gate] =
                bias[(CUBE_POS_Z as usize * slots.gate_count + gate) * slots.hidden + unit] + product;
        }
        advance(slots, &walk_of(step, index), step.time, unit, &recurrent);
    }
}

/// `weight` holds each gate's matrix transposed, and `d_carried` has a value for each sequence, direction and unit.
#[cube(launch)]
fn recur_by_step_backward_kernel(
    slots: &mut Slots,
    weight: &[f32],
    upstream: &[f32],
    d_carried: &mut [f32],
    step: &Step,
) {
    let mut partial = Shared::<[f32]>::new_slice(comptime!(slots.gate_count * WARP * PITCH));
    multiply_tile(&*slots, weight, step, &mut partial, true);
    let (index, unit, is_own) = own_pair(&*slots, step);
    if is_own {
        let (walk, sequence) = (walk_of(step, index), CUBE_POS_Y as usize * SEQUENCES + index);
        let own = (sequence * CUBE_COUNT_Z as usize + CUBE_POS_Z as usize) * slots.hidden + unit;
        let mut d_state = upstream[slot_at(&walk, step.time) * slots.hidden + unit];
        let mut d_next = 0.0f32;
        if step.time + 1 < walk.length {
            #[unroll]
            for gate in 0..slots.gate_count {
                d_state += total(&partial, gate);
            }
            d_next = d_carried[own];
        }
        d_carried[own] = pull_back(slots, &walk, step.time, unit, d_state, d_next);
    }
}

/// The grid, the block and the argument of each time step, in order.
fn steps<'a>(
    DeviceTrace { layer, buffers }: &'a DeviceTrace,
) -> impl DoubleEndedIterator<Item = (CubeCount, CubeDim, StepLaunch)> + 'a {
    let mut spans: Vec<_> = layer.spans.iter().collect();
    spans.sort_by_key(|span| Reverse(span.len()));
    let walks = buffers[0].indices(spans.iter().flat_map(|span| [span.start, span.len()]));
    (0..spans[0].len()).map(move |time| {
        let running = spans.partition_point(|span| span.len() > time);
        let [x, y, z] =
            [layer.hidden.div_ceil(UNITS), running.div_ceil(SEQUENCES), layer.directions].map(|it| it as u32);
        let threads = CubeDim::new_2d(WARP as u32, layer.cell.gates() as u32);
        (CubeCount::Static(x, y, z), threads, StepLaunch::new(walks.argument(), running, time))
    })
}

pub(crate) fn forward(on_device: &DeviceTrace, weight: &Buffer, bias: &Buffer) {
    for (blocks, threads, step) in steps(on_device) {
        recur_by_step_kernel::launch(
            on_device.client(),
            blocks,
            threads,
            on_device.slots(),
            weight.argument(),
            bias.argument(),
            step,
        );
    }
}

pub(crate) fn backward(on_device: &DeviceTrace, transposed_weight: &Buffer, upstream: &Buffer) {
    let d_carried = upstream
        .new_empty([on_device.layer.spans.count(), on_device.layer.directions * on_device.layer.hidden]);
    for (blocks, threads, step) in steps(on_device).rev() {
        let [weight, upstream, d_carried] = [transposed_weight, upstream, &d_carried].map(Buffer::argument);
        recur_by_step_backward_kernel::launch(
            on_device.client(),
            blocks,
            threads,
            on_device.slots(),
            weight,
            upstream,
            d_carried,
            step,
        );
    }
}
