//! An attentive GRU. As in a plain recurrence, a thread runs a group of sequences in step, longest first.

use std::{cmp::Reverse, ops::Range};

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use crate::{
    AttentiveGru, Matrix,
    cpu::{
        Host,
        cells::{self, Token},
        instructions, math,
        packed::Packed,
        product::{View, set_product},
    },
};

/// What every step reads.
struct DecoderInputs {
    layout: AttentiveGru,
    feedback: Host,
    weight: Host,
    keys: Host,
    values: Host,
}

pub(crate) struct Decoder {
    fixed: DecoderInputs,
    initial: Host,
    gates: Host,
    /// The recurrent term of each step's candidate.
    terms: Host,
    output: Matrix,
}

/// One sequence's share of the work. `Own` is what only one of the two passes needs.
struct DecodedSequence<'a, Own> {
    memories: &'a [Range<usize>],
    initial: &'a [f32],
    steps: Vec<Token<'a>>,
    own: Own,
}

impl DecoderInputs {
    fn hidden(&self) -> usize {
        self.weight.width
    }

    /// The width of a state with its contexts.
    fn width(&self) -> usize {
        self.hidden() + self.feedback.width
    }

    /// Deals the sequences to the threads. `own` is asked for each in order.
    fn groups<'a, Own>(
        &'a self,
        (initial, gates, terms): (&'a [f32], &'a mut [f32], &'a mut [f32]),
        mut own: impl FnMut(Range<usize>) -> Own,
    ) -> Vec<Vec<DecodedSequence<'a, Own>>> {
        let rows = gates.chunks_exact_mut(3 * self.hidden()).zip(terms.chunks_exact_mut(self.hidden()));
        let mut tokens = rows.map(|(gates, memory)| Token { gates, memory });
        let all = self.layout.spans.iter().zip(&self.layout.memories).zip(initial.chunks_exact(self.width()));
        let mut sequences: Vec<_> = all
            .map(|((span, memories), initial)| DecodedSequence {
                memories,
                initial,
                steps: tokens.by_ref().take(span.len()).collect(),
                own: own(span),
            })
            .collect();
        sequences.sort_by_key(|sequence| Reverse(sequence.steps.len()));
        let shares = rayon::current_num_threads().min(sequences.len());
        let mut groups: Vec<_> = (0..shares).map(|_| Vec::new()).collect();
        sequences.into_iter().enumerate().for_each(|(rank, sequence)| groups[rank % shares].push(sequence));
        groups
    }

    #[inline(always)]
    fn key(&self, position: usize) -> &[f32] {
        &self.keys[position * self.keys.width..][..self.keys.width]
    }

    #[inline(always)]
    fn value(&self, position: usize) -> &[f32] {
        &self.values[position * self.values.width..][..self.values.width]
    }

    #[inline(always)]
    fn attend(&self, state: &[f32], positions: &Range<usize>, weights: &mut Vec<f32>) {
        weights.clear();
        for position in positions.clone() {
            weights.push(math::dot(state, self.key(position)));
        }
        math::softmax(weights);
    }
}

#[inline(always)]
fn add_scaled(sum: &mut [f32], scale: f32, values: &[f32]) {
    for (sum, value) in sum.iter_mut().zip(values) {
        *sum += scale * value;
    }
}

impl Decoder {
    pub fn forward(layout: AttentiveGru, operands: [Matrix; 7]) -> Self {
        let [mut gates, initial, feedback, weight, bias, keys, values] = operands.map(Host::new);
        let fixed = DecoderInputs { layout, feedback, weight, keys, values };
        let [mut terms, mut output] =
            [fixed.hidden(), fixed.width()].map(|width| Host::zeros(gates.rows, width));
        let mut rest = &mut *output;
        let own = |span: Range<usize>| rest.split_off_mut(..span.len() * fixed.width()).expect("its rows");
        fixed.groups((&initial, &mut gates, &mut terms), own).into_par_iter().for_each(|group| {
            instructions().dispatch(Forward { fixed: &fixed, bias: &bias, group });
        });
        Self { fixed, initial, gates, terms, output: output.into_matrix() }
    }

    pub fn output(&self) -> Matrix {
        self.output.clone()
    }

