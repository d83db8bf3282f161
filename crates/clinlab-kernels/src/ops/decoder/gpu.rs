//! The attentive GRU, a time step at a time over a padded batch.
//!
//! Each buffer has a block of rows for each step, and in it a row for each sequence. States and contexts have one more
//! block before those, for the initial ones. Steps past a sequence's end get no gradient, and so add nothing to any.

use std::ops::Range;

use cubecl::prelude::*;

use crate::{
    AttentiveGru, Matrix, Precision, RowMap,
    function::differentiable,
    gpu::{
        buffer::Buffer,
        cells::{gru_backward, gru_forward},
        grid::{block, own_value, per_value},
        product::View,
        sums::sum_columns,
    },
    ops::{
        attention::gpu::{Attention, Gradients, MaskedSoftmax},
        gather::gpu::gather_buffer,
    },
};

/// One step's share of the buffers that both passes use.
#[derive(CubeLaunch, CubeType)]
struct Step {
    gates: Box<[f32]>,
    recurrent: Box<[f32]>,
    states: Box<[f32]>,
    first_row: usize,
    sequences: usize,
    memories: usize,
    hidden: usize,
}

/// A state is the query of each memory, so `queries` gets a copy for each.
#[cube(launch)]
fn decoder_cell_kernel(step: &mut Step, bias: &[f32], queries: &mut [f32]) {
    let hidden = step.hidden;
    if own_value() < step.sequences * hidden {
        let (row, unit) = (step.first_row + own_value() / hidden, own_value() % hidden);
        let at = 3 * row * hidden + unit;
        let mut recurrent = Array::<f32>::new(3usize);
        #[unroll]
        for gate in 0..3usize {
            recurrent[gate] = step.recurrent[at + gate * hidden] + bias[gate * hidden + unit];
        }
        step.recurrent[at + 2 * hidden] = recurrent[2];
        let previous = step.states[row * hidden + unit];
        let state = gru_forward(&mut step.gates, at, hidden, &recurrent, previous);
        step.states[(row + step.sequences) * hidden + unit] = state;
        for memory in 0..step.memories {
            queries[(row * step.memories + memory) * hidden + unit] = state;
        }
    }
}

/// Turns the gates and their recurrent shares into their gradients. `d_queries` is of this step alone.
#[cube(launch)]
fn decoder_cell_backward_kernel(step: &mut Step, d_queries: &[f32], d_states: &mut [f32]) {
    let hidden = step.hidden;
    if own_value() < step.sequences * hidden {
        let (sequence, unit) = (own_value() / hidden, own_value() % hidden);
        let row = step.first_row + sequence;
        let at = 3 * row * hidden + unit;
        let mut d_state = d_states[(row + step.sequences) * hidden + unit];
        for memory in 0..step.memories {
            d_state += d_queries[(sequence * step.memories + memory) * hidden + unit];
        }
        let (previous, term) = (step.states[row * hidden + unit], step.recurrent[at + 2 * hidden]);
        let (d_term, d_skip) = gru_backward(&mut step.gates, at, hidden, previous, term, d_state);
        step.recurrent[at] = step.gates[at];
        step.recurrent[at + hidden] = step.gates[at + hidden];
        step.recurrent[at + 2 * hidden] = d_term;
        d_states[row * hidden + unit] += d_skip;
    }
}

struct Decoder {
    layout: AttentiveGru,
    feedback: View,
    weight: View,
    /// Over a matrix for each memory of each sequence, which `padding` fills.
    attention: Attention,
    padding: RowMap,
    gates: Buffer,
    recurrent: Buffer,
    states: Buffer,
    contexts: Buffer,
    queries: Buffer,
}

impl AttentiveGru {
    /// The rows of so many steps.
    fn rows_of(&self, steps: Range<usize>) -> Range<usize> {
        steps.start * self.spans.count()..steps.end * self.spans.count()
    }

    /// From packed rows to blocks by time step, after `skipped` blocks of zeros.
    fn by_step(&self, skipped: usize) -> RowMap {
        let row = |span: Range<usize>, block: usize| span.clone().nth(block.checked_sub(skipped)?);
        let blocks = 0..skipped + self.spans.longest();
        RowMap::picking(
            self.spans.rows(),
            blocks.flat_map(|block| self.spans.iter().map(move |span| row(span, block))),
        )
    }
}

/// The first `hidden` columns and the others, with their rows as `map` says.
fn states_and_contexts(both: Matrix, hidden: usize, map: &RowMap) -> [Buffer; 2] {
    [0..hidden, hidden..both.dims()[1]]
        .map(|columns| gather_buffer(&Buffer::new(both.clone().narrow(1, columns.start, columns.len())), map))
}

fn side_by_side(buffers: [&Buffer; 2], map: &RowMap) -> Matrix {
    Matrix::cat(buffers.map(|buffer| gather_buffer(buffer, map).into_matrix()).into(), 1)
}

impl Decoder {
    fn new(layout: &AttentiveGru, [projected, initial, feedback, weight, keys, values]: [Matrix; 6]) -> Self {
        let (count, hidden) = (layout.spans.count(), weight.dims()[1]);
        let memories = layout.memories.concat();
        let longest = memories.iter().map(Range::len).max().unwrap_or(1);
        let positions =
            memories.iter().flat_map(|memory| (0..longest).map(|place| memory.clone().nth(place)));
        let padding = RowMap::picking(keys.dims()[0], positions);
        let [keys, values] = [keys, values].map(|packed| {
            let shape = [memories.len(), longest, packed.dims()[1]];
            View::new(&gather_buffer(&Buffer::new(packed), &padding), shape)
        });
        let softmax = MaskedSoftmax::over(keys.buffer.indices(memories.iter().map(Range::len)));
        let first_block =
            layout.rows_of(0..layout.spans.longest() + 1).map(|row| (row < count).then_some(row));
        let [states, contexts] = states_and_contexts(initial, hidden, &RowMap::picking(count, first_block));
        let gates = gather_buffer(&Buffer::new(projected), &layout.by_step(0));
        Self {
            layout: layout.clone(),
            feedback: View::of(feedback),
            weight: View::of(weight),
            attention: Attention { keys, values, softmax, precision: layout.precision.without_bf16() },
            padding,
            recurrent: gates.new_empty::<2>(gates.dims()),
            queries: gates.new_empty([layout.spans.longest() * memories.len(), hidden]),
            gates,
            states,
            contexts,
        }
    }

