//! Runs the sequences of a batch in step, so that they share each read of the recurrent weights.
//!
//! A thread takes one direction of a group of sequences, longest first: those still running at any
//! step are then a prefix of the group.

use std::cmp::Reverse;

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::{RecurrentLayer, SavedForBackward};
use crate::{
    Matrix, RecurrentCell,
    cpu::{
        Host,
        cells::{self, Token},
        instructions,
        packed::Packed,
    },
};

/// One direction of some sequences. Each sequence lists its steps in the order they are taken.
struct SequenceGroup<Step> {
    direction: usize,
    sequences: Vec<Vec<Step>>,
}

impl<Step> SequenceGroup<Step> {
    fn running(&self, time: usize) -> usize {
        self.sequences.partition_point(|steps| steps.len() > time)
    }
}

/// Deals `steps`, which alternate between the directions token by token, to the threads.
fn divide_among_threads<Step>(
    layer: &RecurrentLayer,
    mut steps: impl Iterator<Item = Step>,
) -> Vec<SequenceGroup<Step>> {
    let mut by_direction: Vec<Vec<Vec<Step>>> = (0..layer.directions).map(|_| Vec::new()).collect();
    for span in layer.spans.iter() {
        let mut sequences: Vec<Vec<Step>> =
            by_direction.iter().map(|_| Vec::with_capacity(span.len())).collect();
        for (index, step) in steps.by_ref().take(span.len() * layer.directions).enumerate() {
            sequences[index % layer.directions].push(step);
        }
        sequences.iter_mut().skip(1).for_each(|backwards| backwards.reverse());
        by_direction.iter_mut().zip(sequences).for_each(|(all, sequence)| all.push(sequence));
    }
    let shares = (rayon::current_num_threads() / layer.directions).clamp(1, layer.spans.count());
    let mut groups: Vec<SequenceGroup<Step>> = (0..layer.directions * shares)
        .map(|index| SequenceGroup { direction: index / shares, sequences: Vec::new() })
        .collect();
    for (direction, mut sequences) in by_direction.into_iter().enumerate() {
        sequences.sort_by_key(|steps| Reverse(steps.len()));
        for (rank, sequence) in sequences.into_iter().enumerate() {
            groups[direction * shares + rank % shares].sequences.push(sequence);
        }
    }
    groups
}

fn tokens<'a>(
    layer: &RecurrentLayer,
    gates: &'a mut [f32],
    memory: &'a mut [f32],
) -> impl Iterator<Item = Token<'a>> + use<'a> {
    let pairs = gates.chunks_exact_mut(layer.gate_width()).zip(memory.chunks_exact_mut(layer.hidden));
    pairs.map(|(gates, memory)| Token { gates, memory })
}

pub(crate) fn recur_forward(
    layer: &RecurrentLayer,
    projected: Matrix,
    weight: Matrix,
    bias: Matrix,
) -> SavedForBackward {
    let (mut gates, weight, bias) = (Host::new(projected), Host::new(weight), Host::new(bias));
    let [mut memory, mut states] = [(); 2].map(|()| Host::zeros(gates.rows, layer.directions * layer.hidden));
    let steps = tokens(layer, &mut gates, &mut memory).zip(states.chunks_exact_mut(layer.hidden));
    divide_among_threads(layer, steps).into_par_iter().for_each(|group| {
        let first = group.direction * layer.gate_width();
        let (weight, bias) = (&weight[first * layer.hidden..], &bias[first..][..layer.gate_width()]);
        instructions().dispatch(Forward { layer, weight, bias, group });
    });
    SavedForBackward {
        gates: gates.into_matrix(),
        memory: memory.into_matrix(),
        states: states.into_matrix(),
    }
}

struct Forward<'a> {
    layer: &'a RecurrentLayer,
    weight: &'a [f32],
    bias: &'a [f32],
    group: SequenceGroup<(Token<'a>, &'a mut [f32])>,
}

