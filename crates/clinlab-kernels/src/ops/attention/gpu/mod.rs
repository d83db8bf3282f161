//! Attention over padded sequences: two products around one softmax kernel. The backward pass finds the weights again.

mod softmax;

pub(crate) use softmax::{Band, MaskedSoftmax};

use super::{GPU_BLOCK, blocks};
use crate::{
    Matrix, Precision, Spans,
    function::differentiable,
    gpu::{buffer::Buffer, product::View, sums::sum_columns},
    ops::gather::gpu::gather_buffer,
};

/// What queries attend to, as a matrix for each head of each sequence.
#[derive(Clone)]
pub(crate) struct Attention {
    pub keys: View,
    pub values: View,
    pub softmax: MaskedSoftmax,
    pub precision: Precision,
}

/// Where the backward pass puts its results, each shaped as its operand.
pub(crate) struct Gradients<'a> {
    /// Overwritten.
    pub queries: &'a View,
    /// Added to, as is `values`.
    pub keys: &'a View,
    pub values: &'a View,
}

impl Attention {
    fn scores(&self, queries: &View) -> Buffer {
        queries.times::<3>(&self.keys.transposed(), self.precision)
    }

    pub fn forward(&self, queries: &View, output: &View) {
        let weights = self.scores(queries);
        self.softmax.forward(&weights);
        output.set_product(&View::new(&weights, weights.dims()), &self.values, self.precision);
    }

    pub fn backward(&self, queries: &View, upstream: &View, gradients: Gradients) {
        let weights = self.scores(queries);
        let d_scores = upstream.times::<3>(&self.values.transposed(), self.precision);
        self.softmax.backward(&weights, &d_scores);
        let [weights, d_scores] = [weights, d_scores].map(|buffer| View::new(&buffer, buffer.dims()));
        gradients.queries.set_product(&d_scores, &self.keys, self.precision);
        gradients.keys.add_product(&d_scores.transposed(), queries, self.precision);
        gradients.values.add_product(&weights.transposed(), upstream, self.precision);
    }
}

/// [`attend`](crate::attend), for as many labels at a time as fit in a block.
pub(crate) fn attend(
    queries: Matrix,
    keys: Matrix,
    values: Matrix,
    spans: &Spans,
    precision: Precision,
) -> Matrix {
    let (documents, longest) = (spans.count(), spans.longest());
    let ([labels, depth], [_, width]) = (queries.dims(), values.dims());
    let label_blocks = blocks(labels, GPU_BLOCK.div_ceil(documents * longest).min(1 << 15));
    let by_document =
        move |buffer: &Buffer, rows: usize| View::new(buffer, [documents, rows, buffer.dims::<2>()[1]]);
    differentiable([queries, keys, values], |[queries, keys, values]| {
        let (padding, unpadding) = (spans.padding(), spans.unpadding());
        let [keys, values] = [keys, values].map(|packed| gather_buffer(&Buffer::new(packed), &padding));
        let softmax = MaskedSoftmax::over(keys.indices(spans.iter().map(|span| span.len())));
        let attention = Attention {
            keys: by_document(&keys, longest),
            values: by_document(&values, longest),
            softmax,
            precision,
        };
        let (queries, output) =
            (View::of(queries).repeated(documents), keys.new_empty([documents * labels, width]));
        for block in label_blocks.clone() {
            attention.forward(&queries.rows(block.clone()), &by_document(&output, labels).rows(block));
        }
        (output.into_matrix(), move |gradient| {
            let upstream = by_document(&Buffer::new(gradient), labels);
            let d_queries = keys.new_empty([documents, labels * depth]);
            let [d_keys, d_values] = [&keys, &values].map(|padded| padded.zeros_beside::<2>(padded.dims()));
            for block in label_blocks {
                let gradients = Gradients {
                    queries: &View::new(&d_queries, [documents, labels, depth]).rows(block.clone()),
                    keys: &by_document(&d_keys, longest),
                    values: &by_document(&d_values, longest),
                };
                attention.backward(&queries.rows(block.clone()), &upstream.rows(block), gradients);
            }
            let [d_keys, d_values] =
                [d_keys, d_values].map(|it| gather_buffer(&it, &unpadding).into_matrix());
            [sum_columns(&d_queries, None).into_matrix().reshape([labels, depth]), d_keys, d_values]
        })
    })
}
