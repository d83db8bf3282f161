//! Linear classifiers of sparse features. A block of them shares each pass over the data, one to a vector lane.

mod logistic;
mod svm;
mod tiles;

use std::{
    array::from_fn,
    ops::{Add, Mul},
};

use clinlab_kernels::vectorised;
use clinlab_runs::Observer;
use clinlab_spec::Result;
pub use logistic::Newton;
pub use svm::DualDescent;
pub use tiles::Tiles;

/// The number of classifiers that are solved together.
pub const LANES: usize = 16;

/// The features of one example that are not zero, each with its value.
pub type SparseRow = Vec<(u32, f32)>;

/// A value for each classifier of a block. It is aligned, so that one feature's weights share a cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Lanes<T = f32>(pub [T; LANES]);

/// Single or double precision.
pub trait Number: Copy + Default + From<f32> + Add<Output = Self> + Mul<Output = Self> {}

impl Number for f32 {}
impl Number for f64 {}

impl<T: Number> Lanes<T> {
    #[inline(always)]
    fn new(value: impl FnMut(usize) -> T) -> Self {
        Self(from_fn(value))
    }

    #[inline(always)]
    fn plus(self, other: Self, times: f32) -> Self {
        Self::new(|lane| self.0[lane] + other.0[lane] * times.into())
    }

    /// The product of `row` with the `weights` of its features.
    #[inline(always)]
    fn product(row: &[(u32, f32)], weights: &[Self]) -> Self {
        let term = |sum: Self, &(feature, value): &(u32, f32)| sum.plus(weights[feature as usize], value);
        // Two sums, so that one addition need not wait for the last.
        let (pairs, rest) = row.as_chunks();
        let mut sums = [Self::default(); 2];
        for [first, second] in pairs {
            sums = [term(sums[0], first), term(sums[1], second)];
        }
        rest.iter().fold(sums[0].plus(sums[1], 1.0), term)
    }
}

/// An example, and for each lane whether it is a positive (1), a negative (-1) or no part of that problem (0).
pub struct SignedExample<'a> {
    /// The example's place among all examples.
    pub index: usize,
    /// The example's features.
    pub row: &'a [(u32, f32)],
    /// The example's sign in each lane.
    pub signs: Lanes,
    /// The weight of the example's loss in each lane.
    pub costs: Lanes,
}

/// The classifiers of a block.
pub struct Solution {
    /// For each feature, and last the intercepts.
    pub weights: Vec<Lanes>,
    /// Whether each reached the tolerance.
    pub converged: [bool; LANES],
}

/// A way to fit linear models.
pub trait Solver: Sync {
    /// Solves the problems that `examples` pose, over so many `features`. The only error is a requested stop.
    fn solve(&self, examples: &[SignedExample], features: usize, observer: &dyn Observer)
    -> Result<Solution>;
}

/// The probability that a logit stands for.
pub fn sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

/// The product of two vectors in each lane.
fn dot<T: Copy + Into<f64>>(a: &[Lanes<T>], b: &[Lanes<T>]) -> [f64; LANES] {
    vectorised!({
        let mut sums = [0.0; LANES];
        for (a, b) in a.iter().zip(b) {
            sums = from_fn(|lane| sums[lane] + a.0[lane].into() * b.0[lane].into());
        }
        sums
    })
}
