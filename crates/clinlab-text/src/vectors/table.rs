//! A table of vectors, and the arithmetic on its rows.

use pulp::Simd;

const LANES: usize = 16;

/// Rows are padded with zeros to whole blocks, so that every loop is whole vector instructions, and no two rows share a
/// cache line.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct Block([f32; LANES]);

/// Neither this nor [`dot`] fuses a product with a sum, so that the vectors are the same on every processor.
#[inline(always)]
pub(super) fn add_scaled<S: Simd>(simd: S, sum: &mut [Block], scale: f32, values: &[Block]) {
    let scale = simd.splat_f32s(scale);
    for (sum, value) in sum.iter_mut().zip(values) {
        for (sum, &value) in S::as_mut_simd_f32s(&mut sum.0).0.iter_mut().zip(S::as_simd_f32s(&value.0).0) {
            *sum = simd.add_f32s(*sum, simd.mul_f32s(scale, value));
        }
    }
}

#[inline(always)]
pub(super) fn dot<S: Simd>(simd: S, left: &[Block], right: &[Block]) -> f32 {
    let mut lanes = [0.0; LANES];
    for (left, right) in left.iter().zip(right) {
        let pairs = S::as_simd_f32s(&left.0).0.iter().zip(S::as_simd_f32s(&right.0).0);
        for (sum, (&left, &right)) in S::as_mut_simd_f32s(&mut lanes).0.iter_mut().zip(pairs) {
            *sum = simd.add_f32s(*sum, simd.mul_f32s(left, right));
        }
    }
    let quarter: [f32; 4] =
        std::array::from_fn(|lane| (lanes[lane] + lanes[lane + 8]) + (lanes[lane + 4] + lanes[lane + 12]));
    quarter.iter().sum()
}

/// A matrix whose rows are dealt out to shards, each of which one thread updates.
pub(super) struct Table {
    pub shards: Vec<Vec<Block>>,
    /// The number of shards is two to this power.
    shard_bits: u32,
    dimensions: usize,
    /// The number of blocks in a row.
    pub blocks: usize,
}

impl Table {
    pub fn zeros(rows: usize, dimensions: usize) -> Self {
        let (shards, blocks) = (rayon::current_num_threads().next_power_of_two(), dimensions.div_ceil(LANES));
        let shard = || vec![Block::default(); rows.div_ceil(shards) * blocks];
        Self {
            shards: (0..shards).map(|_| shard()).collect(),
            shard_bits: shards.ilog2(),
            dimensions,
            blocks,
        }
    }

    /// The shard of `row`, and the row's number there.
    #[inline(always)]
    pub fn locate(&self, row: usize) -> (usize, usize) {
        (row & (self.shards.len() - 1), row >> self.shard_bits)
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[Block] {
        let (shard, row) = self.locate(row);
        &self.shards[shard][row * self.blocks..][..self.blocks]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [Block] {
        let (shard, row) = self.locate(row);
        &mut self.shards[shard][row * self.blocks..][..self.blocks]
    }

    pub fn values(&self, row: usize) -> &[f32] {
        &bytemuck::cast_slice(self.row(row))[..self.dimensions]
    }

    pub fn values_mut(&mut self, row: usize) -> &mut [f32] {
        let dimensions = self.dimensions;
        &mut bytemuck::cast_slice_mut(self.row_mut(row))[..dimensions]
    }
}
