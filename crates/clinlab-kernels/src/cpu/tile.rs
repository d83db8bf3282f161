//! The innermost step of a matrix product: a tile of the result, summed in vector registers.

use pulp::Simd;

/// The vectors across a tile.
const VECTORS: usize = 2;

/// The number of columns in a panel, which is the right operand of a tile.
pub(crate) const fn panel_width<S: Simd>() -> usize {
    VECTORS * S::F32_LANES
}

/// One row of a panel.
pub(crate) type Line<S> = [<S as Simd>::f32s; VECTORS];

#[inline(always)]
pub(crate) fn splat_line<S: Simd>(simd: S, value: f32) -> Line<S> {
    [simd.splat_f32s(value); VECTORS]
}

#[inline(always)]
pub(crate) fn lines<S: Simd>(panel: &[f32]) -> &[Line<S>] {
    S::as_simd_f32s(panel).0.as_chunks().0
}

#[inline(always)]
pub(crate) fn lines_mut<S: Simd>(panel: &mut [f32]) -> &mut [Line<S>] {
    S::as_mut_simd_f32s(panel).0.as_chunks_mut().0
}

/// The most rows of a tile. Its sums then leave a few registers for the operands.
pub(crate) const fn tile_rows<S: Simd>() -> usize {
    if S::REGISTER_COUNT >= 32 { 12 } else { 6 }
}

/// A matrix within a slice, whose value at `[row, column]` is `values[row * down + column * across]`.
#[derive(Clone, Copy)]
pub(crate) struct Strided<'a> {
    pub values: &'a [f32],
    pub down: usize,
    pub across: usize,
}

impl Strided<'_> {
    /// The part that starts at this row and column.
    #[inline(always)]
    fn starting_at(self, row: usize, column: usize) -> Self {
        Self { values: &self.values[row * self.down + column * self.across..], ..self }
    }
}

/// `left[rows, depth] · panel[depth, panel_width]`. Each value is summed in the order of `depth`, whatever the tile.
#[derive(Clone, Copy)]
pub(crate) struct PanelProduct<'a> {
    pub rows: usize,
    pub depth: usize,
    pub left: Strided<'a>,
    pub panel: &'a [f32],
    /// The distance between the panel's rows.
    pub panel_stride: usize,
}

/// Whether a product replaces its output or is added to it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Store {
    Set,
    Add,
}

impl PanelProduct<'_> {
    /// Stores the product in `output`, whose rows are `stride` apart.
    #[inline(always)]
    pub fn store<S: Simd>(self, simd: S, output: &mut [f32], stride: usize, store: Store) {
        let mut first = 0;
        while first < self.rows {
            let part = Self { left: self.left.starting_at(first, 0), ..self };
            let output = &mut output[first * stride..];
            first += match (self.rows - first).min(tile_rows::<S>()) {
                12 => part.tile::<S, 12>(simd, output, stride, store),
                8..12 => part.tile::<S, 8>(simd, output, stride, store),
                6 | 7 => part.tile::<S, 6>(simd, output, stride, store),
                4 | 5 => part.tile::<S, 4>(simd, output, stride, store),
                2 | 3 => part.tile::<S, 2>(simd, output, stride, store),
                _ => part.tile::<S, 1>(simd, output, stride, store),
            };
        }
    }

    /// Computes the first `ROWS` rows, and gives that number.
    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize>(
        self,
        simd: S,
        output: &mut [f32],
        stride: usize,
        store: Store,
    ) -> usize {
        let Self { depth, left: Strided { values, down, across }, panel, panel_stride, .. } = self;
        assert!(depth > 0 && (ROWS - 1) * down + (depth - 1) * across < values.len());
        assert!((depth - 1) * panel_stride + panel_width::<S>() <= panel.len());
        let mut sums = [splat_line(simd, 0.0); ROWS];
        for step in 0..depth {
            #[expect(unsafe_code)]
            // SAFETY: the second assertion covers this row of the panel, and any bits are a vector.
            let right = unsafe { panel.as_ptr().add(step * panel_stride).cast::<Line<S>>().read_unaligned() };
            for (row, sums) in sums.iter_mut().enumerate() {
                #[expect(unsafe_code)]
                // SAFETY: the first assertion covers the last row and step.
                let left = simd.splat_f32s(unsafe { *values.get_unchecked(row * down + step * across) });
                for (sum, right) in sums.iter_mut().zip(right) {
                    *sum = simd.mul_add_e_f32s(left, right, *sum);
                }
            }
        }
        for (row, sums) in sums.into_iter().enumerate() {
            let (output, _) = S::as_mut_simd_f32s(&mut output[row * stride..][..panel_width::<S>()]);
            for (output, sum) in output.iter_mut().zip(sums) {
                *output = if store == Store::Add { simd.add_f32s(*output, sum) } else { sum };
            }
        }
        ROWS
    }
}
