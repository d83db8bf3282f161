//! Multi-head self-attention.

mod cpu;
#[cfg(feature = "gpu")]
mod gpu;

use burn::tensor::{Device, Tensor, activation};

use super::dropout::DropoutMask;
use crate::{
    Matrix, Precision, RowMap, Spans, dropout, function::differentiable, gather, matrix, path::Path,
};

/// Scaled dot-product attention with several heads, within each span.
#[derive(Clone)]
pub struct SelfAttention {
    /// The number of heads.
    pub heads: usize,
    /// The sequences.
    pub spans: Spans,
    /// The share of the weights that is dropped, and the key of their mask, as in [`dropout`].
    pub dropout: (f64, u64),
    /// For each token, the places in its own sequence that it attends to, if not all.
    pub neighbours: Option<RowMap>,
    /// How a GPU multiplies.
    pub precision: Precision,
}

impl SelfAttention {
    /// From each token's query, key and value, `[tokens, 3 * width]`, to `[tokens, width]`. On the CPU the
    /// weights exist for one head of one sequence at a time.
    pub fn apply(&self, projected: Matrix) -> Matrix {
        match Path::of(&projected) {
            Path::Cpu => differentiable([projected], |[projected]| {
                let attention = cpu::SelfAttention::new(projected, self, self.dropout_mask());
                (attention.forward(), move |gradient| [attention.backward(gradient)])
            }),
            #[cfg(feature = "gpu")]
            Path::Gpu => gpu::self_attention(self, projected),
            Path::Plain => self.apply_padded(projected),
        }
    }

    pub(crate) fn dropout_mask(&self) -> Option<DropoutMask> {
        let (rate, key) = self.dropout;
        (rate > 0.0).then(|| DropoutMask::new(rate, key))
    }

    /// [`SelfAttention::apply`] from burn's own operations on a padded batch.
    pub fn apply_padded(&self, projected: Matrix) -> Matrix {
        let (count, longest, width) = (self.spans.count(), self.spans.longest(), projected.dims()[1] / 3);
        let weights = dropout(self.weights(projected.clone()), self.dropout.0, self.dropout.1);
        let mixed = weights.reshape([count, self.heads, longest, longest]).matmul(self.part(projected, 2));
        gather(mixed.swap_dims(1, 2).reshape([count * longest, width]), self.spans.unpadding())
    }

    /// What each query gives each key: `[sequences * heads * longest, longest]`.
    pub fn weights(&self, projected: Matrix) -> Matrix {
        let (count, longest) = (self.spans.count(), self.spans.longest());
        let penalty = self.penalty(&projected.device().without_autodiff());
        let (queries, keys) = (self.part(projected.clone(), 0), self.part(projected, 1));
        let scale = (keys.dims()[3] as f32).sqrt();
        let scores = queries.matmul(keys.swap_dims(2, 3)) / scale + penalty;
        activation::softmax(scores, 3).reshape([count * self.heads * longest, longest])
    }

    /// Minus infinity where a query may not attend.
    fn penalty(&self, device: &Device) -> Tensor<4> {
        let (count, longest) = (self.spans.count(), self.spans.longest());
        match self.neighbour_penalties() {
            Some(penalties) => {
                matrix(penalties, [count * longest, longest], device).reshape([count, 1, longest, longest])
            }
            None => self.spans.padding_penalty(device).reshape([count, 1, 1, longest]),
        }
    }

    /// `[sequences * longest, longest]`: minus infinity where a key is no neighbour of a query.
    pub(crate) fn neighbour_penalties(&self) -> Option<Vec<f32>> {
        let (neighbours, longest) = (self.neighbours.as_ref()?, self.spans.longest());
        let mut penalties = vec![0.0; self.spans.count() * longest * longest];
        for (span, square) in self.spans.iter().zip(penalties.chunks_mut(longest * longest)) {
            span.zip(square.chunks_mut(longest)).for_each(|(token, row)| neighbours.bar_others(token, row));
        }
        Some(penalties)
    }

    /// The queries, keys or values: `[sequences, heads, longest, width of a head]`.
    fn part(&self, projected: Matrix, index: usize) -> Tensor<4> {
        let width = projected.dims()[1] / 3;
        let padded = gather(projected.narrow(1, index * width, width), self.spans.padding());
        padded
            .reshape([self.spans.count(), self.spans.longest(), self.heads, width / self.heads])
            .swap_dims(1, 2)
    }
}
