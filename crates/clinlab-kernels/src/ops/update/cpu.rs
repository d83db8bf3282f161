//! An optimizer's step as one pass over the weights.

use std::borrow::Cow;

use rayon::prelude::*;

use crate::{
    AdamStep, Gradient, Matrix, SgdStep,
    cpu::{
        Host,
        math::{self, flush_below, flush_tiny},
    },
    to_values, vectorised,
};

/// About the number of values in one task.
const CHUNK: usize = 1 << 12;

/// A gradient, read in chunks of whole rows.
struct GradientChunks {
    values: Host,
    held: Option<Vec<usize>>,
    scale: f32,
    rows_per_chunk: usize,
}

impl GradientChunks {
    fn new(Gradient { values, rows, scale }: Gradient) -> Self {
        let (values, scale) = (Host::new(values), scale.map_or(1.0, |scale| to_values(&scale)[0]));
        Self { rows_per_chunk: CHUNK.div_ceil(values.width), values, held: rows.map(|rows| rows.held), scale }
    }

    fn chunk_length(&self) -> usize {
        self.rows_per_chunk * self.values.width
    }

    /// The `length` values of the chunk at `index`, not yet scaled, unless it holds none of their rows.
    fn chunk(&self, index: usize, length: usize) -> Option<Cow<'_, [f32]>> {
        let (first, width) = (index * self.rows_per_chunk, self.values.width);
        let Some(held) = &self.held else { return Some(self.values[first * width..][..length].into()) };
        let [start, end] =
            [first, first + self.rows_per_chunk].map(|edge| held.partition_point(|&row| row < edge));
        (start < end).then(|| {
            let mut chunk = vec![0.0; length];
            for (row, values) in held[start..end].iter().zip(self.values[start * width..].chunks(width)) {
                chunk[(row - first) * width..][..width].copy_from_slice(values);
            }
            chunk.into()
        })
    }
}

pub(crate) fn adam(
    step: AdamStep,
    weight: Matrix,
    gradient: Gradient,
    moments: [Matrix; 2],
) -> (Matrix, [Matrix; 2]) {
    let (mut weight, slopes) = (Host::new(weight), GradientChunks::new(gradient));
    let [mut mean, mut square] = moments.map(Host::new);
    let (length, zeros) = (slopes.chunk_length(), vec![0.0; slopes.chunk_length()]);
    let chunks = (weight.par_chunks_mut(length), mean.par_chunks_mut(length), square.par_chunks_mut(length));
    chunks.into_par_iter().enumerate().for_each(|(index, (weight, mean, square))| {
        let gradient = slopes.chunk(index, weight.len()).unwrap_or(Cow::Borrowed(&zeros));
        vectorised!({
            let (AdamStep { step_size, betas: [beta1, beta2], correction, epsilon, l2, shrink }, scale) =
                (step, slopes.scale);
            for (((weight, gradient), mean), square) in
                weight.iter_mut().zip(&*gradient).zip(mean).zip(square)
            {
                let gradient = gradient * scale + l2 * *weight;
                *mean = flush_tiny(beta1 * *mean + (1.0 - beta1) * gradient);
                // The square of anything smaller would be subnormal.
                let gradient = flush_below(gradient, 1e-17);
                *square =
                    flush_below(beta2 * *square + (1.0 - beta2) * gradient * gradient, f32::MIN_POSITIVE);
                let change = step_size * *mean / (square.sqrt() * correction + epsilon);
                *weight = flush_tiny(*weight * shrink - change);
            }
        });
    });
    (weight.into_matrix(), [mean.into_matrix(), square.into_matrix()])
}

pub(crate) fn sgd(
    step: SgdStep,
    weight: Matrix,
    gradient: Gradient,
    velocity: Option<Matrix>,
) -> (Matrix, Option<Matrix>) {
    let (mut weight, slopes, mut velocity) =
        (Host::new(weight), GradientChunks::new(gradient), velocity.map(Host::new));
    let (length, zeros) = (slopes.chunk_length(), vec![0.0; slopes.chunk_length()]);
    let mut velocities = velocity.iter_mut().flat_map(|velocity| velocity.chunks_mut(length));
    let chunks: Vec<_> = weight.chunks_mut(length).map(|weight| (weight, velocities.next())).collect();
    chunks.into_par_iter().enumerate().for_each(|(index, (weight, velocity))| {
        let (SgdStep { lr, momentum, l2 }, scale) = (step, slopes.scale);
        let gradient = match slopes.chunk(index, weight.len()) {
            None if l2 == 0.0 && velocity.is_none() => return,
            gradient => gradient.unwrap_or(Cow::Borrowed(&zeros)),
        };
        let pairs = weight.iter_mut().zip(&*gradient);
        match velocity {
            Some(velocity) => pairs.zip(velocity).for_each(|((weight, gradient), velocity)| {
                *velocity = flush_tiny(momentum * *velocity + (gradient * scale + l2 * *weight));
                *weight -= lr * *velocity;
            }),
            None => pairs.for_each(|(weight, gradient)| *weight -= lr * (gradient * scale + l2 * *weight)),
        }
    });
    (weight.into_matrix(), velocity.map(Host::into_matrix))
}

pub(crate) fn squared_norm(matrix: Matrix) -> Matrix {
    let (values, mut total) = (Host::new(matrix), Host::zeros(1, 1));
    let parts: Vec<f32> =
        values.par_chunks(crate::cpu::CHUNK).map(|chunk| vectorised!({ math::dot(chunk, chunk) })).collect();
    total[0] = parts.into_iter().map(f64::from).sum::<f64>() as f32;
    total.into_matrix()
}
