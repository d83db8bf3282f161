//! One time step of one hidden unit. Its gates lie at `at`, `at + hidden` and so on.

use cubecl::prelude::*;

#[cube]
fn sigmoid(x: f32) -> f32 {
    1.0f32 / (1.0f32 + (-x).exp())
}

/// Activates the gates, which hold the inputs' share, given each one's `recurrent` share. Gives the new state and cell.
#[cube]
pub(crate) fn lstm_forward(
    gates: &mut [f32],
    at: usize,
    hidden: usize,
    recurrent: &Array<f32>,
    cell: f32,
) -> (f32, f32) {
    let input = sigmoid(gates[at] + recurrent[0]);
    let forget = sigmoid(gates[at + hidden] + recurrent[1]);
    let candidate = (gates[at + 2 * hidden] + recurrent[2]).tanh();
    let output = sigmoid(gates[at + 3 * hidden] + recurrent[3]);
    gates[at] = input;
    gates[at + hidden] = forget;
    gates[at + 2 * hidden] = candidate;
    gates[at + 3 * hidden] = output;
    let next = forget * cell + input * candidate;
    (output * next.tanh(), next)
}

/// Turns the gates into their gradients before activation, and gives the previous cell's gradient.
#[cube]
pub(crate) fn lstm_backward(
    gates: &mut [f32],
    at: usize,
    hidden: usize,
    previous_cell: f32,
    cell: f32,
    d_state: f32,
    d_next_cell: f32,
) -> f32 {
    let (input, forget) = (gates[at], gates[at + hidden]);
    let (candidate, output, squashed) = (gates[at + 2 * hidden], gates[at + 3 * hidden], cell.tanh());
    let d_cell = d_next_cell + d_state * output * (1.0f32 - squashed * squashed);
    gates[at] = d_cell * candidate * input * (1.0f32 - input);
    gates[at + hidden] = d_cell * previous_cell * forget * (1.0f32 - forget);
    gates[at + 2 * hidden] = d_cell * input * (1.0f32 - candidate * candidate);
    gates[at + 3 * hidden] = d_state * squashed * output * (1.0f32 - output);
    d_cell * forget
}

/// Activates the gates, which hold the inputs' share, given each one's `recurrent` share. Gives the new state.
#[cube]
pub(crate) fn gru_forward(
    gates: &mut [f32],
    at: usize,
    hidden: usize,
    recurrent: &Array<f32>,
    state: f32,
) -> f32 {
    let reset = sigmoid(gates[at] + recurrent[0]);
    let update = sigmoid(gates[at + hidden] + recurrent[1]);
    let candidate = (gates[at + 2 * hidden] + reset * recurrent[2]).tanh();
    gates[at] = reset;
    gates[at + hidden] = update;
    gates[at + 2 * hidden] = candidate;
    candidate + update * (state - candidate)
}

/// Turns the gates into their gradients before activation. Gives the gradient of the candidate's recurrent `term`, and
/// what reaches the previous state through the update gate.
#[cube]
pub(crate) fn gru_backward(
    gates: &mut [f32],
    at: usize,
    hidden: usize,
    previous_state: f32,
    term: f32,
    d_state: f32,
) -> (f32, f32) {
    let (reset, update, candidate) = (gates[at], gates[at + hidden], gates[at + 2 * hidden]);
    let d_candidate = d_state * (1.0f32 - update) * (1.0f32 - candidate * candidate);
    gates[at] = d_candidate * term * reset * (1.0f32 - reset);
    gates[at + hidden] = d_state * (previous_state - candidate) * update * (1.0f32 - update);
    gates[at + 2 * hidden] = d_candidate;
    (d_candidate * reset, d_state * update)
}
