//! The `[chunks]` table.

use clinlab_text::segments::{chunks, paragraphs};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ChunkPooling {
    /// (max + mean · n/c) / (1 + n/c) of the probabilities of n chunks, as in Huang et al. 2019. Outputs that are not
    /// probabilities, as in regression, are averaged instead.
    #[default]
    Clinicalbert,
    /// The mean of the chunks' predictions.
    Mean,
    /// The maximum of the chunks' predictions.
    Max,
}

/// Splits each note into chunks. The model trains on each chunk with the whole note's target, and the chunks'
/// predictions are pooled into one prediction for the note.
#[derive(Clone, Copy, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Chunks {
    /// The number of space-separated words in a chunk.
    #[default(318)]
    #[schemars(range(min = 1))]
    words: usize,
    /// A note's last chunk is left out if it has fewer words than this, unless it is the note's only chunk.
    #[default(1)]
    #[schemars(range(min = 1))]
    min_words: usize,
    /// Whether a blank line ends a chunk. Rows that `data.repeated_ids` has joined have blank lines between them, so
    /// each row then starts a new chunk.
    break_at_blank_lines: bool,
    /// How the chunks' predictions are pooled into the note's prediction.
    pooling: ChunkPooling,
    /// The constant c of `clinicalbert` pooling: the number of chunks at which the mean has the same weight as the
    /// maximum.
    #[default(2.0)]
    #[schemars(range(min = 1e-6, max = 1e6))]
    c: f64,
}

impl Chunks {
    /// At least one chunk, and whether the end of the text is left out.
    pub(crate) fn cut<'a>(&self, text: &'a str) -> (Vec<&'a str>, bool) {
        let parts = if self.break_at_blank_lines { paragraphs(text) } else { vec![text] };
        let (mut all, mut is_short) = (Vec::new(), false);
        for part in parts {
            let own = chunks(part, self.words, self.min_words);
            is_short |= own.last().is_some_and(|last| {
                last.as_bytes().as_ptr_range().end != part.trim_end().as_bytes().as_ptr_range().end
            });
            all.extend(own);
        }
        (if all.is_empty() { vec![""] } else { all }, is_short)
    }

    pub(crate) fn pool_numbers(&self, numbers: &[f64]) -> f64 {
        let mean = numbers.iter().sum::<f64>() / numbers.len() as f64;
        match self.pooling {
            ChunkPooling::Max if !mean.is_nan() => numbers.iter().copied().fold(f64::NEG_INFINITY, f64::max),
            _ => mean,
        }
    }

    pub(crate) fn pool_probabilities(
        &self,
        probabilities: impl ExactSizeIterator<Item = f64> + Clone,
    ) -> f64 {
        let count = probabilities.len() as f64;
        let (largest, mean) = (probabilities.clone().fold(0.0, f64::max), probabilities.sum::<f64>() / count);
        match self.pooling {
            // `max` would hide a score that is not a number.
            _ if mean.is_nan() => mean,
            ChunkPooling::Clinicalbert => {
                ((largest + mean * count / self.c) / (1.0 + count / self.c)).min(largest)
            }
            ChunkPooling::Mean => mean,
            ChunkPooling::Max => largest,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pooling_follows_the_paper() {
        let pooled = |pooling, scores: &[f64]| {
            Chunks { pooling, ..Chunks::default() }.pool_probabilities(scores.iter().copied())
        };
        for (pooling, expected) in
            [(ChunkPooling::Clinicalbert, 0.6), (ChunkPooling::Mean, 0.4), (ChunkPooling::Max, 0.9)]
        {
            assert!((pooled(pooling, &[0.9, 0.2, 0.1]) - expected).abs() < 1e-12);
            assert!((pooled(pooling, &[0.3]) - 0.3).abs() < 1e-12);
            assert!(pooled(pooling, &[0.3, f64::NAN]).is_nan());
        }
    }

    #[test]
    fn a_dropped_end_is_noticed_and_blank_lines_can_end_a_chunk() {
        let chunks = |break_at_blank_lines| Chunks {
            words: 3,
            min_words: 2,
            break_at_blank_lines,
            ..Chunks::default()
        };
        assert_eq!(chunks(false).cut("a\n\nb c d "), (vec!["a\n\nb c"], true));
        assert_eq!(chunks(true).cut("a\r\n \r\nb c d "), (vec!["a", "b c d"], false));
        assert_eq!(chunks(true).cut(" "), (vec![""], false));
    }
}
