//! From packed tokens to a padded matrix for each head, and back.

use cubecl::prelude::*;

use crate::{
    Matrix,
    gpu::{
        buffer::Buffer,
        grid::{WARP, own_row, per_row},
        product::View,
    },
};

/// How `[tokens, parts * heads * depth]` lies as `[parts * sequences * heads, positions, depth]`.
#[derive(Clone)]
pub(super) struct Heads {
    pub offsets: Buffer,
    pub tokens: usize,
    pub heads: usize,
    pub positions: usize,
    pub depth: usize,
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
    pub fn count(&self) -> usize {
        (self.offsets.len() - 1) * self.heads
    }

    pub fn shape(&self, parts: usize) -> [usize; 3] {
        [parts * self.count(), self.positions, self.depth]
    }

    pub fn part(&self, padded: &Buffer, index: usize) -> View {
        View::new(padded, padded.dims()).matrices(index * self.count()..(index + 1) * self.count())
    }

    pub fn split(&self, packed: &Buffer, parts: usize) -> Buffer {
        self.move_into(self.offsets.new_empty(self.shape(parts)), packed, parts, true)
    }

    pub fn merge(&self, padded: &Buffer, parts: usize) -> Matrix {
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
