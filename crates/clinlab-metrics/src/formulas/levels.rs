//! Finds where a score stands among some distinct ones.

/// With fewer levels than this, a binary search is as quick as an index.
const FEWEST_INDEXED: usize = 1 << 9;

/// Distinct scores, from the highest down.
pub struct Levels {
    scores: Vec<f64>,
    /// For each bucket of keys, the number of levels above it. Empty if the levels are few.
    above_bucket: Vec<u32>,
    /// The key of the highest level, and the shift that turns a distance from it into a bucket.
    top: u64,
    shift: u32,
}

/// An integer that sorts as the score does.
fn key(score: f64) -> u64 {
    let bits = (score + 0.0).to_bits();
    bits ^ (((bits as i64 >> 63) as u64) | 1 << 63)
}

impl Levels {
    pub fn new(mut scores: Vec<f64>) -> Self {
        scores.sort_unstable_by(|a, b| b.total_cmp(a));
        scores.dedup();
        scores.shrink_to_fit();
        if scores.len() < FEWEST_INDEXED {
            return Self { scores, above_bucket: Vec::new(), top: 0, shift: 0 };
        }
        let top = key(scores[0]);
        let range = top - key(scores[scores.len() - 1]);
        let shift = range.ilog2().saturating_sub(scores.len().ilog2());
        let mut above_bucket = vec![0; (range >> shift) as usize + 2];
        for &score in &scores {
            above_bucket[((top - key(score)) >> shift) as usize + 1] += 1;
        }
        for bucket in 1..above_bucket.len() {
            above_bucket[bucket] += above_bucket[bucket - 1];
        }
        Self { scores, above_bucket, top, shift }
    }

    pub fn scores(&self) -> &[f64] {
        &self.scores
    }

    /// The number of levels above `score`.
    #[inline]
    pub fn above(&self, score: f64) -> usize {
        let (mut start, mut end) = (0, self.scores.len());
        if !self.above_bucket.is_empty() {
            let bucket =
                (self.top.saturating_sub(key(score)) >> self.shift).min(self.above_bucket.len() as u64 - 2);
            (start, end) = (
                self.above_bucket[bucket as usize] as usize,
                self.above_bucket[bucket as usize + 1] as usize,
            );
        }
        start + self.scores[start..end].partition_point(|&level| level > score)
    }

    /// The number of cells: one for each level, and one for each gap above, between and below them.
    pub fn cells(&self) -> usize {
        2 * self.scores.len() + 1
    }

    /// The cell of `score`. That of level `i` is `2 * i + 1`.
    #[inline]
    pub fn cell(&self, score: f64) -> usize {
        let above = self.above(score);
        2 * above + usize::from(self.scores.get(above) == Some(&score))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_finds_what_counting_does() {
        let score = |step: i32| (f64::from(step * 7919 % 4001 - 2000) / 97.0).powi(3);
        for extra in [0.0, f64::NEG_INFINITY] {
            let levels = Levels::new((0..1500).map(score).chain([extra]).collect());
            for probe in (0..4001).map(score).chain([-0.0, 1e300, -1e300, f64::NEG_INFINITY]) {
                assert_eq!(levels.above(probe), levels.scores.iter().filter(|&&level| level > probe).count());
            }
        }
    }
}
