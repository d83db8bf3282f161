//! What a coder gives back.

use std::ops::Range;

use crate::PhraseSource;

/// A label's evidence holds its mentions that score at least this share of its best one.
const LEAST_EVIDENCE_SHARE: f32 = 0.5;

/// A label that a note may have.
pub struct ScoredLabel {
    /// The label's number.
    pub label: usize,
    /// The probability that the note has it.
    pub probability: f32,
    /// The bytes of its mentions, each with a score, from the best. None overlaps another.
    pub evidence: Vec<(Range<usize>, f32)>,
}

/// The labels that were found for one note.
pub struct ScoredNote {
    /// The note's number of words.
    pub words: usize,
    /// How many of those the training notes or the titles have.
    pub known_words: usize,
    /// The labels, in the order of their numbers. One that is not listed is improbable.
    pub labels: Vec<ScoredLabel>,
}

/// A phrase of a model, for people to read.
pub struct ListedPhrase<'a> {
    /// The number of the label that it speaks for.
    pub label: usize,
    /// The phrase as it was first met.
    pub text: &'a str,
    /// The probability of the label in a note that holds the phrase.
    pub probability: f32,
    /// How many training notes hold the phrase.
    pub notes: u32,
    /// How many of those have the label.
    pub hits: u32,
    /// Where the phrase comes from.
    pub sources: Vec<PhraseSource>,
}

pub(crate) fn overlap(first: &Range<usize>, second: &Range<usize>) -> bool {
    first.start < second.end && second.start < first.end
}

/// A label's evidence, from the positions and the scores of its `mentions`, and the `bytes` of each word.
pub(crate) fn choose_evidence(
    mut mentions: Vec<(Range<usize>, f32)>,
    bytes: &[Range<usize>],
) -> Vec<(Range<usize>, f32)> {
    mentions.sort_by(|a, b| b.1.total_cmp(&a.1));
    let least = mentions.first().map_or(0.0, |(_, best)| LEAST_EVIDENCE_SHARE * best);
    let (mut is_taken, mut kept) = (vec![false; bytes.len()], Vec::new());
    for (positions, score) in mentions.into_iter().take_while(|(_, score)| *score >= least) {
        if !is_taken[positions.clone()].contains(&true) {
            kept.push((bytes[positions.start].start..bytes[positions.end - 1].end, score));
            is_taken[positions].fill(true);
        }
    }
    kept
}