    pub fn backward(self, gradient: Matrix) -> [Matrix; 7] {
        let Self { fixed, initial, mut gates, mut terms, output } = self;
        let (output, gradient, width) = (Host::new(output), Host::new(gradient), fixed.width());
        let mut results: Vec<_> = fixed
            .layout
            .memories
            .iter()
            .map(|memories| {
                let positions: usize = memories.iter().map(Range::len).sum();
                [width, positions * fixed.keys.width, positions * fixed.values.width]
                    .map(|length| vec![0.0; length])
            })
            .collect();
        let mut rest = results.iter_mut();
        let own = |span: Range<usize>| {
            let rows = span.start * width..span.end * width;
            EarlierSteps {
                output: &output[rows.clone()],
                upstream: &gradient[rows],
                results: rest.next().expect("its own"),
            }
        };
        fixed.groups((&initial, &mut gates, &mut terms), own).into_par_iter().for_each(|group| {
            instructions().dispatch(Backward { fixed: &fixed, group });
        });

        let [mut d_initial, mut d_keys, mut d_values] =
            [&initial, &fixed.keys, &fixed.values].map(|it| Host::zeros(it.rows, it.width));
        for (index, ([first, keys, values], memories)) in
            results.iter().zip(&fixed.layout.memories).enumerate()
        {
            d_initial[index * width..][..width].copy_from_slice(first);
            for (all, own) in [(&mut d_keys, keys), (&mut d_values, values)] {
                let width = all.width;
                for (position, row) in memories.iter().cloned().flatten().zip(own.chunks(width)) {
                    add_scaled(&mut all[position * width..], 1.0, row);
                }
            }
        }
        let [d_feedback, d_weight, d_bias] = fixed.parameter_gradients(&initial, &output, &gates, &terms);
        [gates, d_initial, d_feedback, d_weight, d_bias, d_keys, d_values].map(Host::into_matrix)
    }
}

impl DecoderInputs {
    /// One large product for each weight, rather than a small one at each step.
    fn parameter_gradients(
        &self,
        initial: &[f32],
        output: &[f32],
        d_gates: &[f32],
        d_terms: &[f32],
    ) -> [Host; 3] {
        let (hidden, width, mut previous) = (self.hidden(), self.width(), Vec::with_capacity(output.len()));
        for (span, first) in self.layout.spans.iter().zip(initial.chunks(width)) {
            previous.extend_from_slice(first);
            previous.extend_from_slice(&output[span.start * width..(span.end - 1) * width]);
        }
        let (previous, gates) = (View::new(&previous, width), View::new(d_gates, 3 * hidden));
        let [mut d_feedback, mut d_weight] =
            [width - hidden, hidden].map(|inputs| Host::zeros(3 * hidden, inputs));
        set_product(&mut d_feedback, gates.transposed(), previous.columns(hidden, width - hidden));
        let (of_gates, of_term) = d_weight.split_at_mut(2 * hidden * hidden);
        set_product(of_gates, gates.columns(0, 2 * hidden).transposed(), previous.columns(0, hidden));
        set_product(of_term, View::new(d_terms, hidden).transposed(), previous.columns(0, hidden));
        let mut d_bias = Host::zeros(1, 3 * hidden);
        for (gates, term) in d_gates.chunks(3 * hidden).zip(d_terms.chunks(hidden)) {
            add_scaled(&mut d_bias[..2 * hidden], 1.0, gates);
            add_scaled(&mut d_bias[2 * hidden..], 1.0, term);
        }
        [d_feedback, d_weight, d_bias]
    }
}

struct Forward<'a> {
    fixed: &'a DecoderInputs,
    bias: &'a [f32],
    group: Vec<DecodedSequence<'a, &'a mut [f32]>>,
}

impl WithSimd for Forward<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { fixed, bias, mut group } = self;
        let (hidden, width, fed) = (fixed.hidden(), fixed.width(), fixed.feedback.width);
        let (weight, feedback) = (&*fixed.weight, &*fixed.feedback);
        let weight = Packed::new(simd, hidden, 3 * hidden, |unit, gate| weight[gate * hidden + unit]);
        let feedback = Packed::new(simd, fed, 3 * hidden, |unit, gate| feedback[gate * fed + unit]);
        let mut states: Vec<_> = group.iter().flat_map(|one| &one.initial[..hidden]).copied().collect();
        let mut contexts: Vec<_> = group.iter().flat_map(|one| &one.initial[hidden..]).copied().collect();
        let (stride, mut weights) = (weight.stride, Vec::new());
        let [mut recurrent, mut fed_back] = [(); 2].map(|()| vec![0.0; group.len() * stride]);
        for time in 0..group[0].steps.len() {
            let running = group.partition_point(|one| one.steps.len() > time);
            weight.multiply(&states[..running * hidden], &mut recurrent);
            feedback.multiply(&contexts[..running * fed], &mut fed_back);
            for (row, sequence) in group[..running].iter_mut().enumerate() {
                let (token, recurrent) = (&mut sequence.steps[time], &mut recurrent[row * stride..]);
                let (state, contexts) =
                    (&mut states[row * hidden..][..hidden], &mut contexts[row * fed..][..fed]);
                add_scaled(token.gates, 1.0, &fed_back[row * stride..]);
                add_scaled(recurrent, 1.0, bias);
                cells::gru_forward(token, recurrent, state);
                contexts.fill(0.0);
                for (context, positions) in
                    contexts.chunks_exact_mut(fixed.values.width).zip(sequence.memories)
                {
                    fixed.attend(state, positions, &mut weights);
                    for (position, &weight) in positions.clone().zip(&weights) {
                        add_scaled(context, weight, fixed.value(position));
                    }
                }
                let output = &mut sequence.own[time * width..][..width];
                output[..hidden].copy_from_slice(state);
                output[hidden..].copy_from_slice(contexts);
            }
        }
    }
}

