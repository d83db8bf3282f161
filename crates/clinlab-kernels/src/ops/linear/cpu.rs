//! A dense layer, whose weight is never transposed in memory.

use rayon::prelude::*;

use super::Needs;
use crate::{
    Matrix, Precision,
    cpu::{
        Host,
        product::{View, set_product},
    },
    vectorised,
};

/// The fewest values that are worth a task.
const TASK_VALUES: usize = 1 << 14;
const COLUMNS_PER_TASK: usize = 256;

fn view(matrix: &Host) -> View<'_> {
    View::new(matrix, matrix.width)
}

pub(super) fn forward(input: Matrix, weight: Matrix, bias: Option<Matrix>, _: Precision) -> Matrix {
    let (input, weight) = (Host::new(input), Host::new(weight));
    let mut output = Host::zeros(input.rows, weight.rows);
    set_product(&mut output, view(&input), view(&weight).transposed());
    if let Some(bias) = bias.map(Host::new).as_deref() {
        let rows = output.par_chunks_mut(bias.len()).with_min_len(TASK_VALUES.div_ceil(bias.len()));
        rows.for_each(|row| row.iter_mut().zip(bias).for_each(|(value, bias)| *value += bias));
    }
    output.into_matrix()
}

pub(super) fn backward(needs: Needs, gradient: Matrix, _: Precision) -> [Option<Matrix>; 3] {
    let gradient = Host::new(gradient);
    let d_weight = needs.input.map(|input| {
        let input = Host::new(input.load());
        let mut d_weight = Host::zeros(gradient.width, input.width);
        set_product(&mut d_weight, view(&gradient).transposed(), view(&input));
        d_weight.into_matrix()
    });
    let d_input = needs.weight.map(Host::new).map(|weight| {
        let mut d_input = Host::zeros(gradient.rows, weight.width);
        set_product(&mut d_input, view(&gradient), view(&weight));
        d_input.into_matrix()
    });
    [d_input, d_weight, needs.bias.then(|| column_sums(&gradient))]
}

fn column_sums(matrix: &Host) -> Matrix {
    let (values, width, mut sums) = (&**matrix, matrix.width, Host::zeros(1, matrix.width));
    sums.par_chunks_mut(COLUMNS_PER_TASK).enumerate().for_each(|(block, sums)| {
        vectorised!({
            for row in values.chunks(width) {
                for (sum, value) in sums.iter_mut().zip(&row[block * COLUMNS_PER_TASK..]) {
                    *sum += value;
                }
            }
        });
    });
    sums.into_matrix()
}
