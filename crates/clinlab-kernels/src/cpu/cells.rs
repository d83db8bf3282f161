//! One time step of one sequence, for each kind of cell.
//!
//! Each loop touches few slices, all of one stated length, which lets the compiler vectorise it.

use super::math::{flush_tiny, sigmoid, tanh};

/// One token's share of the trace, in one direction.
pub(crate) struct Token<'a> {
    pub gates: &'a mut [f32],
    pub memory: &'a mut [f32],
}

#[inline(always)]
fn split<const N: usize>(values: &mut [f32], length: usize) -> [&mut [f32]; N] {
    let mut parts = values.chunks_exact_mut(length);
    std::array::from_fn(|_| &mut parts.next().expect("a slice for each gate")[..length])
}

#[inline(always)]
fn activate(gates: &mut [f32], recurrent: &[f32], function: impl Fn(f32) -> f32) {
    for (gate, recurrent) in gates.iter_mut().zip(recurrent) {
        *gate = function(*gate + recurrent);
    }
}

/// Advances `state` and `cell`, given the `recurrent` share of each gate.
#[inline(always)]
pub(crate) fn lstm_forward(token: &mut Token, recurrent: &[f32], state: &mut [f32], cell: &mut [f32]) {
    let n = state.len();
    activate(&mut token.gates[..2 * n], recurrent, sigmoid);
    activate(&mut token.gates[2 * n..3 * n], &recurrent[2 * n..], tanh);
    activate(&mut token.gates[3 * n..], &recurrent[3 * n..], sigmoid);
    let ([input, forget, candidate, output], cell) = (split(token.gates, n), &mut cell[..n]);
    for u in 0..n {
        cell[u] = forget[u] * cell[u] + input[u] * candidate[u];
        state[u] = output[u] * tanh(cell[u]);
    }
    token.memory.copy_from_slice(cell);
}

/// Turns the token's gates into their gradients, copies them to `d_recurrent`, and carries
/// `d_cell` one step back.
#[inline(always)]
pub(crate) fn lstm_backward(
    token: &mut Token,
    previous_cell: &[f32],
    d_state: &[f32],
    d_cell: &mut [f32],
    d_recurrent: &mut [f32],
) {
    let n = d_state.len();
    let [input, forget, candidate, output] = split(token.gates, n);
    let (cell, previous_cell, d_cell) = (&token.memory[..n], &previous_cell[..n], &mut d_cell[..n]);
    for u in 0..n {
        let (squashed, o, d) = (tanh(cell[u]), output[u], flush_tiny(d_state[u]));
        d_cell[u] = flush_tiny(d_cell[u] + d * o * (1.0 - squashed * squashed));
        output[u] = d * squashed * o * (1.0 - o);
    }
    for u in 0..n {
        let (i, g) = (input[u], candidate[u]);
        input[u] = d_cell[u] * g * i * (1.0 - i);
        candidate[u] = d_cell[u] * i * (1.0 - g * g);
    }
    for u in 0..n {
        let f = forget[u];
        forget[u] = d_cell[u] * previous_cell[u] * f * (1.0 - f);
        d_cell[u] *= f;
    }
    d_recurrent.copy_from_slice(token.gates);
}

/// Advances `state`, given the `recurrent` share of each gate.
#[inline(always)]
pub(crate) fn gru_forward(token: &mut Token, recurrent: &[f32], state: &mut [f32]) {
    let n = state.len();
    activate(&mut token.gates[..2 * n], recurrent, sigmoid);
    let ([reset, update, candidate], term) = (split(token.gates, n), &recurrent[2 * n..][..n]);
    for u in 0..n {
        candidate[u] = tanh(candidate[u] + reset[u] * term[u]);
        state[u] = candidate[u] + update[u] * (state[u] - candidate[u]);
    }
    token.memory.copy_from_slice(term);
}

/// Turns the token's gates and recurrent term into their gradients, fills `d_recurrent`, and
/// leaves in `d_skip` what reaches the previous state through the update gate.
#[inline(always)]
pub(crate) fn gru_backward(
    token: &mut Token,
    previous_state: &[f32],
    d_state: &[f32],
    d_skip: &mut [f32],
    d_recurrent: &mut [f32],
) {
    let n = d_state.len();
    let [reset, update, candidate] = split(token.gates, n);
    let (term, previous_state, d_skip) = (&mut token.memory[..n], &previous_state[..n], &mut d_skip[..n]);
    for u in 0..n {
        let (z, c, d) = (update[u], candidate[u], flush_tiny(d_state[u] + d_skip[u]));
        candidate[u] = d * (1.0 - z) * (1.0 - c * c);
        update[u] = d * (previous_state[u] - c) * z * (1.0 - z);
        d_skip[u] = d * z;
    }
    for u in 0..n {
        let r = reset[u];
        reset[u] = candidate[u] * term[u] * r * (1.0 - r);
        term[u] = candidate[u] * r;
    }
    d_recurrent[..2 * n].copy_from_slice(&token.gates[..2 * n]);
    d_recurrent[2 * n..].copy_from_slice(token.memory);
}
