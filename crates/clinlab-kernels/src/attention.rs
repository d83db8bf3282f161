//! Attention by fixed queries: every query pools every document.

use burn::tensor::activation::softmax;

use crate::{Matrix, Spans, cpu, function::differentiable, gather};

/// `softmax(queries · keysᵀ) · values` within each span.
///
/// Takes `queries [labels, k]`, `keys [tokens, k]` and `values [tokens, v]`, and gives
/// `[documents * labels, v]`. On the CPU the weights exist for one block of labels at a time.
pub fn attend(queries: Matrix, keys: Matrix, values: Matrix, spans: &Spans) -> Matrix {
    if !cpu::holds(&keys) {
        return attend_padded(queries, keys, values, spans);
    }
    differentiable([queries, keys, values], |inputs| {
        let attention = cpu::Attention::new(inputs, spans.clone());
        (attention.forward(), move |gradient| attention.backward(gradient))
    })
}

/// [`attend`] from burn's own operations on a padded batch, which is the faster way on a GPU.
pub fn attend_padded(queries: Matrix, keys: Matrix, values: Matrix, spans: &Spans) -> Matrix {
    let (documents, longest) = (spans.count(), spans.longest());
    let (labels, width) = (queries.dims()[0], values.dims()[1]);
    let penalty = spans.padding_penalty(&keys.device().without_autodiff());
    let pad = |packed: Matrix| {
        let width = packed.dims()[1];
        gather(packed, spans.padding()).reshape([documents, longest, width])
    };
    let scores = queries.unsqueeze::<3>().matmul(pad(keys).swap_dims(1, 2));
    let weights = softmax(scores + penalty.reshape([documents, 1, longest]), 2);
    weights.matmul(pad(values)).reshape([documents * labels, width])
}
