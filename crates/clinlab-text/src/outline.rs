//! A note's segments and words, for encoders that read it level by level.
//!
//! They are marked in the two highest bits of its token ids, so that an outlined note is stored, cut and batched
//! like any other.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Vocabulary, bytes_of, segments::sentences};

/// Set on the first token of a segment.
pub const STARTS_SEGMENT: u32 = 1 << 31;
/// Set on each token of a word but its first.
pub const CONTINUES_WORD: u32 = 1 << 30;

/// A token's id without its marks.
pub fn unmarked(token: u32) -> u32 {
    token & !(STARTS_SEGMENT | CONTINUES_WORD)
}

/// The tokens of each segment of a marked note.
pub fn segments_in(tokens: &[u32]) -> Vec<Range<usize>> {
    let lengths = tokens.chunk_by(|_, next| next & STARTS_SEGMENT == 0).map(<[u32]>::len);
    lengths.scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end)).collect()
}

/// The parts that a note is cut into.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Segments {
    /// The note's sentences.
    Sentences,
    /// The note's lines.
    Lines,
    /// The items under the note's "discharge diagnosis" or "final diagnosis" headings, or the note's lines if it has no
    /// such heading.
    Diagnoses,
}

impl Segments {
    fn cut(self, text: &str) -> Vec<&str> {
        match self {
            Self::Sentences => sentences(text, 1),
            Self::Lines => text.lines().collect(),
            Self::Diagnoses => Some(diagnoses(text))
                .filter(|items| !items.is_empty())
                .unwrap_or_else(|| text.lines().collect()),
        }
    }
}

/// A section runs to a heading that follows a blank line or begins with "discharge", unless that is one of its own.
fn diagnoses(text: &str) -> Vec<&str> {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        let patterns = [
            r"(?i)^\s*(?:discharge|final) diagnos[ie]s\b\s*(?::|$)",
            r"(?i)^\s*(?:primary|principal|secondary|other)(?: diagnos[ie]s)?\s*(?::|$)",
            r"^\s*\p{L}[\p{L} /()'-]*:",
            r"^\s*(?:\d+[.)]\s|[-*#•]+)",
        ];
        patterns.map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    let ([opening, inner, heading, bullet], mut items) = (&*PATTERNS, Vec::new());
    let (mut is_inside, mut follows_blank) = (false, false);
    for line in text.lines() {
        let own = opening.find(line).or_else(|| inner.find(line).filter(|_| is_inside));
        let ends = heading.is_match(line)
            && (follows_blank || line.trim_start().to_lowercase().starts_with("discharge"));
        (is_inside, follows_blank) = (own.is_some() || (is_inside && !ends), line.trim().is_empty());
        let rest = &line[own.map_or(0, |found| found.end())..];
        let item = rest[bullet.find(rest).map_or(0, |found| found.end())..].trim();
        items.extend((is_inside && !item.is_empty()).then_some(item));
    }
    items
}

/// How an encoder wants a note marked.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Outline {
    /// The parts that a note is divided into.
    pub segments: Segments,
    /// Whether the tokens between two spaces are marked as one word. If not, each token is a word.
    pub spelt: bool,
}

impl Outline {
    /// The marked ids of the segments of `text`.
    pub fn encode(self, text: &str, vocabulary: &dyn Vocabulary) -> Vec<u32> {
        self.segments
            .cut(text)
            .into_iter()
            .flat_map(|segment| self.encode_segment(segment, vocabulary))
            .collect()
    }

    /// The bytes of `text` that each of those ids stands for.
    pub fn offsets(self, text: &str, vocabulary: &dyn Vocabulary) -> Vec<Range<usize>> {
        let segments = self.segments.cut(text).into_iter();
        let parts =
            segments.flat_map(
                |segment| if self.spelt { segment.split_whitespace().collect() } else { vec![segment] },
            );
        let located = parts.flat_map(|part| {
            let start = bytes_of(part, text).start;
            vocabulary.offsets(part).into_iter().map(move |bytes| start + bytes.start..start + bytes.end)
        });
        located.collect()
    }

    /// The marked ids of `text` as one segment.
    pub fn encode_segment(self, text: &str, vocabulary: &dyn Vocabulary) -> Vec<u32> {
        let word = |word| {
            let mut tokens = vocabulary.encode(word);
            for token in tokens.iter_mut().skip(1) {
                *token |= CONTINUES_WORD;
            }
            tokens
        };
        let mut tokens = if self.spelt {
            text.split_whitespace().flat_map(word).collect()
        } else {
            vocabulary.encode(text)
        };
        for token in tokens.iter_mut().take(1) {
            *token |= STARTS_SEGMENT;
        }
        tokens
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Spelling;

    #[test]
    fn diagnoses_are_the_items_of_their_section_or_else_the_lines() {
        let note = "Course: calm\r\n\r\nDISCHARGE DIAGNOSES: gout\r\n2. Type 2 ague: mild\r\n\r\nSecondary:\r\n- 2.5 cm cyst\r\n\
            Discharge Condition:\r\ngood\r\n\r\nFinal Diagnosis\r\npox\r\n\r\nPlan: rest";
        assert_eq!(Segments::Diagnoses.cut(note), ["gout", "Type 2 ague: mild", "2.5 cm cyst", "pox"]);
        assert_eq!(Segments::Diagnoses.cut("Gout. Ague.\nPox"), ["Gout. Ague.", "Pox"]);
    }

    #[test]
    fn marks_show_where_segments_and_words_begin() {
        let tokens =
            Outline { segments: Segments::Lines, spelt: true }.encode("a b\n\nc", &Spelling::default());
        let fingerprints: Vec<_> = tokens.iter().map(|&token| token - unmarked(token)).collect();
        assert_eq!(
            fingerprints,
            [STARTS_SEGMENT, CONTINUES_WORD, 0, CONTINUES_WORD, STARTS_SEGMENT, CONTINUES_WORD]
        );
        assert!(tokens.into_iter().map(unmarked).eq(Spelling::default().encode("a b c")));
    }
}
