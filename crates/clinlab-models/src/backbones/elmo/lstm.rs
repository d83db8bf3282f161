//! One LSTM with a projected output for each direction (Sak et al. 2014). Neither sees the other.

use clinlab_kernels::{Matrix, RecurrentCell, Spans, recur};
use clinlab_nn::{Builder, Dense, Init, Parameter, Pass};

use super::ElmoShape;

struct Direction {
    input: Dense,
    recurrent: Parameter,
    projection: Parameter,
}

pub struct Lstm([Direction; 2]);

impl Lstm {
    pub(super) fn new(
        &ElmoShape { hidden, projection: width, .. }: &ElmoShape,
        builder: &mut Builder,
    ) -> Self {
        let gates = RecurrentCell::Lstm.gates() * hidden;
        Self(["forward", "backward"].map(|name| {
            builder.within(name, |builder| Direction {
                input: Dense::new(builder, "input", width, gates, Init::xavier(width, hidden)),
                recurrent: builder.weight("recurrent", [gates, width], Init::fan_in(hidden)),
                projection: builder.weight("projection", [width, hidden], Init::xavier(hidden, width)),
            })
        }))
    }

    /// Each direction reads its own half of `input`.
    pub fn forward(&self, pass: &Pass, input: Matrix, spans: &Spans) -> Matrix {
        let by_half = |both: Matrix, map: &dyn Fn(&Direction, Matrix) -> Matrix| {
            let width = both.dims()[1] / 2;
            let half = |(index, direction)| map(direction, both.clone().narrow(1, index * width, width));
            Matrix::cat(self.0.iter().enumerate().map(half).collect(), 1)
        };
        let projected = by_half(input, &|direction, half| direction.input.forward(pass, half));
        // With the projection folded into the recurrent weight, it is a plain LSTM.
        let folded =
            self.0.iter().map(|it| pass.product(pass.weight(it.recurrent), pass.weight(it.projection)));
        let no_bias = Matrix::zeros([1, projected.dims()[1]], pass.device());
        let states = recur(
            RecurrentCell::Lstm,
            projected,
            Matrix::cat(folded.collect(), 0),
            no_bias,
            spans,
            pass.precision(),
        );
        by_half(states, &|direction, half| pass.product(half, pass.weight(direction.projection).transpose()))
    }
}
