//! Attention by fixed queries: every query pools every document.

mod cpu;
#[cfg(feature = "gpu")]
pub(crate) mod gpu;

use std::ops::Range;

use burn::tensor::{Tensor, activation::softmax};

use crate::{Matrix, Precision, Spans, function::differentiable, gather, path::Path};

/// The most weights in one block on a GPU, where launches are dear and memory is fast.
pub(crate) const GPU_BLOCK: usize = 1 << 28;

/// `0..count` in stretches of `size`.
pub(crate) fn blocks(count: usize, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    (0..count).step_by(size).map(move |start| start..count.min(start + size))
}

/// `softmax(queries · keysᵀ) · values` within each span.
///
/// Takes `queries [labels, k]`, `keys [tokens, k]` and `values [tokens, v]`, and gives
/// `[documents * labels, v]`. The weights exist for one block of labels at a time, and the backward pass finds them again.
pub fn attend(queries: Matrix, keys: Matrix, values: Matrix, spans: &Spans, precision: Precision) -> Matrix {
    #[cfg(not(feature = "gpu"))]
    let _ = precision;
    match Path::of(&keys) {
        Path::Cpu => differentiable([queries, keys, values], |inputs| {
            let attention = cpu::Attention::new(inputs, spans.clone());
            (attention.forward(), move |gradient| attention.backward(gradient))
        }),
        #[cfg(feature = "gpu")]
        Path::Gpu => gpu::attend(queries, keys, values, spans, precision.without_bf16()),
        // Its backward pass holds several blocks at once.
        Path::Plain => attend_padded(
            queries,
            keys,
            values,
            spans,
            (GPU_BLOCK / 8).div_ceil(spans.count() * spans.longest()),
        ),
    }
}

/// [`attend`] from burn's own operations on a padded batch, `block` labels at a time.
pub fn attend_padded(queries: Matrix, keys: Matrix, values: Matrix, spans: &Spans, block: usize) -> Matrix {
    let [keys, values] = [keys, values].map(|packed| gather(packed, spans.padding()));
    differentiable([queries, keys, values], |[queries, keys, values]| {
        let penalty = spans.padding_penalty(&keys.device()).unsqueeze_dim(1);
        let [keys, values] = [keys, values].map(|rows| by_document(rows, spans.count()));
        let attention = Padded { queries: queries.unsqueeze(), keys, values, penalty, block };
        (attention.forward(), move |gradient| attention.backward(gradient))
    })
}

fn by_document(rows: Matrix, documents: usize) -> Tensor<3> {
    let [count, width] = rows.dims();
    rows.reshape([documents, count / documents, width])
}

/// Untracked operands, whose first dimension is the document.
struct Padded {
    queries: Tensor<3>,
    keys: Tensor<3>,
    values: Tensor<3>,
    penalty: Tensor<3>,
    block: usize,
}

impl Padded {
    /// Each block's labels, queries and weights.
    fn weights(&self) -> impl Iterator<Item = (Range<usize>, Tensor<3>, Tensor<3>)> {
        blocks(self.queries.dims()[1], self.block).map(|labels| {
            let queries = self.queries.clone().narrow(1, labels.start, labels.len());
            let scores = queries.clone().matmul(self.keys.clone().transpose());
            (labels, queries, softmax(scores + self.penalty.clone(), 2))
        })
    }

    fn forward(&self) -> Matrix {
        let pooled = self.weights().map(|(_, _, weights)| weights.matmul(self.values.clone()));
        Tensor::cat(pooled.collect(), 1).flatten(0, 1)
    }

    fn backward(self, gradient: Matrix) -> [Matrix; 3] {
        let gradient = by_document(gradient, self.keys.dims()[0]);
        let (mut d_queries, mut d_keys, mut d_values) =
            (Vec::new(), self.keys.zeros_like(), self.values.zeros_like());
        for (labels, queries, weights) in self.weights() {
            let d_pooled = gradient.clone().narrow(1, labels.start, labels.len());
            d_values = d_values + weights.clone().transpose().matmul(d_pooled.clone());
            let d_weights = d_pooled.matmul(self.values.clone().transpose());
            let mean = (weights.clone() * d_weights.clone()).sum_dim(2);
            let d_scores = weights * (d_weights - mean);
            d_queries.push(d_scores.clone().matmul(self.keys.clone()).sum_dim(0));
            d_keys = d_keys + d_scores.transpose().matmul(queries);
        }
        [Tensor::cat(d_queries, 1), d_keys, d_values].map(|each| each.flatten(0, 1))
    }
}
