//! Branch-free scalar functions that the compiler turns into vector instructions.

use std::f32::consts::{LN_2, LOG2_E};

use pulp::Simd;

/// Sums and maxima keep this many partial results, whatever the processor's vector width.
const LANES: usize = 16;

/// Zero in place of a value that is too small to matter beside any other in f32. Vanishing gradients and decaying
/// moments would otherwise become subnormal, and many processors take a hundred times longer over each such number.
/// The processor's own flush-to-zero mode is no option, since changing it is undefined behaviour in Rust.
#[inline(always)]
pub(crate) fn flush_tiny(x: f32) -> f32 {
    // High enough that a product with an ordinary weight is still a normal number.
    flush_below(x, 1e-30)
}

#[inline(always)]
pub(crate) fn flush_below(x: f32, least: f32) -> f32 {
    if x.abs() < least { 0.0 } else { x }
}

/// Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
const ROUNDER: f32 = 12_582_912.0;

/// Splits `exp(x)` into `scale * (1 + rest)`, where `scale` is a power of two.
#[inline(always)]
fn exp_parts(x: f32) -> (f32, f32) {
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - 355.0 / 512.0) as f32;
    let x = x.clamp(-87.0, 87.0);
    let shifted = x * LOG2_E + ROUNDER;
    let power = shifted - ROUNDER;
    let r = x - power * LN_2_HIGH - power * LN_2_LOW;
    let series = 1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0 + r * (1.0 / 5040.0)));
    let rest = r + r * r * (0.5 + r * (1.0 / 6.0 + r * series));
    (f32::from_bits(shifted.to_bits().wrapping_add(127) << 23), rest)
}

#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    let (scale, rest) = exp_parts(x);
    flush_tiny(scale * (1.0 + rest))
}

/// `2^x` for `x` up to 127, as a softmax needs it: zero where it is too small to matter beside 1.
#[inline(always)]
pub(crate) fn exp2_vector<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    /// A polynomial for `2^r` from -0.5 to 0.5, fitted at Chebyshev's nodes, from its highest power down.
    const SERIES: [f32; 7] =
        [1.546_144_8e-4, 1.339_086_7e-3, 9.618_057e-3, 0.055_503_57, 0.240_226_5, LN_2, 1.0];
    let rounder = simd.splat_f32s(ROUNDER + 127.0);
    let shifted = simd.add_f32s(x, rounder);
    let rest = simd.sub_f32s(x, simd.sub_f32s(shifted, rounder));
    let mut series = simd.splat_f32s(SERIES[0]);
    for coefficient in &SERIES[1..] {
        series = simd.mul_add_e_f32s(series, rest, simd.splat_f32s(*coefficient));
    }
    let power = simd.wrapping_dyn_shl_u32s(bytemuck::cast(shifted), simd.splat_u32s(23));
    let is_tiny = simd.less_than_f32s(x, simd.splat_f32s(-60.0));
    simd.select_f32s(is_tiny, simd.splat_f32s(0.0), simd.mul_f32s(series, bytemuck::cast(power)))
}

#[inline(always)]
pub(crate) fn sigmoid(x: f32) -> f32 {
    flush_tiny(1.0 / (1.0 + exp(-x)))
}

#[inline(always)]
pub(crate) fn tanh(x: f32) -> f32 {
    // Through exp(2x) - 1, which stays accurate near zero.
    let (scale, rest) = exp_parts(2.0 * x.clamp(-10.0, 10.0));
    let grown = scale * rest + (scale - 1.0);
    grown / (grown + 2.0)
}

/// The standard normal distribution and its density, by formula 26.2.17 of Abramowitz and Stegun.
#[inline(always)]
pub(crate) fn normal(x: f32) -> (f32, f32) {
    let density = 0.398_942_3 * exp(-0.5 * x * x);
    let t = 1.0 / (1.0 + 0.231_641_9 * x.abs());
    let tail = density
        * t
        * (0.319_381_53 + t * (-0.356_563_78 + t * (1.781_477_9 + t * (-1.821_255_9 + t * 1.330_274_5))));
    (if x < 0.0 { tail } else { 1.0 - tail }, density)
}

#[inline(always)]
pub(crate) fn sum(values: &[f32]) -> f32 {
    reduce(values, 0.0, |a, b| a + b)
}

#[inline(always)]
fn reduce(values: &[f32], start: f32, combine: impl Fn(f32, f32) -> f32) -> f32 {
    let (chunks, tail) = values.as_chunks::<LANES>();
    let mut lanes = [start; LANES];
    for chunk in chunks {
        for lane in 0..LANES {
            lanes[lane] = combine(lanes[lane], chunk[lane]);
        }
    }
    lanes.iter().chain(tail).fold(start, |total, &value| combine(total, value))
}

#[inline(always)]
pub(crate) fn dot(left: &[f32], right: &[f32]) -> f32 {
    let ((left, left_tail), (right, right_tail)) = (left.as_chunks::<LANES>(), right.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..LANES {
            lanes[lane] += left[lane] * right[lane];
        }
    }
    lanes.iter().sum::<f32>() + left_tail.iter().zip(right_tail).map(|(a, b)| a * b).sum::<f32>()
}

/// Gives the logarithm of the sum of the exponentials.
#[inline(always)]
pub(crate) fn softmax(row: &mut [f32]) -> f32 {
    let peak = reduce(row, f32::NEG_INFINITY, |a, b| if b > a { b } else { a });
    for value in row.iter_mut() {
        *value = exp(*value - peak);
    }
    let scale = 1.0 / sum(row);
    for value in row.iter_mut() {
        *value *= scale;
    }
    peak - scale.ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn approximations_are_within_a_few_ulps_or_flushed_to_zero() {
        let grid = (-8000..8000).map(|i| i as f32 / 100.0 + 0.003);
        for x in grid.chain([1e-10, -1e-6, 1e-3]) {
            let wide = f64::from(x);
            let pairs =
                [(exp(x), wide.exp()), (tanh(x), wide.tanh()), (sigmoid(x), 1.0 / (1.0 + (-wide).exp()))];
            for (ours, exact) in pairs {
                let is_right = if exact.abs() < 1e-30 {
                    ours == 0.0
                } else {
                    (f64::from(ours) / exact - 1.0).abs() < 5e-7
                };
                assert!(is_right, "{x}: {ours} against {exact}");
            }
        }
    }

    #[test]
    fn powers_of_two_are_within_a_few_ulps_or_zero() {
        let exp2 = |x| exp2_vector(pulp::Scalar::new(), x);
        for x in (-5999..100).map(|i| i as f32 / 100.0 + 0.003) {
            assert!((f64::from(exp2(x)) / f64::from(x).exp2() - 1.0).abs() < 2e-7, "{x}");
        }
        assert_eq!([exp2(0.0), exp2(-61.0), exp2(f32::NEG_INFINITY)], [1.0, 0.0, 0.0]);
        assert!(exp2(f32::NAN).is_nan());
    }

    #[test]
    fn extremes_saturate_and_nan_survives() {
        assert_eq!((tanh(f32::INFINITY), tanh(-1e30), sigmoid(1e30)), (1.0, -1.0, 1.0));
        assert!(exp(f32::NAN).is_nan() && tanh(f32::NAN).is_nan() && sigmoid(f32::NAN).is_nan());
    }
}
