//! Label attention in blocks of labels. The backward pass recomputes each block's weights.

use std::ops::Range;

use rayon::prelude::*;

use crate::{
    Matrix, Spans,
    cpu::{
        Host, math,
        product::{View, add_product, set_product},
    },
    vectorised,
};

const LABELS_PER_BLOCK: usize = 256;
const ROWS_PER_TASK: usize = 16;

pub(crate) struct Attention {
    queries: Host,
    keys: Host,
    values: Host,
    spans: Spans,
}

/// Some labels attending to one document.
struct QueryBlock {
    labels: Range<usize>,
    tokens: Range<usize>,
    output: Range<usize>,
}

impl Host {
    fn view(&self, rows: &Range<usize>) -> View<'_> {
        View::new(&self[rows.start * self.width..rows.end * self.width], self.width)
    }

    fn rows_mut(&mut self, rows: &Range<usize>) -> &mut [f32] {
        let width = self.width;
        &mut self[rows.start * width..rows.end * width]
    }
}

impl Attention {
    pub fn new(inputs: [Matrix; 3], spans: Spans) -> Self {
        let [queries, keys, values] = inputs.map(Host::new);
        assert_eq!((keys.rows, values.rows), (spans.rows(), spans.rows()));
        Self { queries, keys, values, spans }
    }

    pub fn forward(&self) -> Matrix {
        let mut pooled = Host::zeros(self.spans.count() * self.queries.rows, self.values.width);
        let mut weights = Vec::new();
        for block in self.blocks() {
            self.weigh(&block, &mut weights);
            let weights = View::new(&weights, block.tokens.len());
            set_product(pooled.rows_mut(&block.output), weights, self.values.view(&block.tokens));
        }
        pooled.into_matrix()
    }

    pub fn backward(&self, gradient: Matrix) -> [Matrix; 3] {
        let gradient = Host::new(gradient);
        let [mut d_queries, mut d_keys, mut d_values] =
            [&self.queries, &self.keys, &self.values].map(|input| Host::zeros(input.rows, input.width));
        let (mut weights, mut d_scores) = (Vec::new(), Vec::new());
        for block in self.blocks() {
            let (QueryBlock { labels, tokens, .. }, length) = (&block, block.tokens.len());
            let upstream = gradient.view(&block.output);
            self.weigh(&block, &mut weights);
            add_product(d_values.rows_mut(tokens), View::new(&weights, length).transposed(), upstream);

            d_scores.resize(weights.len(), 0.0);
            set_product(&mut d_scores, upstream, self.values.view(tokens).transposed());
            softmax_backward(&weights, &mut d_scores, length);
            let d_scores = View::new(&d_scores, length);
            add_product(d_queries.rows_mut(labels), d_scores, self.keys.view(tokens));
            add_product(d_keys.rows_mut(tokens), d_scores.transposed(), self.queries.view(labels));
        }
        [d_queries, d_keys, d_values].map(Host::into_matrix)
    }

    fn blocks(&self) -> impl Iterator<Item = QueryBlock> + '_ {
        let count = self.queries.rows;
        self.spans.iter().enumerate().flat_map(move |(document, tokens)| {
            (0..count).step_by(LABELS_PER_BLOCK).map(move |start| {
                let (end, base) = (count.min(start + LABELS_PER_BLOCK), document * count);
                QueryBlock { labels: start..end, tokens: tokens.clone(), output: base + start..base + end }
            })
        })
    }

    fn weigh(&self, block: &QueryBlock, weights: &mut Vec<f32>) {
        weights.resize(block.labels.len() * block.tokens.len(), 0.0);
        set_product(weights, self.queries.view(&block.labels), self.keys.view(&block.tokens).transposed());
        let rows = weights.par_chunks_mut(block.tokens.len()).with_min_len(ROWS_PER_TASK);
        rows.for_each(|row| _ = vectorised!({ math::softmax(row) }));
    }
}

fn softmax_backward(weights: &[f32], gradient: &mut [f32], length: usize) {
    let rows = gradient.par_chunks_mut(length).zip(weights.par_chunks(length));
    rows.with_min_len(ROWS_PER_TASK).for_each(|(gradient, weights)| {
        vectorised!({
            let mean = math::dot(gradient, weights);
            for (gradient, weight) in gradient.iter_mut().zip(weights) {
                *gradient = math::flush_tiny(weight * (*gradient - mean));
            }
        });
    });
}
