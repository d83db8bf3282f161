//! Cuts a note into sentences, or into chunks of words.

use std::ops::Range;

use crate::bytes_of;

/// The bytes of each run of text between spaces.
fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.split_whitespace().map(|word| bytes_of(word, text))
}

/// The start of `text`, up to the end of its word number `most` if more words follow.
pub fn first_words(text: &str, most: Option<usize>) -> &str {
    let next = most.and_then(|most| words(text).nth(most));
    next.map_or(text, |next| text[..next.start].trim_end())
}

/// Consecutive blocks of `size` words. A last one of under `fewest` is left out, unless it is the only one.
pub fn chunks(text: &str, size: usize, fewest: usize) -> Vec<&str> {
    let words = Vec::from_iter(words(text));
    let kept = words
        .chunks(size)
        .enumerate()
        .filter(|(index, block)| *index == 0 || block.len() >= fewest.min(size));
    kept.map(|(_, block)| &text[block[0].start..block[block.len() - 1].end]).collect()
}

/// The parts of `text` between blank lines.
pub fn paragraphs(text: &str) -> Vec<&str> {
    let words = Vec::from_iter(words(text));
    let parts = words.chunk_by(|before, word| text[before.end..word.start].matches('\n').count() < 2);
    parts.map(|part| &text[part[0].start..part[part.len() - 1].end]).collect()
}

/// The sentences of `text`. One ends at a blank line, and at `.`, `!` or `?` with any further punctuation,
/// before a space or a capital. One of under `shortest` characters joins the one before.
pub fn sentences(text: &str, shortest: usize) -> Vec<&str> {
    let (mut starts, mut previous_end, mut is_open) = (Vec::new(), 0, false);
    for word in words(text) {
        is_open &= text[previous_end..word.start].matches('\n').count() < 2;
        let mut has_stop = false;
        for (offset, letter) in text[word.clone()].char_indices() {
            if !is_open && (letter.is_alphanumeric() || offset == 0) || (has_stop && letter.is_uppercase()) {
                starts.push(word.start + offset);
                is_open = true;
            }
            is_open &= !"。！？".contains(letter);
            has_stop = ".!?".contains(letter) || (has_stop && !letter.is_alphanumeric());
        }
        (previous_end, is_open) = (word.end, is_open && !has_stop);
    }
    let mut kept: Vec<Range<usize>> = Vec::new();
    for (index, &start) in starts.iter().enumerate() {
        let end = start + text[start..*starts.get(index + 1).unwrap_or(&text.len())].trim_end().len();
        match kept.last_mut() {
            Some(before) if text[start..end].chars().count() < shortest => before.end = end,
            _ => kept.push(start..end),
        }
    }
    kept.into_iter().map(|bytes| &text[bytes]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remainder_needs_enough_words_unless_it_is_all_there_is() {
        let count = |words: usize| chunks(&"ab\n".repeat(words), 318, 11).len();
        assert_eq!([0, 10, 318, 328, 329].map(count), [0, 1, 1, 1, 2]);
        assert_eq!(chunks(" a  b\nc ", 2, 1), ["a  b", "c"]);
    }

    #[test]
    fn sentences_end_at_stops_and_blank_lines_but_not_inside_numbers() {
        let text = "gave 2.5 mg (twice.) is he well?! yes.,PLAN: rest\nat home\r\n\r\n发热。咳嗽";
        let expected =
            ["gave 2.5 mg (twice.)", "is he well?!", "yes.,", "PLAN: rest\nat home", "发热。", "咳嗽"];
        assert_eq!(sentences(text, 1), expected);
        assert_eq!(
            sentences("Ok. The wound is clean. Dr. No. It heals well.", 8),
            ["Ok.", "The wound is clean. Dr. No.", "It heals well."]
        );
        assert!(sentences(" \n", 1).is_empty());
    }
}
