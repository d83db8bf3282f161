//! A whole recurrence in one launch: a block of threads walks one sequence in one direction, with
//! its state in shared memory.

use cubecl::prelude::*;

use super::Buffer;
use crate::{
    Cell,
    recurrence::{Layer, Trace},
};

/// Loads that each thread keeps in flight while it sums.
const UNROLL: usize = 16;

#[cube]
fn logistic(x: f32) -> f32 {
    1.0f32 / (1.0f32 + (-x).exp())
}

/// The index of a sequence's step among the rows of all tokens and directions.
#[cube]
fn slot_at(start: usize, length: usize, time: usize) -> usize {
    let direction = CUBE_POS_Y as usize;
    let row = start + select(direction == 0, time, length - 1 - time);
    row * CUBE_COUNT_Y as usize + direction
}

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

/// `weight` holds each gate's matrix transposed, so that neighbouring threads read neighbours.
#[cube(launch_unchecked)]
fn forward_kernel(
    projected: &[f32],
    weight: &[f32],
    bias: &[f32],
    offsets: &[u32],
    gates: &mut [f32],
    memory: &mut [f32],
    states: &mut [f32],
    #[comptime] hidden: usize,
    #[comptime] lstm: bool,
) {
    let width = comptime!(if lstm { 4 * hidden } else { 3 * hidden });
    let (thread, threads) = (UNIT_POS_X as usize, CUBE_DIM_X as usize);
    let start = offsets[CUBE_POS_X as usize] as usize;
    let length = offsets[CUBE_POS_X as usize + 1] as usize - start;
    let base = CUBE_POS_Y as usize * width;

    let mut state = Shared::<[f32]>::new_slice(hidden);
    let mut cell = Shared::<[f32]>::new_slice(hidden);
    let mut recurrent = Shared::<[f32]>::new_slice(width);
    for u in range_stepped(thread, hidden, threads) {
        state[u] = 0.0f32;
        cell[u] = 0.0f32;
    }
    for time in 0..length {
        sync_cube();
        for j in range_stepped(thread, width, threads) {
            let first = (base + j - j % hidden) * hidden + j % hidden;
            recurrent[j] = bias[base + j] + column_product(&state, 0usize, weight, first, hidden);
        }
        sync_cube();
        let slot = slot_at(start, length, time);
        for u in range_stepped(thread, hidden, threads) {
            let at = slot * width + u;
            let first = logistic(projected[at] + recurrent[u]);
            let second = logistic(projected[at + hidden] + recurrent[hidden + u]);
            gates[at] = first;
            gates[at + hidden] = second;
            let term = recurrent[2 * hidden + u];
            if lstm {
                let candidate = (projected[at + 2 * hidden] + term).tanh();
                let output = logistic(projected[at + 3 * hidden] + recurrent[3 * hidden + u]);
                let next = second * cell[u] + first * candidate;
                gates[at + 2 * hidden] = candidate;
                gates[at + 3 * hidden] = output;
                memory[slot * hidden + u] = next;
                cell[u] = next;
                state[u] = output * next.tanh();
            } else {
                let candidate = (projected[at + 2 * hidden] + first * term).tanh();
                gates[at + 2 * hidden] = candidate;
                memory[slot * hidden + u] = term;
                state[u] = candidate + second * (state[u] - candidate);
            }
            states[slot * hidden + u] = state[u];
        }
    }
}

