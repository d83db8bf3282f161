//! The LSTM, the GRU and the attentive decoder.

use burn::tensor::activation::sigmoid;
use clinlab_kernels::*;

use crate::compare::{F32, assert_agree};

fn stock_recurrence(cell: RecurrentCell, inputs: &[Matrix], spans: &Spans, direction: usize) -> Matrix {
    let hidden = inputs[1].dims()[1];
    let width = cell.gates() * hidden;
    let own = |index: usize, dim: usize| inputs[index].clone().narrow(dim, direction * width, width);
    let mut outputs = vec![None; spans.rows()];
    for span in spans.iter() {
        let mut state = Matrix::zeros([1, hidden], &inputs[0].device());
        let mut memory = state.clone();
        let rows: Vec<usize> = if direction == 0 { span.collect() } else { span.rev().collect() };
        for row in rows {
            let (x, h) =
                (own(0, 1).narrow(0, row, 1), state.clone().matmul(own(1, 0).transpose()) + own(2, 1));
            let part = |of: &Matrix, gate: usize| of.clone().narrow(1, gate * hidden, hidden);
            let sum = |gate: usize| part(&x, gate) + part(&h, gate);
            state = match cell {
                RecurrentCell::Lstm => {
                    memory = sigmoid(sum(1)) * memory + sigmoid(sum(0)) * sum(2).tanh();
                    sigmoid(sum(3)) * memory.clone().tanh()
                }
                RecurrentCell::Gru => {
                    let candidate = (part(&x, 2) + sigmoid(sum(0)) * part(&h, 2)).tanh();
                    (-sigmoid(sum(1)) + 1.0) * candidate + sigmoid(sum(1)) * state
                }
            };
            outputs[row] = Some(state.clone());
        }
    }
    Matrix::cat(outputs.into_iter().flatten().collect(), 0)
}

fn check_recurrence(cell: RecurrentCell) {
    let ragged = || vec![3, 9, 1, 9, 4, 2, 7, 5, 6, 3];
    // A GPU takes the last two a step at a time, in tiles that the one leaves ragged and the other fills.
    let cases = [(37, 2, ragged()), (4, 1, vec![1, 6]), (131, 2, ragged()), (160, 1, vec![4; 8])];
    for (hidden, directions, lengths) in cases {
        let spans = Spans::new(lengths);
        let stacked = directions * cell.gates() * hidden;
        assert_agree(
            &[[spans.rows(), stacked], [stacked, hidden], [1, stacked]],
            |x| recur(cell, x[0].clone(), x[1].clone(), x[2].clone(), &spans, F32),
            |x| Matrix::cat((0..directions).map(|d| stock_recurrence(cell, &x, &spans, d)).collect(), 1),
        );
    }
}

#[test]
fn lstm_matches_its_equations() {
    check_recurrence(RecurrentCell::Lstm);
}

#[test]
fn gru_matches_its_equations() {
    check_recurrence(RecurrentCell::Gru);
}

#[test]
fn the_attentive_gru_agrees_with_a_padded_batch() {
    let (hidden, width, spans) = (19, 6, Spans::new([3, 11, 1, 7, 11]));
    let both = [[0..4, 9..10], [4..5, 10..17], [5..9, 17..20], [5..9, 17..20], [0..2, 12..20]];
    for count in [1, 2] {
        let gru = AttentiveGru {
            spans: spans.clone(),
            memories: both.iter().map(|own| own[..count].into()).collect(),
            precision: F32,
        };
        let (gates, fed) = (3 * hidden, count * width);
        let operands = |x: Vec<Matrix>| {
            let [projected, initial, feedback, weight, bias, keys, values] = x.try_into().unwrap();
            DecoderOperands { projected, initial, feedback, weight, bias, keys, values }
        };
        assert_agree(
            &[
                [33, gates],
                [5, hidden + fed],
                [gates, fed],
                [gates, hidden],
                [1, gates],
                [20, hidden],
                [20, width],
            ],
            |x| gru.apply(operands(x)),
            |x| gru.apply_padded(operands(x)),
        );
    }
}
