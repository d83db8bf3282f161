//! A matrix laid out once for the thousands of thin products that a recurrence takes with it.

use pulp::Simd;

/// Vectors across one panel. With eight rows, that fills half of AVX-512's registers.
const VECTORS: usize = 2;

/// A `[depth, width]` matrix, as panels of columns in the order that they are read.
pub(crate) struct Packed<S: Simd> {
    simd: S,
    panels: Vec<[S::f32s; VECTORS]>,
    depth: usize,
    /// The width rounded up to whole panels, which is the row length of a product.
    pub stride: usize,
}

impl<S: Simd> Packed<S> {
    const PANEL: usize = VECTORS * S::F32_LANES;

    pub fn new(simd: S, depth: usize, width: usize, at: impl Fn(usize, usize) -> f32) -> Self {
        let stride = width.next_multiple_of(Self::PANEL);
        let mut panels = vec![[simd.splat_f32s(0.0); VECTORS]; stride / Self::PANEL * depth];
        for (index, vectors) in panels.iter_mut().enumerate() {
            let first = index / depth * Self::PANEL;
            let values: &mut [f32] = bytemuck::cast_slice_mut(vectors);
            for (value, column) in values.iter_mut().zip(first..width) {
                *value = at(index % depth, column);
            }
        }
        Self { simd, panels, depth, stride }
    }

    /// `output[rows, stride] = input[rows, depth] · self`. No row's result depends on the others.
    #[inline(always)]
    pub fn multiply(&self, input: &[f32], output: &mut [f32]) {
        let most = if S::REGISTER_COUNT >= 32 { 8 } else { 4 };
        for (index, panel) in self.panels.chunks_exact(self.depth).enumerate() {
            for (input, output) in input.chunks(most * self.depth).zip(output.chunks_mut(most * self.stride))
            {
                let output = &mut output[index * Self::PANEL..];
                match input.len() / self.depth {
                    1 => self.tile::<1>(panel, input, output),
                    2 => self.tile::<2>(panel, input, output),
                    3 => self.tile::<3>(panel, input, output),
                    4 => self.tile::<4>(panel, input, output),
                    5 => self.tile::<5>(panel, input, output),
                    6 => self.tile::<6>(panel, input, output),
                    7 => self.tile::<7>(panel, input, output),
                    _ => self.tile::<8>(panel, input, output),
                }
            }
        }
    }

    #[inline(always)]
    fn tile<const ROWS: usize>(&self, panel: &[[S::f32s; VECTORS]], input: &[f32], output: &mut [f32]) {
        let (simd, depth) = (self.simd, panel.len());
        assert_eq!(input.len(), ROWS * depth);
        let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
        for (k, weights) in panel.iter().enumerate() {
            for (row, sums) in sums.iter_mut().enumerate() {
                #[expect(unsafe_code)]
                // SAFETY: `row < ROWS` and `k < depth`, and the length was checked above.
                let value = simd.splat_f32s(unsafe { *input.get_unchecked(row * depth + k) });
                for (sum, &weight) in sums.iter_mut().zip(weights) {
                    *sum = simd.mul_add_e_f32s(value, weight, *sum);
                }
            }
        }
        for (row, sums) in sums.into_iter().enumerate() {
            output[row * self.stride..][..Self::PANEL].copy_from_slice(bytemuck::cast_slice(&sums));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Check;

    impl pulp::WithSimd for Check {
        type Output = ();

        fn with_simd<S: Simd>(self, simd: S) {
            let (depth, width) = (7, 37);
            let at = |k: usize, column: usize| ((k * 31 + column * 7) % 11) as f32 - 5.0;
            let packed = Packed::new(simd, depth, width, at);
            for rows in 1..20 {
                let input: Vec<f32> = (0..rows * depth).map(|i| (i % 5) as f32).collect();
                let mut output = vec![f32::NAN; rows * packed.stride];
                packed.multiply(&input, &mut output);
                for (row, column) in (0..rows).flat_map(|row| (0..width).map(move |column| (row, column))) {
                    let expected: f32 = (0..depth).map(|k| input[row * depth + k] * at(k, column)).sum();
                    assert_eq!(output[row * packed.stride + column], expected);
                }
            }
        }
    }

    #[test]
    fn every_instruction_set_multiplies_alike() {
        pulp::Arch::new().dispatch(Check);
        pulp::Arch::Scalar.dispatch(Check);
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = pulp::x86::V3::try_new() {
            Simd::vectorize(avx2, Check);
        }
    }
}