    fn precision(&self) -> Precision {
        self.attention.precision
    }

    /// One block of `buffer`, as a matrix.
    fn block(&self, buffer: &Buffer, index: usize) -> View {
        View::whole(buffer).rows(self.layout.rows_of(index..index + 1))
    }

    /// One block of `buffer`, as a matrix of one row of this `width` for each memory of each sequence.
    fn by_memory(&self, buffer: &Buffer, index: usize, width: usize) -> View {
        let count = self.attention.keys.shape[0];
        View::new(buffer, [buffer.len() / width, 1, width]).matrices(index * count..(index + 1) * count)
    }

    fn step(&self, time: usize) -> (CubeCount, StepLaunch) {
        let (count, hidden) = (self.layout.spans.count(), self.weight.shape[2]);
        let [gates, recurrent, states] = [&self.gates, &self.recurrent, &self.states].map(Buffer::argument);
        let step = StepLaunch::new(
            gates,
            recurrent,
            states,
            time * count,
            count,
            self.layout.memories[0].len(),
            hidden,
        );
        (per_value(count * hidden), step)
    }

    fn forward(&self, bias: &Buffer) -> Matrix {
        let (hidden, width) = (self.attention.keys.shape[2], self.attention.values.shape[2]);
        for time in 0..self.layout.spans.longest() {
            let (states, contexts) = (self.block(&self.states, time), self.block(&self.contexts, time));
            self.block(&self.recurrent, time).set_product(
                &states,
                &self.weight.transposed(),
                self.precision(),
            );
            self.block(&self.gates, time).add_product(
                &contexts,
                &self.feedback.transposed(),
                self.precision(),
            );
            let (blocks, step) = self.step(time);
            decoder_cell_kernel::launch(
                bias.client(),
                blocks,
                block(),
                step,
                bias.argument(),
                self.queries.argument(),
            );
            let queries = self.by_memory(&self.queries, time, hidden);
            self.attention.forward(&queries, &self.by_memory(&self.contexts, time + 1, width));
        }
        side_by_side([&self.states, &self.contexts], &self.layout.by_step(1).transposed())
    }

    fn backward(self, gradient: Matrix) -> [Matrix; 7] {
        let Self { layout, attention, gates, .. } = &self;
        let ([memories, positions, hidden], width) = (attention.keys.shape, attention.values.shape[2]);
        let (count, steps) = (layout.spans.count(), layout.spans.longest());
        let [d_states, d_contexts] = states_and_contexts(gradient, hidden, &layout.by_step(1));
        let [d_keys, d_values] =
            [hidden, width].map(|width| gates.zeros_beside([memories * positions, width]));
        let d_queries = gates.new_empty([memories, hidden]);
        for time in (0..steps).rev() {
            let gradients = Gradients {
                queries: &self.by_memory(&d_queries, 0, hidden),
                keys: &View::new(&d_keys, attention.keys.shape),
                values: &View::new(&d_values, attention.values.shape),
            };
            let upstream = self.by_memory(&d_contexts, time + 1, width);
            attention.backward(&self.by_memory(&self.queries, time, hidden), &upstream, gradients);
            let (blocks, step) = self.step(time);
            decoder_cell_backward_kernel::launch(
                gates.client(),
                blocks,
                block(),
                step,
                d_queries.argument(),
                d_states.argument(),
            );
            self.block(&d_states, time).add_product(
                &self.block(&self.recurrent, time),
                &self.weight,
                self.precision(),
            );
            self.block(&d_contexts, time).add_product(
                &self.block(gates, time),
                &self.feedback,
                self.precision(),
            );
        }

        // One large product for each weight, rather than a small one at each step.
        let d_weight = |d_output: &Buffer, input: &Buffer| {
            let input = View::whole(input).rows(layout.rows_of(0..steps));
            View::whole(d_output).transposed().times::<2>(&input, self.precision()).into_matrix()
        };
        let unpadding = self.padding.transposed();
        [
            gather_buffer(gates, &layout.by_step(0).transposed()).into_matrix(),
            side_by_side([&d_states, &d_contexts], &RowMap::picking((steps + 1) * count, 0..count)),
            d_weight(gates, &self.contexts),
            d_weight(&self.recurrent, &self.states),
            sum_columns(&self.recurrent, None).into_matrix(),
            gather_buffer(&d_keys, &unpadding).into_matrix(),
            gather_buffer(&d_values, &unpadding).into_matrix(),
        ]
    }
}

/// The operands are those of [`DecoderOperands`](crate::DecoderOperands), in order.
pub(crate) fn attentive_gru(layout: &AttentiveGru, operands: [Matrix; 7]) -> Matrix {
    differentiable(operands, |[projected, initial, feedback, weight, bias, keys, values]| {
        let decoder = Decoder::new(layout, [projected, initial, feedback, weight, keys, values]);
        (decoder.forward(&Buffer::new(bias)), move |gradient| decoder.backward(gradient))
    })
}
