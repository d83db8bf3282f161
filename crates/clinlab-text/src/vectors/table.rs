//! A table of vectors, and the arithmetic on its rows.

const LANES: usize = 16;

/// Rows are padded with zeros to whole blocks, so that every loop is whole vector instructions, and no two rows share a
/// cache line.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct Block([f32; LANES]);

#[inline(always)]
pub(super) fn add_scaled(sum: &mut [Block], scale: f32, values: &[Block]) {
    for (sum, value) in sum.iter_mut().zip(values) {
        sum.0 = std::array::from_fn(|lane| sum.0[lane] + scale * value.0[lane]);
    }
}

#[inline(always)]
pub(super) fn dot(left: &[Block], right: &[Block]) -> f32 {
    let mut lanes = [0.0; LANES];
    for (left, right) in left.iter().zip(right) {
        lanes = std::array::from_fn(|lane| lanes[lane] + left.0[lane] * right.0[lane]);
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

    /// The shard of `row`, and the row's first block there.
    #[inline(always)]
    pub fn locate(&self, row: usize) -> (usize, usize) {
        (row & (self.shards.len() - 1), (row >> self.shard_bits) * self.blocks)
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[Block] {
        let (shard, start) = self.locate(row);
        &self.shards[shard][start..][..self.blocks]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [Block] {
        let (shard, start) = self.locate(row);
        &mut self.shards[shard][start..][..self.blocks]
    }

    pub fn values(&self, row: usize) -> &[f32] {
        &bytemuck::cast_slice(self.row(row))[..self.dimensions]
    }

    pub fn values_mut(&mut self, row: usize) -> &mut [f32] {
        let dimensions = self.dimensions;
        &mut bytemuck::cast_slice_mut(self.row_mut(row))[..dimensions]
    }
}
