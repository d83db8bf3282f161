//! A dense layer, whose weight is never transposed in memory.

use rayon::prelude::*;

use crate::{
    Matrix,
    cpu::{
        Host,
        product::{View, set_product},
    },
};

/// The fewest values that are worth a task.
const TASK_VALUES: usize = 1 << 14;
const COLUMNS_PER_TASK: usize = 256;

pub(crate) struct Linear {
    input: Host,
    weight: Host,
}

fn view(matrix: &Host) -> View<'_> {
    View::new(matrix, matrix.width)
}

impl Linear {
    pub fn new(input: Matrix, weight: Matrix) -> Self {
        Self { input: Host::new(input), weight: Host::new(weight) }
    }

    pub fn forward(&self, bias: Matrix) -> Matrix {
        let (bias, width) = (Host::new(bias), self.weight.rows);
        let (bias, mut output) = (&*bias, Host::zeros(self.input.rows, width));
        set_product(&mut output, view(&self.input), view(&self.weight).transposed());
        let rows = output.par_chunks_mut(width).with_min_len(TASK_VALUES.div_ceil(width));
        rows.for_each(|row| row.iter_mut().zip(bias).for_each(|(value, bias)| *value += bias));
        output.into_matrix()
    }

    /// The gradients of the input and the weight are left at zero unless they are `wanted`.
    pub fn backward(&self, gradient: Matrix, wanted: [bool; 2]) -> [Matrix; 3] {
        let gradient = Host::new(gradient);
        let [mut d_input, mut d_weight] =
            [&self.input, &self.weight].map(|it| Host::zeros(it.rows, it.width));
        if wanted[0] {
            set_product(&mut d_input, view(&gradient), view(&self.weight));
        }
        if wanted[1] {
            set_product(&mut d_weight, view(&gradient).transposed(), view(&self.input));
        }
        let (slopes, width, mut d_bias) = (&*gradient, gradient.width, Host::zeros(1, gradient.width));
        d_bias.par_chunks_mut(COLUMNS_PER_TASK).enumerate().for_each(|(block, sums)| {
            for row in slopes.chunks(width) {
                sums.iter_mut().zip(&row[block * COLUMNS_PER_TASK..]).for_each(|(sum, slope)| *sum += slope);
            }
        });
        [d_input, d_weight, d_bias].map(Host::into_matrix)
    }
}
