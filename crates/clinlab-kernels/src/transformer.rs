//! The operations of a transformer. Each is fused on the CPU and on a GPU, and has a plain form made of burn's own.

use std::f32::consts::FRAC_1_SQRT_2;

use burn::tensor::{Device, Int, Tensor, TensorData, activation};

use crate::{
    Matrix, Precision, RowMap, Spans, cpu, dropout, elementwise::DropoutMask, function::differentiable,
    gather, matrix, path::Path,
};

/// `x · Φ(x)`, with the exact normal distribution.
pub fn gelu(input: Matrix) -> Matrix {
    match Path::of(&input) {
        Path::Cpu => differentiable([input], |[input]| {
            (cpu::gelu(input.clone()), move |gradient| [cpu::gelu_backward(input, gradient)])
        }),
        #[cfg(feature = "gpu")]
        Path::Gpu => crate::gpu::gelu(input),
        // On a GPU, burn differentiates its exact GELU as if it were the approximation by tanh.
        Path::Plain => input.clone() * ((input * FRAC_1_SQRT_2).erf() + 1.0) * 0.5,
    }
}

/// Standardises each row, with `epsilon` inside the root, and applies `gain` and `bias`, both `[1, width]`.
pub fn layer_norm(input: Matrix, gain: Matrix, bias: Matrix, epsilon: f32) -> Matrix {
    match Path::of(&input) {
        Path::Cpu => differentiable([input, gain, bias], |[input, gain, bias]| {
            let norm = cpu::LayerNorm::new(input, gain, epsilon);
            (norm.forward(bias), move |gradient| norm.backward(gradient))
        }),
        #[cfg(feature = "gpu")]
        Path::Gpu => crate::gpu::layer_norm(input, gain, bias, epsilon),
        Path::Plain => layer_norm_unfused(input, gain, bias, epsilon),
    }
}

/// [`layer_norm`] from burn's own operations.
pub fn layer_norm_unfused(input: Matrix, gain: Matrix, bias: Matrix, epsilon: f32) -> Matrix {
    let centred = input.clone() - input.mean_dim(1);
    let deviation = (centred.clone().square().mean_dim(1) + epsilon).sqrt();
    centred / deviation * gain + bias
}

/// Minus the log-probability of each row's target column under a softmax, as `[rows, 1]`.
pub fn cross_entropy(logits: Matrix, targets: &[u32]) -> Matrix {
    match Path::of(&logits) {
        Path::Cpu => differentiable([logits], |[logits]| {
            let (losses, slopes) = cpu::cross_entropy(logits, targets);
            (losses, move |gradient| [cpu::scale_rows(slopes, gradient)])
        }),
        #[cfg(feature = "gpu")]
        Path::Gpu => crate::gpu::cross_entropy(logits, targets),
        Path::Plain => surprisal_unfused(logits, targets),
    }
}

/// [`cross_entropy`] from burn's own operations.
pub fn surprisal_unfused(logits: Matrix, targets: &[u32]) -> Matrix {
    let columns = TensorData::new(targets.iter().map(|&target| target as i32).collect(), [targets.len(), 1]);
    let columns = Tensor::<2, Int>::from_data(columns, &logits.device());
    -activation::log_softmax(logits, 1).gather(1, columns)
}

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
            Path::Gpu => crate::gpu::self_attention(self, projected),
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
