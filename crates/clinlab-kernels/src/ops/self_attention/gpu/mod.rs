//! Self-attention on a GPU, as batched products over a padded matrix for each head.

mod heads;
mod local;

use std::ops::Range;

use heads::Heads;

use crate::{
    Activation, AttentionPattern, Matrix, Precision, SelfAttention,
    function::differentiable,
    gpu::{buffer::Buffer, product::View},
    ops::attention::{
        GPU_BLOCK, blocks,
        gpu::{Attention, Band, Gradients, MaskedSoftmax},
    },
};

/// The tensor cores' fast routines want sizes that are multiples of this.
const ALIGNMENT: usize = 8;
/// The most queries of a head in one block. More would not make the products faster.
const MOST_QUERIES: usize = 2048;

/// One call's sizes and masks, which its two passes share.
struct Plan {
    layout: Heads,
    softmax: MaskedSoftmax,
    /// How many of the first positions are queries.
    query_count: usize,
    precision: Precision,
}

impl Plan {
    fn new(options: &SelfAttention, projected: &Buffer, query_limit: usize) -> Self {
        let (heads, spans, [tokens, width]) = (options.heads, &options.spans, projected.dims());
        let (longest, depth) = (spans.longest(), width / (3 * heads));
        let band = match options.pattern {
            // A window that reaches every token is full attention.
            AttentionPattern::Local { radius, first_is_global } if radius + 1 < longest => {
                Some(Band { radius, chunk: radius.max(1).next_multiple_of(ALIGNMENT), first_is_global })
            }
            _ => None,
        };
        let positions = longest.next_multiple_of(band.map_or(ALIGNMENT, |band| band.chunk));
        let has_neighbours = matches!(options.pattern, AttentionPattern::Neighbours(_));
        let softmax = MaskedSoftmax {
            lengths: projected.indices(spans.iter().map(|span| span.len())),
            heads,
            longest,
            first_query: 0,
            band,
            penalties: has_neighbours.then(|| projected.table(options.penalties())),
            scale: (depth as f32).sqrt().recip(),
            dropout: options.dropout_mask(),
        };
        Self {
            layout: Heads { offsets: projected.offsets(spans), tokens, heads, positions, depth },
            softmax,
            query_count: query_limit.min(positions).next_multiple_of(ALIGNMENT),
            precision: options.precision.without_bf16(),
        }
    }

    fn parts(&self, padded: &Buffer) -> [View; 3] {
        [0, 1, 2].map(|index| self.layout.part(padded, index))
    }

    /// Full attention, for as many queries at a time as fit in a block.
    fn query_blocks(&self, keys: View, values: View) -> impl Iterator<Item = (Range<usize>, Attention)> {
        let size =
            GPU_BLOCK.div_ceil(self.layout.count() * self.layout.positions).next_multiple_of(ALIGNMENT);
        blocks(self.query_count, size.min(MOST_QUERIES)).map(move |queries| {
            let softmax = MaskedSoftmax { first_query: queries.start, ..self.softmax.clone() };
            (
                queries,
                Attention { keys: keys.clone(), values: values.clone(), softmax, precision: self.precision },
            )
        })
    }

    /// Zeros, unless products will overwrite every value.
    fn output(&self, beside: &Buffer) -> Buffer {
        let is_overwritten = self.softmax.band.is_none() && self.query_count == self.layout.positions;
        let shape = self.layout.shape(1);
        if is_overwritten { beside.new_empty(shape) } else { beside.zeros_beside(shape) }
    }

    fn forward(&self, projected: &Buffer) -> Matrix {
        let parts = self.parts(&self.layout.split(projected, 3));
        let output = self.output(projected);
        let rows = self.layout.part(&output, 0);
        if let Some(band) = self.softmax.band {
            local::forward(&self.softmax, band, self.precision, parts, &rows);
        } else {
            let [queries, keys, values] = parts;
            for (block, attention) in self.query_blocks(keys, values) {
                attention.forward(&queries.rows(block.clone()), &rows.rows(block));
            }
        }
        self.layout.merge(&output, 1)
    }

    fn backward(&self, projected: &Buffer, gradient: &Buffer) -> Matrix {
        let parts = self.parts(&self.layout.split(projected, 3));
        let upstream = self.layout.part(&self.layout.split(gradient, 1), 0);
        let d_padded = projected.zeros_beside(self.layout.shape(3));
        if let Some(band) = self.softmax.band {
            local::backward(&self.softmax, band, self.precision, parts, &upstream, self.parts(&d_padded));
        } else {
            let ([queries, keys, values], [d_queries, d_keys, d_values]) = (parts, self.parts(&d_padded));
            for (block, attention) in self.query_blocks(keys, values) {
                let d_queries = d_queries.rows(block.clone());
                let gradients = Gradients { queries: &d_queries, keys: &d_keys, values: &d_values };
                attention.backward(&queries.rows(block.clone()), &upstream.rows(block), gradients);
            }
        }
        self.layout.merge(&d_padded, 3)
    }
}

pub(super) fn self_attention(options: &SelfAttention, projected: Activation, query_limit: usize) -> Matrix {
    let saved = projected.save();
    differentiable([projected.value], |[projected]| {
        let projected = Buffer::new(projected);
        let plan = Plan::new(options, &projected, query_limit);
        (plan.forward(&projected), move |gradient| {
            [plan.backward(&Buffer::new(saved.load()), &Buffer::new(gradient))]
        })
    })
}
