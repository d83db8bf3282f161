//! How kernels divide their work among threads.

use cubecl::prelude::*;

/// The threads of a block.
pub(crate) const THREADS: usize = 256;
/// The threads that share a short row: one warp.
pub(crate) const WARP: usize = 32;

/// At least `count` blocks, numbered by `CUBE_POS`. Vulkan allows no more than 65,535 along one axis.
pub(crate) fn blocks(count: usize) -> CubeCount {
    let rows = count.div_ceil(65_535).max(1);
    CubeCount::Static(count.div_ceil(rows) as u32, rows as u32, 1)
}

pub(crate) fn block() -> CubeDim {
    CubeDim::new_1d(THREADS as u32)
}

/// The blocks that give each of `values` a thread, numbered by [`own_value`].
pub(crate) fn per_value(values: usize) -> CubeCount {
    blocks(values.div_ceil(THREADS))
}

#[cube]
pub(crate) fn own_value() -> usize {
    CUBE_POS * THREADS + UNIT_POS_X as usize
}

/// Gives each of `rows` so many `lanes`, a power of two. A thread's lane is `UNIT_POS_X`, and its row [`own_row`].
pub(crate) fn per_row(rows: usize, lanes: usize) -> (CubeCount, CubeDim) {
    (blocks(rows.div_ceil(THREADS / lanes)), CubeDim::new_2d(lanes as u32, (THREADS / lanes) as u32))
}

#[cube]
pub(crate) fn own_row() -> usize {
    CUBE_POS * CUBE_DIM_Y as usize + UNIT_POS_Y as usize
}

/// Gives each lane of a row the sum of the lanes' `own` values. Every thread of the block must call it.
#[cube]
pub(crate) fn sum_over_lanes(own: f32) -> f32 {
    combine(own, false)
}

/// Gives each lane of a row the largest of the lanes' `own` values. Every thread of the block must call it.
#[cube]
pub(crate) fn max_over_lanes(own: f32) -> f32 {
    combine(own, true)
}

#[cube]
fn combine(own: f32, #[comptime] largest: bool) -> f32 {
    let mut parts = Shared::<[f32]>::new_slice(THREADS);
    let (lane, first) = (UNIT_POS_X as usize, (UNIT_POS_Y * CUBE_DIM_X) as usize);
    parts[first + lane] = own;
    let half = RuntimeCell::<usize>::new(CUBE_DIM_X as usize / 2);
    while half.read() > 0 {
        sync_cube();
        if lane < half.read() {
            let (left, right) = (parts[first + lane], parts[first + lane + half.read()]);
            parts[first + lane] = if largest { left.max(right) } else { left + right };
        }
        half.store(half.read() / 2);
    }
    sync_cube();
    let all = parts[first];
    // The memory may serve the next call too.
    sync_cube();
    all
}

/// Less than any logit. WGSL has no literal for minus infinity.
#[cube]
pub(crate) fn lowest() -> f32 {
    f32::new(-3.4e38)
}