#[cube(launch_unchecked)]
fn backward_kernel(
    upstream: &[f32],
    weight: &[f32],
    states: &[f32],
    offsets: &[u32],
    gates: &mut [f32],
    memory: &mut [f32],
    #[comptime] hidden: usize,
    #[comptime] lstm: bool,
) {
    let width = comptime!(if lstm { 4 * hidden } else { 3 * hidden });
    let (thread, threads) = (UNIT_POS_X as usize, CUBE_DIM_X as usize);
    let start = offsets[CUBE_POS_X as usize] as usize;
    let length = offsets[CUBE_POS_X as usize + 1] as usize - start;
    let base = CUBE_POS_Y as usize * width;

    // `shares` holds what each gate sends back to each unit of the previous state.
    let mut shares = Shared::<[f32]>::new_slice(width);
    let mut d_recurrent = Shared::<[f32]>::new_slice(width);
    let mut carried = Shared::<[f32]>::new_slice(hidden);
    for j in range_stepped(thread, width, threads) {
        shares[j] = 0.0f32;
    }
    for u in range_stepped(thread, hidden, threads) {
        carried[u] = 0.0f32;
    }
    for step in 0..length {
        sync_cube();
        let time = length - 1 - step;
        let slot = slot_at(start, length, time);
        for u in range_stepped(thread, hidden, threads) {
            let at = slot * width + u;
            let (first, second, candidate) = (gates[at], gates[at + hidden], gates[at + 2 * hidden]);
            let d_state =
                upstream[slot * hidden + u] + shares[u] + shares[hidden + u] + shares[2 * hidden + u];
            let mut previous = 0.0f32;
            if time > 0 {
                let before = slot_at(start, length, time - 1) * hidden + u;
                if lstm {
                    previous = memory[before];
                } else {
                    previous = states[before];
                }
            }
            if lstm {
                let d_state = d_state + shares[3 * hidden + u];
                let (output, squashed) = (gates[at + 3 * hidden], memory[slot * hidden + u].tanh());
                let d_cell = carried[u] + d_state * output * (1.0f32 - squashed * squashed);
                d_recurrent[u] = d_cell * candidate * first * (1.0f32 - first);
                d_recurrent[hidden + u] = d_cell * previous * second * (1.0f32 - second);
                d_recurrent[2 * hidden + u] = d_cell * first * (1.0f32 - candidate * candidate);
                d_recurrent[3 * hidden + u] = d_state * squashed * output * (1.0f32 - output);
                gates[at + 2 * hidden] = d_recurrent[2 * hidden + u];
                gates[at + 3 * hidden] = d_recurrent[3 * hidden + u];
                carried[u] = d_cell * second;
            } else {
                let d_state = d_state + carried[u];
                let d_candidate = d_state * (1.0f32 - second) * (1.0f32 - candidate * candidate);
                d_recurrent[u] = d_candidate * memory[slot * hidden + u] * first * (1.0f32 - first);
                d_recurrent[hidden + u] = d_state * (previous - candidate) * second * (1.0f32 - second);
                d_recurrent[2 * hidden + u] = d_candidate * first;
                gates[at + 2 * hidden] = d_candidate;
                memory[slot * hidden + u] = d_candidate * first;
                carried[u] = d_state * second;
            }
            gates[at] = d_recurrent[u];
            gates[at + hidden] = d_recurrent[hidden + u];
        }
        sync_cube();
        for j in range_stepped(thread, width, threads) {
            let gate = j - j % hidden;
            shares[j] =
                column_product(&d_recurrent, gate, weight, (base + gate) * hidden + j % hidden, hidden);
        }
    }
}

/// The grid, the block and the sequences' first rows.
fn layout(layer: &Layer, any: &Buffer) -> (CubeCount, CubeDim, BufferArg) {
    let blocks = CubeCount::Static(layer.spans.count() as u32, layer.directions as u32, 1);
    let threads = layer.gate_width().next_multiple_of(32).min(1024);
    (blocks, CubeDim::new_1d(threads as u32), any.offsets(&layer.spans))
}

pub(crate) fn recur_forward(
    layer: &Layer,
    projected: crate::Matrix,
    weight: crate::Matrix,
    bias: crate::Matrix,
) -> Trace {
    let ([rows, stacked], hidden) = (projected.dims(), layer.hidden);
    let weight =
        weight.reshape([stacked / hidden, hidden, hidden]).swap_dims(1, 2).reshape([stacked, hidden]);
    let [projected, weight, bias] = [projected, weight, bias].map(Buffer::new);
    let gates = projected.beside([rows, stacked]);
    let [memory, states] = [(); 2].map(|()| projected.beside([rows, layer.directions * hidden]));
    let (blocks, threads, offsets) = layout(layer, &projected);
    #[expect(unsafe_code)]
    // SAFETY: `recur` checked every shape against the spans, and the kernel indexes within them.
    unsafe {
        forward_kernel::launch_unchecked(
            projected.client(),
            blocks,
            threads,
            projected.argument(),
            weight.argument(),
            bias.argument(),
            offsets,
            gates.argument(),
            memory.argument(),
            states.argument(),
            hidden,
            layer.cell == Cell::Lstm,
        );
    }
    Trace { gates: gates.into_matrix(), memory: memory.into_matrix(), states: states.into_matrix() }
}

pub(crate) fn recur_backward(
    layer: &Layer,
    trace: Trace,
    weight: crate::Matrix,
    gradient: crate::Matrix,
) -> Trace {
    let [gates, memory, states, weight, gradient] =
        [trace.gates, trace.memory, trace.states, weight, gradient].map(Buffer::new);
    let (blocks, threads, offsets) = layout(layer, &gates);
    #[expect(unsafe_code)]
    // SAFETY: the shapes are those of the forward pass, and only the trace holds what is overwritten.
    unsafe {
        backward_kernel::launch_unchecked(
            gates.client(),
            blocks,
            threads,
            gradient.argument(),
            weight.argument(),
            states.argument(),
            offsets,
            gates.argument(),
            memory.argument(),
            layer.hidden,
            layer.cell == Cell::Lstm,
        );
    }
    Trace { gates: gates.into_matrix(), memory: memory.into_matrix(), states: states.into_matrix() }
}
