//! Rotary position embeddings (Su et al. 2021), which turn each query and key by an angle that grows with its position.

mod cpu;
#[cfg(feature = "gpu")]
mod gpu;

use burn::tensor::{Device, Tensor};

use crate::{Matrix, Spans, function::differentiable, matrix, path::Path};

/// The angles of a batch's tokens. Feature `i` of a head is paired with feature `i + depth / 2`.
#[derive(Clone)]
pub struct Rotary {
    /// `[tokens, depth]`: each token's cosines, and then its sines.
    table: Matrix,
}

impl Rotary {
    /// For heads that are `depth` wide, with wavelengths that are powers of `base`.
    pub fn new(spans: &Spans, depth: usize, base: f64, device: &Device) -> Self {
        // Rounded to f32 at the same steps as in transformers, since a position of thousands magnifies any difference.
        let frequency = |pair: usize| (base.powf(f64::from((2 * pair) as f32 / depth as f32)) as f32).recip();
        let frequencies: Vec<_> = (0..depth / 2).map(frequency).collect();
        let mut longest = Vec::with_capacity(spans.longest() * depth);
        for position in 0..spans.longest() {
            let angles = frequencies.iter().map(|frequency| position as f32 * frequency);
            longest.extend(angles.clone().map(f32::cos).chain(angles.map(f32::sin)));
        }
        let table = spans.iter().flat_map(|span| &longest[..span.len() * depth]).copied().collect();
        Self { table: matrix(table, [spans.rows(), depth], device) }
    }

    /// Turns the queries and keys in `[tokens, 3 * width]`, and leaves the values.
    pub fn apply(&self, projected: Matrix) -> Matrix {
        let rotate = match Path::of(&projected) {
            Path::Cpu => cpu::rotate,
            #[cfg(feature = "gpu")]
            Path::Gpu => gpu::rotate,
            Path::Plain => return self.apply_unfused(projected),
        };
        let table = self.table.clone();
        differentiable([projected], |[projected]| {
            (rotate(projected, table.clone(), 1.0), move |gradient| [rotate(gradient, table, -1.0)])
        })
    }

    /// [`Rotary::apply`] from burn's own operations.
    pub fn apply_unfused(&self, projected: Matrix) -> Matrix {
        let ([tokens, depth], width) = (self.table.dims(), projected.dims()[1] / 3);
        let halves = |all: Tensor<3>| [0, 1].map(|half| all.clone().narrow(2, half * depth / 2, depth / 2));
        let [cos, sin] = halves(self.table.clone().reshape([tokens, 1, depth]));
        let [first, second] =
            halves(projected.clone().narrow(1, 0, 2 * width).reshape([tokens, 2 * width / depth, depth]));
        let turned =
            vec![first.clone() * cos.clone() - second.clone() * sin.clone(), second * cos + first * sin];
        let turned = Tensor::cat(turned, 2).reshape([tokens, 2 * width]);
        Tensor::cat(vec![turned, projected.narrow(1, 2 * width, width)], 1)
    }
}
