//! LSTM and GRU layers, by one of two kernels. The choice depends on the layer's width alone.

mod by_sequence;
mod by_step;

use cubecl::prelude::*;

use super::{RecurrentLayer, SavedForBackward};
use crate::{
    Matrix, RecurrentCell,
    gpu::{
        buffer::Buffer,
        cells::{gru_backward, gru_forward, lstm_backward, lstm_forward},
    },
    path::is_plain,
};

/// Up to this many units, one multiprocessor reads all the weights in less time than a launch takes.
const WIDEST_BY_SEQUENCE: usize = 128;

/// A [`SavedForBackward`] as the kernels take it. A *slot* is one token in one direction.
#[derive(CubeLaunch, CubeType)]
struct Slots {
    gates: Box<[f32]>,
    memory: Box<[f32]>,
    states: Box<[f32]>,
    #[cube(comptime)]
    hidden: usize,
    #[cube(comptime)]
    gate_count: usize,
}

/// One sequence, in the direction of its block.
#[derive(CubeType)]
struct Walk {
    start: usize,
    length: usize,
}

#[cube]
fn slot_at(walk: &Walk, time: usize) -> usize {
    let direction = CUBE_POS_Z as usize;
    let row = walk.start + select(direction == 0, time, walk.length - 1 - time);
    row * CUBE_COUNT_Z as usize + direction
}

/// What the cell carried into `time`: an LSTM's cell state, or a GRU's state.
#[cube]
fn carried_into(slots: &Slots, walk: &Walk, time: usize, unit: usize) -> f32 {
    let mut carried = 0.0f32;
    if time > 0 {
        let at = slot_at(walk, time - 1) * slots.hidden + unit;
        carried = if comptime!(slots.gate_count == 4) { slots.memory[at] } else { slots.states[at] };
    }
    carried
}

/// One step of one unit, given each gate's `recurrent` share. Gives the new state.
#[cube]
fn advance(slots: &mut Slots, walk: &Walk, time: usize, unit: usize, recurrent: &Array<f32>) -> f32 {
    let (slot, hidden, carried) =
        (slot_at(walk, time), slots.hidden, carried_into(&*slots, walk, time, unit));
    let (at, own) = (slot * slots.gate_count * hidden + unit, slot * hidden + unit);
    if comptime!(slots.gate_count == 4) {
        let (state, cell) = lstm_forward(&mut slots.gates, at, hidden, recurrent, carried);
        slots.memory[own] = cell;
        slots.states[own] = state;
    } else {
        slots.memory[own] = recurrent[2];
        slots.states[own] = gru_forward(&mut slots.gates, at, hidden, recurrent, carried);
    }
    slots.states[own]
}

/// The backward pass of [`advance`]. It takes and gives the gradient of what the cell carries.
#[cube]
fn pull_back(slots: &mut Slots, walk: &Walk, time: usize, unit: usize, d_state: f32, d_carried: f32) -> f32 {
    let (slot, hidden, carried) =
        (slot_at(walk, time), slots.hidden, carried_into(&*slots, walk, time, unit));
    let (at, own) = (slot * slots.gate_count * hidden + unit, slot * hidden + unit);
    let memory = slots.memory[own];
    if comptime!(slots.gate_count == 4) {
        lstm_backward(&mut slots.gates, at, hidden, carried, memory, d_state, d_carried)
    } else {
        let (d_term, d_skip) =
            gru_backward(&mut slots.gates, at, hidden, carried, memory, d_state + d_carried);
        slots.memory[own] = d_term;
        d_skip
    }
}

/// After [`pull_back`], the gradient of one gate's recurrent share.
#[cube]
fn d_recurrent(slots: &Slots, slot: usize, gate: usize, unit: usize) -> f32 {
    if comptime!(slots.gate_count == 3) && gate == 2 {
        slots.memory[slot * slots.hidden + unit]
    } else {
        slots.gates[(slot * slots.gate_count + gate) * slots.hidden + unit]
    }
}

/// One layer's trace on the device.
struct DeviceTrace<'a> {
    layer: &'a RecurrentLayer,
    /// Gates, memory and states.
    buffers: [Buffer; 3],
}

impl DeviceTrace<'_> {
    fn client(&self) -> &Client {
        self.buffers[0].client()
    }

    fn slots(&self) -> SlotsLaunch {
        let [gates, memory, states] = self.buffers.each_ref().map(Buffer::argument);
        SlotsLaunch::new(gates, memory, states, self.layer.hidden, RecurrentCell::gates(self.layer.cell))
    }

    fn is_by_sequence(&self) -> bool {
        self.layer.hidden <= WIDEST_BY_SEQUENCE || is_plain()
    }

    fn into_trace(self) -> SavedForBackward {
        let [gates, memory, states] = self.buffers.map(Buffer::into_matrix);
        SavedForBackward { gates, memory, states }
    }
}

/// Each gate's square matrix, transposed.
fn transposed(weight: Matrix) -> Buffer {
    let [stacked, hidden] = weight.dims();
    Buffer::new(weight.reshape([stacked / hidden, hidden, hidden]).swap_dims(1, 2))
}

pub(crate) fn recur_forward(
    layer: &RecurrentLayer,
    projected: Matrix,
    weight: Matrix,
    bias: Matrix,
) -> SavedForBackward {
    let (gates, bias) = (Buffer::owned(projected), Buffer::new(bias));
    let [memory, states] =
        [(); 2].map(|()| gates.new_empty([layer.spans.rows(), layer.directions * layer.hidden]));
    let on_device = DeviceTrace { layer, buffers: [gates, memory, states] };
    if on_device.is_by_sequence() {
        by_sequence::forward(&on_device, &transposed(weight), &bias);
    } else {
        by_step::forward(&on_device, &Buffer::new(weight), &bias);
    }
    on_device.into_trace()
}

pub(crate) fn recur_backward(
    layer: &RecurrentLayer,
    trace: SavedForBackward,
    weight: Matrix,
    gradient: Matrix,
) -> SavedForBackward {
    let on_device =
        DeviceTrace { layer, buffers: [trace.gates, trace.memory, trace.states].map(Buffer::new) };
    if on_device.is_by_sequence() {
        by_sequence::backward(&on_device, &Buffer::new(weight), &Buffer::new(gradient));
    } else {
        by_step::backward(&on_device, &transposed(weight), &Buffer::new(gradient));
    }
    on_device.into_trace()
}