impl WithSimd for Forward<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { layer, weight, bias, mut group } = self;
        let (hidden, count) = (layer.hidden, group.sequences.len());
        let packed = Packed::new(simd, hidden, layer.gate_width(), |unit, gate| weight[gate * hidden + unit]);
        let (mut states, mut cells) = (vec![0.0; count * hidden], vec![0.0; count * hidden]);
        let mut recurrent = vec![0.0; count * packed.stride];
        for time in 0..group.sequences[0].len() {
            let running = group.running(time);
            packed.multiply(&states[..running * hidden], &mut recurrent);
            for (row, steps) in group.sequences[..running].iter_mut().enumerate() {
                let (token, output) = &mut steps[time];
                let recurrent = &mut recurrent[row * packed.stride..];
                for (value, bias) in recurrent.iter_mut().zip(bias) {
                    *value += bias;
                }
                let state = &mut states[row * hidden..][..hidden];
                match layer.cell {
                    RecurrentCell::Lstm => {
                        cells::lstm_forward(token, recurrent, state, &mut cells[row * hidden..])
                    }
                    RecurrentCell::Gru => cells::gru_forward(token, recurrent, state),
                }
                output.copy_from_slice(state);
            }
        }
    }
}

pub(crate) fn recur_backward(
    layer: &RecurrentLayer,
    trace: SavedForBackward,
    weight: Matrix,
    gradient: Matrix,
) -> SavedForBackward {
    let [mut gates, mut memory, states, weight, gradient] =
        [trace.gates, trace.memory, trace.states, weight, gradient].map(Host::new);
    let steps = tokens(layer, &mut gates, &mut memory)
        .zip(states.chunks_exact(layer.hidden).zip(gradient.chunks_exact(layer.hidden)))
        .map(|(token, (state, upstream))| BackwardStep { token, state, upstream });
    divide_among_threads(layer, steps).into_par_iter().for_each(|group| {
        let weight = &weight[group.direction * layer.gate_width() * layer.hidden..];
        instructions().dispatch(Backward { layer, weight, group });
    });
    SavedForBackward {
        gates: gates.into_matrix(),
        memory: memory.into_matrix(),
        states: states.into_matrix(),
    }
}

struct BackwardStep<'a> {
    token: Token<'a>,
    state: &'a [f32],
    upstream: &'a [f32],
}

struct Backward<'a> {
    layer: &'a RecurrentLayer,
    weight: &'a [f32],
    group: SequenceGroup<BackwardStep<'a>>,
}

impl WithSimd for Backward<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { layer, weight, mut group } = self;
        let (hidden, width, count) = (layer.hidden, layer.gate_width(), group.sequences.len());
        let packed = Packed::new(simd, width, hidden, |gate, unit| weight[gate * hidden + unit]);
        let (mut d_states, mut carried) = (vec![0.0; count * packed.stride], vec![0.0; count * hidden]);
        let (mut d_recurrent, zeros) = (vec![0.0; count * width], vec![0.0; hidden]);
        for time in (0..group.sequences[0].len()).rev() {
            let running = group.running(time);
            for (row, steps) in group.sequences[..running].iter_mut().enumerate() {
                let (earlier, rest) = steps.split_at_mut(time);
                let (previous, BackwardStep { token, upstream, .. }) = (earlier.last(), &mut rest[0]);
                let d_state = &mut d_states[row * packed.stride..][..hidden];
                for (sum, upstream) in d_state.iter_mut().zip(*upstream) {
                    *sum += upstream;
                }
                let (carried, d_recurrent) =
                    (&mut carried[row * hidden..], &mut d_recurrent[row * width..][..width]);
                match layer.cell {
                    RecurrentCell::Lstm => {
                        let cell = previous.map_or(&zeros[..], |step| &*step.token.memory);
                        cells::lstm_backward(token, cell, d_state, carried, d_recurrent);
                    }
                    RecurrentCell::Gru => {
                        let state = previous.map_or(&zeros[..], |step| step.state);
                        cells::gru_backward(token, state, d_state, carried, d_recurrent);
                    }
                }
            }
            packed.multiply(&d_recurrent[..running * width], &mut d_states);
        }
    }
}
