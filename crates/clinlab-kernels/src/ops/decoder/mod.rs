//! A GRU that attends to its memories after each step, and is fed what it found.

mod cpu;
#[cfg(feature = "gpu")]
mod gpu;

use std::ops::Range;

use burn::tensor::activation::{sigmoid, softmax};

use crate::{Matrix, Precision, RowMap, Spans, function::differentiable, gather, path::Path, tanh};

/// The operands of an [`AttentiveGru`] with `h` units, and `m` memories whose values are `v` wide.
#[derive(Clone)]
pub struct DecoderOperands {
    /// `[tokens, 3h]`: the inputs' share of each gate.
    pub projected: Matrix,
    /// `[sequences, h + m·v]`: each one's state and contexts before its first step.
    pub initial: Matrix,
    /// `[3h, m·v]`: the weight of the last contexts, which count as input.
    pub feedback: Matrix,
    /// `[3h, h]`: the recurrent weight.
    pub weight: Matrix,
    /// `[1, 3h]`: its bias.
    pub bias: Matrix,
    /// `[positions, h]`: a position's score is its key times the new state.
    pub keys: Matrix,
    /// `[positions, v]`.
    pub values: Matrix,
}

impl DecoderOperands {
    fn in_order(self) -> [Matrix; 7] {
        [self.projected, self.initial, self.feedback, self.weight, self.bias, self.keys, self.values]
    }
}

/// The layout of one batch.
#[derive(Clone)]
pub struct AttentiveGru {
    /// The steps of each sequence.
    pub spans: Spans,
    /// For each sequence, the positions in each of its memories. All have equally many, and none is empty.
    pub memories: Vec<Vec<Range<usize>>>,
    /// How a GPU multiplies.
    pub precision: Precision,
}

impl AttentiveGru {
    /// Each step's state and contexts: `[tokens, h + m·v]`.
    pub fn apply(&self, operands: DecoderOperands) -> Matrix {
        match Path::of(&operands.keys) {
            Path::Cpu => differentiable(operands.in_order(), |operands| {
                let decoder = cpu::Decoder::forward(self.clone(), operands);
                (decoder.output(), move |gradient| decoder.backward(gradient))
            }),
            #[cfg(feature = "gpu")]
            Path::Gpu => gpu::attentive_gru(self, operands.in_order()),
            Path::Plain => self.apply_padded(operands),
        }
    }

    /// [`AttentiveGru::apply`] from burn's own operations on a padded batch.
    pub fn apply_padded(&self, operands: DecoderOperands) -> Matrix {
        let DecoderOperands { projected, initial, feedback, weight, bias, keys, values } = operands;
        let (count, longest, hidden) = (self.spans.count(), self.spans.longest(), weight.dims()[1]);
        let memories: Vec<_> = (0..self.memories[0].len())
            .map(|index| {
                let own = self.memories.iter().map(|all| all[index].clone());
                let spans = Spans::new(own.clone().map(|positions| positions.len()));
                let pad = |all: &Matrix| {
                    let packed = gather(all.clone(), RowMap::picking(all.dims()[0], own.clone().flatten()));
                    gather(packed, spans.padding()).reshape([count, spans.longest(), all.dims()[1]])
                };
                (pad(&keys), pad(&values), spans.padding_penalty(&keys.device().without_autodiff()))
            })
            .collect();
        let by_time = (0..longest).flat_map(|time| self.spans.iter().map(move |mut span| span.nth(time)));
        let mut outputs = vec![initial];
        for input in blocks(gather(projected, RowMap::picking(self.spans.rows(), by_time)), count) {
            let last = &outputs[outputs.len() - 1];
            let (state, contexts) =
                (last.clone().narrow(1, 0, hidden), last.clone().narrow(1, hidden, feedback.dims()[1]));
            let input = input + contexts.matmul(feedback.clone().transpose());
            let recurrent = state.clone().matmul(weight.clone().transpose()) + bias.clone();
            let gate = |of: &Matrix, index: usize| of.clone().narrow(1, index * hidden, hidden);
            let [reset, update] = [0, 1].map(|index| sigmoid(gate(&input, index) + gate(&recurrent, index)));
            let candidate = tanh(gate(&input, 2) + reset * gate(&recurrent, 2));
            let state = update * (state - candidate.clone()) + candidate;
            let found = memories.iter().map(|(keys, values, penalty)| {
                let scores = state.clone().unsqueeze_dim::<3>(1).matmul(keys.clone().swap_dims(1, 2));
                let weights = softmax(scores + penalty.clone().unsqueeze_dim(1), 2);
                weights.matmul(values.clone()).reshape([count, values.dims()[2]])
            });
            outputs.push(Matrix::cat([state.clone()].into_iter().chain(found).collect(), 1));
        }
        let rows = self
            .spans
            .iter()
            .enumerate()
            .flat_map(|(index, span)| (0..span.len()).map(move |time| time * count + index));
        gather(Matrix::cat(outputs.split_off(1), 0), RowMap::picking(longest * count, rows))
    }
}

/// Cuts by halving, since the gradient of each slice is as large as what it was cut from.
fn blocks(whole: Matrix, size: usize) -> Vec<Matrix> {
    let rows = whole.dims()[0];
    match rows / size / 2 * size {
        0 => vec![whole],
        half => {
            [blocks(whole.clone().narrow(0, 0, half), size), blocks(whole.narrow(0, half, rows - half), size)]
                .concat()
        }
    }
}
