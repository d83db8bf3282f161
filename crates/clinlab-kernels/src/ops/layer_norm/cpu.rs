//! Layer norm on the CPU.

use rayon::prelude::*;

use crate::{
    Matrix,
    cpu::{Host, math},
    vectorised,
};

/// Fixed, so that sums over rows do not depend on the number of threads.
const ROWS_PER_TASK: usize = 64;

pub(crate) struct LayerNorm {
    /// The input at mean zero and variance one.
    standard: Host,
    /// What each row was multiplied by.
    scales: Vec<f32>,
    gain: Host,
}

impl LayerNorm {
    pub fn new(input: Matrix, gain: Matrix, epsilon: f32) -> Self {
        let mut standard = Host::new(input);
        let width = standard.width;
        let standardise = |row: &mut [f32]| {
            vectorised!({
                let mean = math::sum(row) / width as f32;
                row.iter_mut().for_each(|value| *value -= mean);
                let scale = (math::dot(row, row) / width as f32 + epsilon).sqrt().recip();
                row.iter_mut().for_each(|value| *value *= scale);
                scale
            })
        };
        let scales = standard.par_chunks_mut(width).with_min_len(ROWS_PER_TASK).map(standardise).collect();
        Self { standard, scales, gain: Host::new(gain) }
    }

    pub fn forward(&self, bias: Matrix) -> Matrix {
        let (width, bias) = (self.standard.width, Host::new(bias));
        let (gain, bias, mut output) = (&*self.gain, &*bias, Host::zeros(self.standard.rows, width));
        let rows = output.par_chunks_mut(width).zip(self.standard.par_chunks(width));
        rows.with_min_len(ROWS_PER_TASK).for_each(|(output, standard)| {
            for (((output, standard), gain), bias) in output.iter_mut().zip(standard).zip(gain).zip(bias) {
                *output = standard * gain + bias;
            }
        });
        output.into_matrix()
    }

    pub fn backward(&self, gradient: Matrix) -> [Matrix; 3] {
        let (width, gain, mut gradient) = (self.standard.width, &*self.gain, Host::new(gradient));
        let block = ROWS_PER_TASK * width;
        let blocks = (
            gradient.par_chunks_mut(block),
            self.standard.par_chunks(block),
            self.scales.par_chunks(ROWS_PER_TASK),
        );
        let pull_back = |(gradient, standard, scales): (&mut [f32], &[f32], &[f32])| {
            let (mut d_gain, mut d_bias) = (vec![0.0; width], vec![0.0; width]);
            for ((slopes, standard), scale) in
                gradient.chunks_mut(width).zip(standard.chunks(width)).zip(scales)
            {
                vectorised!({
                    let sums = d_gain.iter_mut().zip(&mut d_bias);
                    for (((slope, standard), gain), (d_gain, d_bias)) in
                        slopes.iter_mut().zip(standard).zip(gain).zip(sums)
                    {
                        *d_gain += *slope * standard;
                        *d_bias += *slope;
                        *slope *= gain;
                    }
                    let (mean, along) =
                        (math::sum(slopes) / width as f32, math::dot(slopes, standard) / width as f32);
                    for (slope, standard) in slopes.iter_mut().zip(standard) {
                        *slope = scale * (*slope - mean - along * standard);
                    }
                });
            }
            [d_gain, d_bias]
        };
        let parts: Vec<_> = blocks.into_par_iter().map(pull_back).collect();
        let [d_gain, d_bias] = [0, 1].map(|index| {
            let mut total = Host::zeros(1, width);
            parts
                .iter()
                .for_each(|part| total.iter_mut().zip(&part[index]).for_each(|(sum, part)| *sum += part));
            total.into_matrix()
        });
        [gradient.into_matrix(), d_gain, d_bias]
    }
}
