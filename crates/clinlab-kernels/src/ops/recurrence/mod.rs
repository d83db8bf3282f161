//! LSTM and GRU layers over packed sequences, with PyTorch's equations and gate order.

mod cpu;
#[cfg(feature = "gpu")]
mod gpu;

#[cfg(feature = "gpu")]
use crate::path::is_on_cpu;
use crate::{Matrix, Precision, RowMap, Spans, function::differentiable, gather};

/// The kind of recurrent cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecurrentCell {
    /// Gates: input, forget, candidate, output.
    Lstm,
    /// Gates: reset, update, candidate.
    Gru,
}

impl RecurrentCell {
    /// The number of gates.
    pub fn gates(self) -> usize {
        match self {
            Self::Lstm => 4,
            Self::Gru => 3,
        }
    }
}

/// The sizes of one layer on one batch.
#[derive(Clone)]
pub(crate) struct RecurrentLayer {
    pub cell: RecurrentCell,
    pub hidden: usize,
    pub directions: usize,
    pub spans: Spans,
}

/// What the forward pass leaves for the backward pass, a row for each token.
pub(crate) struct SavedForBackward {
    /// The activated gates.
    pub gates: Matrix,
    /// An LSTM's cell state, or the recurrent term of a GRU's candidate.
    pub memory: Matrix,
    pub states: Matrix,
}

/// Runs a recurrence from a zero state over each span; a second direction runs backwards.
///
/// With `g` gates, `h` hidden units and `d` directions, `projected [tokens, d * g * h]` holds the
/// inputs' share of each gate, `weight` is `[d * g * h, h]` and `bias` is `[1, d * g * h]`.
/// The result is `[tokens, d * h]`. The steps are in f32, and `precision` is that of the weight's gradient.
pub fn recur(
    cell: RecurrentCell,
    projected: Matrix,
    weight: Matrix,
    bias: Matrix,
    spans: &Spans,
    precision: Precision,
) -> Matrix {
    let [stacked, hidden] = weight.dims();
    let layer =
        RecurrentLayer { cell, hidden, directions: stacked / (cell.gates() * hidden), spans: spans.clone() };
    assert!(matches!(layer.directions, 1 | 2) && stacked == layer.directions * layer.gate_width());
    assert_eq!((projected.dims(), bias.dims()), ([spans.rows(), stacked], [1, stacked]));

    differentiable([projected, weight, bias], |[projected, weight, bias]| {
        let trace = layer.forward(projected, weight.clone(), bias);
        (trace.states.clone(), move |gradient| {
            let trace = layer.backward(trace, weight, gradient);
            let (weight, bias) = layer.parameter_gradients(&trace, precision.without_bf16());
            [trace.gates, weight, bias]
        })
    })
}

impl RecurrentLayer {
    /// The width of one direction's gates.
    pub fn gate_width(&self) -> usize {
        self.cell.gates() * self.hidden
    }

    fn forward(&self, projected: Matrix, weight: Matrix, bias: Matrix) -> SavedForBackward {
        #[cfg(feature = "gpu")]
        if !is_on_cpu(&projected) {
            return gpu::recur_forward(self, projected, weight, bias);
        }
        cpu::recur_forward(self, projected, weight, bias)
    }

    /// Replaces the gates, and a GRU's recurrent term, by their gradients before activation.
    fn backward(&self, trace: SavedForBackward, weight: Matrix, gradient: Matrix) -> SavedForBackward {
        #[cfg(feature = "gpu")]
        if !is_on_cpu(&weight) {
            return gpu::recur_backward(self, trace, weight, gradient);
        }
        cpu::recur_backward(self, trace, weight, gradient)
    }

    /// One large product for each direction, rather than a small one at each time step.
    fn parameter_gradients(&self, gradients: &SavedForBackward, precision: Precision) -> (Matrix, Matrix) {
        let (hidden, width) = (self.hidden, self.gate_width());
        let ones = Matrix::ones([1, self.spans.rows()], &gradients.gates.device());
        let (mut weights, mut biases) = (Vec::new(), Vec::new());
        for direction in 0..self.directions {
            let own = |matrix: &Matrix| matrix.clone().narrow(1, direction * hidden, hidden);
            let gates = |count: usize| gradients.gates.clone().narrow(1, direction * width, count * hidden);
            let parts = match self.cell {
                RecurrentCell::Lstm => vec![gates(4)],
                RecurrentCell::Gru => vec![gates(2), own(&gradients.memory)],
            };
            let previous = gather(own(&gradients.states), self.previous_rows(direction));
            for part in parts {
                biases.push(Precision::F32.product(ones.clone(), part.clone()));
                weights.push(precision.product(part.transpose(), previous.clone()));
            }
        }
        (Matrix::cat(weights, 0), Matrix::cat(biases, 1))
    }

    fn previous_rows(&self, direction: usize) -> RowMap {
        let rows = self.spans.iter().flat_map(|span| {
            span.clone().map(move |row| match direction {
                0 => (row > span.start).then(|| row - 1),
                _ => (row + 1 < span.end).then_some(row + 1),
            })
        });
        RowMap::picking(self.spans.rows(), rows)
    }
}
