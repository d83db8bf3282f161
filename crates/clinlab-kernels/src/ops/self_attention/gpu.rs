//! Self-attention: from packed tokens to a padded matrix for each head, and back.

use cubecl::prelude::*;

use crate::{
    Matrix, SelfAttention,
    function::differentiable,
    gpu::{
        buffer::Buffer,
        grid::{WARP, own_row, per_row},
        product::View,
    },
    ops::attention::gpu::{Attention, Gradients, MaskedSoftmax},
};

/// The tensor cores' fast routines want sizes that are multiples of this.
const ALIGNMENT: usize = 8;

/// How `[tokens, parts * heads * depth]` lies as `[parts * sequences * heads, positions, depth]`.
#[derive(Clone)]
struct Heads {
    offsets: Buffer,
    tokens: usize,
    heads: usize,
    positions: usize,
    depth: usize,
}

/// A warp moves one position of one sequence, in either direction.
#[cube(launch)]
fn move_heads_kernel(
    input: &[f32],
    output: &mut [f32],
    offsets: &[u32],
    parts: usize,
    heads: usize,
    positions: usize,
    #[comptime] depth: usize,
    #[comptime] splits: bool,
) {
    let (sequence, position, sequences) = (own_row() / positions, own_row() % positions, offsets.len() - 1);
    if sequence < sequences {
        let token = offsets[sequence] as usize + position;
        let (is_real, width) = (token < offsets[sequence + 1] as usize, parts * heads * depth);
        for part in 0..parts {
            for column in range_stepped(UNIT_POS_X as usize, heads * depth, WARP) {
                let matrix = (part * sequences + sequence) * heads + column / depth;
                let padded = (matrix * positions + position) * depth + column % depth;
                let packed = token * width + part * heads * depth + column;
                if splits {
                    let mut value = 0.0f32;
                    if is_real {
                        value = input[packed];
                    }
                    output[padded] = value;
                } else if is_real {
                    output[packed] = input[padded];
                }
            }
        }
    }
}

impl Heads {
    /// The number of matrices in one part.
    fn count(&self) -> usize {
        (self.offsets.len() - 1) * self.heads
    }

    fn shape(&self, parts: usize) -> [usize; 3] {
        [parts * self.count(), self.positions, self.depth]
    }

    fn part(&self, padded: &Buffer, index: usize) -> View {
        View::new(padded, padded.dims()).matrices(index * self.count()..(index + 1) * self.count())
    }

    fn split(&self, packed: &Buffer, parts: usize) -> Buffer {
        self.move_into(self.offsets.new_empty(self.shape(parts)), packed, parts, true)
    }

    fn merge(&self, padded: &Buffer, parts: usize) -> Matrix {
        let packed = padded.new_empty([self.tokens, parts * self.heads * self.depth]);
        self.move_into(packed, padded, parts, false).into_matrix()
    }

    fn move_into(&self, output: Buffer, input: &Buffer, parts: usize, splits: bool) -> Buffer {
        let (blocks, threads) = per_row((self.offsets.len() - 1) * self.positions, WARP);
        move_heads_kernel::launch(
            input.client(),
            blocks,
            threads,
            input.argument(),
            output.argument(),
            self.offsets.argument(),
            parts,
            self.heads,
            self.positions,
            self.depth,
            splits,
        );
        output
    }
}

pub(crate) fn self_attention(options: &SelfAttention, projected: Matrix) -> Matrix {
    let (heads, spans, precision) = (options.heads, &options.spans, options.precision.without_bf16());
    let ([tokens, width], longest) = (projected.dims(), spans.longest());
    differentiable([projected], |[projected]| {
        let projected = Buffer::new(projected);
        let (positions, depth) = (longest.next_multiple_of(ALIGNMENT), width / (3 * heads));
        let layout = Heads { offsets: projected.offsets(spans), tokens, heads, positions, depth };
        let softmax = MaskedSoftmax {
            lengths: projected.indices(spans.iter().map(|span| span.len())),
            heads,
            longest,
            penalties: options.neighbour_penalties().map(|penalties| projected.table(penalties)),
            scale: (depth as f32).sqrt().recip(),
            dropout: options.dropout_mask(),
        };
        let padded = layout.split(&projected, 3);
        let [queries, keys, values] = [0, 1, 2].map(|index| layout.part(&padded, index));
        let (attention, output) =
            (Attention { keys, values, softmax, precision }, padded.new_empty(layout.shape(1)));
        attention.forward(&queries, &layout.part(&output, 0));
        (layout.merge(&output, 1), move |gradient| {
            let (upstream, d_padded) =
                (layout.split(&Buffer::new(gradient), 1), padded.zeros_beside(layout.shape(3)));
            let [d_queries, d_keys, d_values] = [0, 1, 2].map(|index| layout.part(&d_padded, index));
            let gradients = Gradients { queries: &d_queries, keys: &d_keys, values: &d_values };
            attention.backward(&queries, &layout.part(&upstream, 0), gradients);
            [layout.merge(&d_padded, 3)]
        })
    })
}
