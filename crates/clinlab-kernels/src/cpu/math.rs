//! Branch-free scalar functions that the compiler turns into vector instructions.

use std::f32::consts::LOG2_E;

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

/// Splits `exp(x)` into `scale * (1 + rest)`, where `scale` is a power of two.
#[inline(always)]
fn exp_parts(x: f32) -> (f32, f32) {
    // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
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
    fn extremes_saturate_and_nan_survives() {
        assert_eq!((tanh(f32::INFINITY), tanh(-1e30), sigmoid(1e30)), (1.0, -1.0, 1.0));
        assert!(exp(f32::NAN).is_nan() && tanh(f32::NAN).is_nan() && sigmoid(f32::NAN).is_nan());
    }
}
