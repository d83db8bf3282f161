//! The examples' features in ranges, so that a pass over one range finds all its weights in the processor's cache.

use super::{Lanes, Number, SignedExample, SparseRow, vectorised};

/// So many features' weights take 256 KiB.
const NARROWEST: usize = 4096;
/// Each costs a visit to every example.
const MOST: usize = 16;

/// What every example has of one range of features.
struct Tile {
    /// Where each example's entries start, and where the last one's end.
    starts: Vec<usize>,
    entries: SparseRow,
}

impl Tile {
    #[inline(always)]
    fn of(&self, example: &SignedExample) -> &[(u32, f32)] {
        &self.entries[self.starts[example.index]..self.starts[example.index + 1]]
    }
}

/// A copy of all examples, for products with a block's weights.
pub struct Tiles(Vec<Tile>);

impl Tiles {
    /// Each of `rows` has its features in order.
    pub fn new(rows: &[SparseRow]) -> Self {
        let features =
            rows.iter().filter_map(|row| row.last()).map(|&(last, _)| last as usize + 1).max().unwrap_or(0);
        let width = features.div_ceil(MOST).max(NARROWEST);
        let tile = |first: usize| {
            let mut tile = Tile { starts: vec![0], entries: Vec::new() };
            for row in rows {
                let [start, end] =
                    [first, first + width].map(|edge| row.partition_point(|it| (it.0 as usize) < edge));
                tile.entries.extend(&row[start..end]);
                tile.starts.push(tile.entries.len());
            }
            tile.entries.shrink_to_fit();
            tile
        };
        Self((0..features).step_by(width).map(tile).collect())
    }

    /// Each example's product with `weights`, of which the last is the intercept.
    pub(super) fn products<T: Number>(
        &self,
        examples: &[SignedExample],
        weights: &[Lanes<T>],
    ) -> Vec<Lanes<T>> {
        let mut sums = vec![weights[weights.len() - 1]; examples.len()];
        vectorised!({
            for tile in &self.0 {
                for (sum, example) in sums.iter_mut().zip(examples) {
                    *sum = sum.plus(Lanes::product(tile.of(example), weights), 1.0);
                }
            }
        });
        sums
    }

    /// Adds each example's factor, times each of its values as `value` changes it, to that feature's `sums`. The last of
    /// those becomes the sum of the factors.
    pub(super) fn spread<T: Number>(
        &self,
        examples: &[SignedExample],
        factors: &[Lanes<T>],
        sums: &mut [Lanes<T>],
        value: impl Fn(f32) -> f32,
    ) {
        vectorised!({
            for tile in &self.0 {
                for (&factor, example) in factors.iter().zip(examples) {
                    for &(feature, own) in tile.of(example) {
                        sums[feature as usize] = sums[feature as usize].plus(factor, value(own));
                    }
                }
            }
            sums[sums.len() - 1] =
                factors.iter().fold(Lanes::default(), |sum, &factor| sum.plus(factor, 1.0));
        });
    }
}
