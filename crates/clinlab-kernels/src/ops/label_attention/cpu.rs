//! The softmax of label attention over each document, and the weighted mean of its tokens' logits.

use rayon::prelude::*;

use crate::{
    Matrix, Spans,
    cpu::{Host, math},
    vectorised,
};

/// The fewest values that are worth a task.
const TASK_VALUES: usize = 1 << 14;

/// Turns the scores into weights, and gives them with the means.
pub(crate) fn weigh(scores: Matrix, token_logits: Matrix, spans: &Spans) -> [Matrix; 2] {
    let (mut weights, token_logits, tokens) = (Host::new(scores), Host::new(token_logits), spans.rows());
    let mut means = Host::zeros(weights.rows, spans.count());
    let labels = (
        weights.par_chunks_mut(tokens),
        token_logits.par_chunks(tokens),
        means.par_chunks_mut(spans.count()),
    );
    labels.into_par_iter().with_min_len(TASK_VALUES.div_ceil(tokens)).for_each(
        |(weights, token_logits, means)| {
            vectorised!({
                for (span, mean) in spans.iter().zip(means) {
                    math::softmax(&mut weights[span.clone()]);
                    *mean = math::dot(&weights[span.clone()], &token_logits[span]);
                }
            });
        },
    );
    [weights, means].map(Host::into_matrix)
}

/// Turns the weights into the scores' gradients, and the token logits into their own.
pub(crate) fn weigh_backward(operands: [Matrix; 4], spans: &Spans) -> [Matrix; 2] {
    let [mut weights, mut token_logits, means, slopes] = operands.map(Host::new);
    let (tokens, documents) = (spans.rows(), spans.count());
    let labels = (
        weights.par_chunks_mut(tokens),
        token_logits.par_chunks_mut(tokens),
        means.par_chunks(documents),
        slopes.par_chunks(documents),
    );
    labels.into_par_iter().with_min_len(TASK_VALUES.div_ceil(tokens)).for_each(
        |(weights, token_logits, means, slopes)| {
            vectorised!({
                for ((span, &mean), &slope) in spans.iter().zip(means).zip(slopes) {
                    for (weight, token_logit) in weights[span.clone()].iter_mut().zip(&mut token_logits[span])
                    {
                        let d_token_logit = math::flush_tiny(slope * *weight);
                        (*weight, *token_logit) = (d_token_logit * (*token_logit - mean), d_token_logit);
                    }
                }
            });
        },
    );
    [weights, token_logits].map(Host::into_matrix)
}
