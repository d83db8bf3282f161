//! Label attention together with each label's own output, in blocks of labels.
//!
//! A label's logit is its output weights times the weighted mean of the values. That equals the weighted mean of each
//! token's own logit, so no vector for each document and label is ever made.

mod cpu;
#[cfg(feature = "gpu")]
mod gpu;

use std::ops::Range;

use super::{
    attention::{GPU_BLOCK, attend, blocks},
    gradient::scaled,
};
use crate::{Matrix, Precision, Spans, function::differentiable, path::is_on_cpu};

/// The operands of `outputs · softmax(queries · keysᵀ) · values + bias`, for each label and each span.
#[derive(Clone)]
pub struct LabelAttention {
    /// `[labels, k]`.
    pub queries: Matrix,
    /// `[tokens, k]`.
    pub keys: Matrix,
    /// `[tokens, v]`.
    pub values: Matrix,
    /// `[labels, v]`.
    pub outputs: Matrix,
    /// `[1, labels]`.
    pub bias: Matrix,
    /// The documents.
    pub spans: Spans,
    /// The precision of the matrix products.
    pub precision: Precision,
}

/// Some labels' view of a batch.
struct LabelBlock {
    /// `[labels, tokens]`, as is `token_logits`.
    weights: Matrix,
    token_logits: Matrix,
    /// `[labels, documents]`: the logits before the bias.
    means: Matrix,
}

/// Scores each label's vector of each document, `[documents * labels, width]`, with that label's own `outputs`.
pub fn score_each(vectors: Matrix, outputs: Matrix, bias: Matrix) -> Matrix {
    let [count, width] = outputs.dims();
    let documents = vectors.dims()[0] / count;
    let products = (vectors.reshape([documents, count, width]) * outputs.unsqueeze::<3>()).sum_dim(2);
    products.reshape([documents, count]) + bias
}

fn rows(matrix: &Matrix, labels: &Range<usize>) -> Matrix {
    matrix.clone().narrow(0, labels.start, labels.len())
}

impl LabelAttention {
    /// `[documents, labels]`. To train on them, [`LabelAttention::loss`] is the faster way.
    pub fn logits(self) -> Matrix {
        if self.operands().iter().any(Matrix::is_tracked) {
            let vectors = attend(self.queries, self.keys, self.values, &self.spans, self.precision);
            return score_each(vectors, self.outputs, self.bias);
        }
        let mut spare = [None, None];
        let means = self.blocks().map(|labels| {
            let LabelBlock { weights, token_logits, means } = self.weigh(&labels, std::mem::take(&mut spare));
            spare = [Some(weights), Some(token_logits)];
            means
        });
        Matrix::cat(means.collect(), 0).transpose() + self.bias.clone()
    }

    /// The sum of what `of_block` makes of each block's labels and logits, as `[1, 1]`. It must use nothing else that is
    /// tracked, since each block's backward pass follows at once, while its weights are at hand.
    pub fn loss(self, of_block: impl Fn(Range<usize>, Matrix) -> Matrix) -> Matrix {
        let tracked = self.operands();
        let [queries, keys, values, outputs, bias] = self.operands().map(Matrix::without_autodiff);
        let (loss, gradients) =
            Self { queries, keys, values, outputs, bias, ..self }.loss_and_gradients(of_block);
        differentiable(tracked, |_| (loss, move |slope| gradients.map(|gradient| scaled(gradient, &slope))))
    }

    fn operands(&self) -> [Matrix; 5] {
        [&self.queries, &self.keys, &self.values, &self.outputs, &self.bias].map(Matrix::clone)
    }

    /// The loss, and its gradient for each of the operands.
    fn loss_and_gradients(&self, of_block: impl Fn(Range<usize>, Matrix) -> Matrix) -> (Matrix, [Matrix; 5]) {
        let Self { queries, keys, values, outputs, bias, spans, precision } = self;
        let (mut losses, mut d_queries, mut d_outputs, mut d_bias) = Default::default();
        let (mut d_keys, mut d_values, mut spare) = (None, None, [None, None]);
        for labels in self.blocks() {
            let block = self.weigh(&labels, spare);
            let logits = block.means.clone().transpose() + bias.clone().narrow(1, labels.start, labels.len());
            let logits = logits.autodiff().require_grad();
            let loss = of_block(labels.clone(), logits.clone());
            Vec::push(&mut losses, loss.clone().without_autodiff());
            let slopes = logits.grad(&loss.backward()).expect("a loss depends on its logits");
            Vec::push(&mut d_bias, slopes.clone().sum_dim(0));

            let [d_scores, d_token_logits] = block.pull_back(slopes.transpose(), spans);
            Vec::push(&mut d_queries, precision.product(d_scores.clone(), keys.clone()));
            Vec::push(&mut d_outputs, precision.product(d_token_logits.clone(), values.clone()));
            d_keys =
                Some(precision.add_product(d_keys, d_scores.clone().transpose(), rows(queries, &labels)));
            d_values = Some(precision.add_product(
                d_values,
                d_token_logits.clone().transpose(),
                rows(outputs, &labels),
            ));
            spare = [Some(d_scores), Some(d_token_logits)];
        }
        let [d_keys, d_values] = [d_keys, d_values].map(|sum| sum.expect("there is a label"));
        let [losses, d_queries, d_outputs] =
            [losses, d_queries, d_outputs].map(|parts| Matrix::cat(parts, 0));
        (losses.sum_dim(0), [d_queries, d_keys, d_values, d_outputs, Matrix::cat(d_bias, 1)])
    }

    fn blocks(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let ([count, depth], [tokens, width]) = (self.queries.dims(), self.values.dims());
        // Each block reads all keys and values, so wide ones want many labels, and narrow ones a block that fits the cache.
        let usual = ((depth + width) / 4).clamp(96, 384);
        let size = if is_on_cpu(&self.keys) { usual } else { (GPU_BLOCK / tokens).clamp(usual, 1 << 15) };
        blocks(count, size)
    }

    fn weigh(&self, labels: &Range<usize>, [first, second]: [Option<Matrix>; 2]) -> LabelBlock {
        let against = |spare, by_label, by_token: &Matrix| {
            self.precision.product_over(spare, rows(by_label, labels), by_token.clone().transpose())
        };
        let (scores, token_logits) =
            (against(first, &self.queries, &self.keys), against(second, &self.outputs, &self.values));
        #[cfg(feature = "gpu")]
        if !is_on_cpu(&scores) {
            let [weights, means] = gpu::weigh(scores, token_logits.clone(), &self.spans);
            return LabelBlock { weights, token_logits, means };
        }
        let [weights, means] = cpu::weigh(scores, token_logits.clone(), &self.spans);
        LabelBlock { weights, token_logits, means }
    }
}

impl LabelBlock {
    /// From the gradient of the means to those of the scores and the token logits, which take its place.
    fn pull_back(self, slopes: Matrix, spans: &Spans) -> [Matrix; 2] {
        let operands = [self.weights, self.token_logits, self.means, slopes];
        #[cfg(feature = "gpu")]
        if !is_on_cpu(&operands[0]) {
            return gpu::weigh_backward(operands, spans);
        }
        cpu::weigh_backward(operands, spans)
    }
}