struct EarlierSteps<'a> {
    output: &'a [f32],
    upstream: &'a [f32],
    /// The gradients of the initial row, and of the sequence's own keys and values.
    results: &'a mut [Vec<f32>; 3],
}

struct Backward<'a> {
    fixed: &'a DecoderInputs,
    group: Vec<DecodedSequence<'a, EarlierSteps<'a>>>,
}

impl WithSimd for Backward<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { fixed, mut group } = self;
        let (hidden, width, fed, depth) =
            (fixed.hidden(), fixed.width(), fixed.feedback.width, fixed.values.width);
        let (weight, feedback) = (&*fixed.weight, &*fixed.feedback);
        let weight = Packed::new(simd, 3 * hidden, hidden, |gate, unit| weight[gate * hidden + unit]);
        let feedback = Packed::new(simd, 3 * hidden, fed, |gate, unit| feedback[gate * fed + unit]);
        let [mut d_states, mut d_contexts, mut skipped, mut d_recurrent, mut d_gates] =
            [weight.stride, feedback.stride, hidden, 3 * hidden, 3 * hidden]
                .map(|length| vec![0.0; group.len() * length]);
        let (mut weights, mut slopes) = (Vec::new(), Vec::new());
        for time in (0..group[0].steps.len()).rev() {
            let running = group.partition_point(|one| one.steps.len() > time);
            for (row, DecodedSequence { memories, initial, steps, own }) in
                group[..running].iter_mut().enumerate()
            {
                let (state, upstream) =
                    (&own.output[time * width..][..hidden], &own.upstream[time * width..][..width]);
                let d_state = &mut d_states[row * weight.stride..][..hidden];
                let d_contexts = &mut d_contexts[row * feedback.stride..][..fed];
                add_scaled(d_state, 1.0, upstream);
                add_scaled(d_contexts, 1.0, &upstream[hidden..]);
                let ([_, d_keys, d_values], mut place) = (&mut *own.results, 0);
                for (d_context, positions) in d_contexts.chunks_exact(depth).zip(*memories) {
                    fixed.attend(state, positions, &mut weights);
                    slopes.clear();
                    for position in positions.clone() {
                        slopes.push(math::dot(d_context, fixed.value(position)));
                    }
                    let mean = math::dot(&slopes, &weights);
                    for ((position, &weight), slope) in positions.clone().zip(&weights).zip(&slopes) {
                        let d_score = weight * (slope - mean);
                        add_scaled(d_state, d_score, fixed.key(position));
                        add_scaled(&mut d_keys[place * hidden..], d_score, state);
                        add_scaled(&mut d_values[place * depth..], weight, d_context);
                        place += 1;
                    }
                }
                let previous = if time == 0 { *initial } else { &own.output[(time - 1) * width..] };
                let gates = row * 3 * hidden..(row + 1) * 3 * hidden;
                cells::gru_backward(
                    &mut steps[time],
                    previous,
                    d_state,
                    &mut skipped[row * hidden..],
                    &mut d_recurrent[gates.clone()],
                );
                d_gates[gates].copy_from_slice(steps[time].gates);
            }
            weight.multiply(&d_recurrent[..running * 3 * hidden], &mut d_states);
            feedback.multiply(&d_gates[..running * 3 * hidden], &mut d_contexts);
        }
        for (row, sequence) in group.iter_mut().enumerate() {
            let (d_state, d_context) = sequence.own.results[0].split_at_mut(hidden);
            d_state.copy_from_slice(&skipped[row * hidden..][..hidden]);
            add_scaled(d_state, 1.0, &d_states[row * weight.stride..]);
            d_context.copy_from_slice(&d_contexts[row * feedback.stride..][..fed]);
        }
    }
}
