//! A note as the words that are tagged, in segments that the encoder can read at once.

use std::ops::Range;

use clinlab_models::Backbone;
use clinlab_text::{Vocabulary, bytes_of, is_unspaced};

/// The tokens in a segment, for an encoder that has no limit of its own.
const USUAL_SEGMENT: usize = 512;

/// A run of a note's words.
pub struct Segment {
    pub tokens: Vec<u32>,
    /// For each word, the hidden state of its first token.
    pub states: Vec<usize>,
    /// The number of the segment's hidden states.
    pub state_count: usize,
}

pub struct TokenizedNote {
    /// The bytes of each word.
    pub words: Vec<Range<usize>>,
    pub segments: Vec<Segment>,
}

/// Whether a word goes on across this byte of `text`, as it does between two letters of a script with spaces.
fn is_within_word(text: &str, byte: usize) -> bool {
    let is_spaced = |letter: char| letter.is_alphanumeric() && !is_unspaced(letter);
    text[..byte].ends_with(is_spaced) && text[byte..].starts_with(is_spaced)
}

/// The bytes of each word, and its first token, from the bytes of each token.
fn group_tokens(text: &str, offsets: Vec<Range<usize>>) -> (Vec<Range<usize>>, Vec<usize>) {
    let (mut words, mut first_tokens) = (Vec::<Range<usize>>::new(), Vec::new());
    for (token, bytes) in offsets.into_iter().enumerate() {
        let bytes = bytes_of(
            text[bytes].trim_matches(|letter: char| letter.is_whitespace() || letter == '\u{feff}'),
            text,
        );
        match words.last_mut() {
            _ if bytes.is_empty() => {}
            Some(last)
                if bytes.start < last.end || (bytes.start == last.end && is_within_word(text, last.end)) =>
            {
                last.end = last.end.max(bytes.end)
            }
            _ => {
                words.push(bytes);
                first_tokens.push(token);
            }
        }
    }
    // A tokenizer that strips accents leaves a word's last combining marks out of its offsets.
    for word in 0..words.len() {
        let rest = &text[words[word].end..words.get(word + 1).map_or(text.len(), |next| next.start)];
        words[word].end +=
            rest.len() - rest.trim_start_matches(|letter| ('\u{300}'..'\u{370}').contains(&letter)).len();
    }
    (words, first_tokens)
}

/// The hidden state that stands for each of so many `tokens`, given the tokens that each state stands for.
fn state_of_each_token(positions: &[Range<usize>], tokens: usize) -> Vec<usize> {
    if (0..tokens).all(|token| positions.get(token).is_some_and(|own| own.contains(&token))) {
        return (0..tokens).collect();
    }
    let mut nearest = vec![(usize::MAX, 0); tokens];
    for (state, own) in positions.iter().enumerate() {
        for token in own.clone() {
            nearest[token] = nearest[token].min(((2 * token + 1).abs_diff(own.start + own.end), state));
        }
    }
    nearest.into_iter().map(|(_, state)| state).collect()
}

impl TokenizedNote {
    /// A segment ends with a sentence if one ends in its second half.
    pub fn new(text: &str, vocabulary: &dyn Vocabulary, backbone: &dyn Backbone) -> Self {
        let tokens = vocabulary.encode(text);
        let (words, first_tokens) = group_tokens(text, vocabulary.offsets(text));
        let room =
            if backbone.max_length() == usize::MAX { USUAL_SEGMENT } else { backbone.max_length() - 2 };
        let token_at =
            |word: usize| if word == 0 { 0 } else { first_tokens.get(word).copied().unwrap_or(tokens.len()) };
        let starts_sentence = |&word: &usize| {
            let between = &text[words[word - 1].start..words[word].start];
            between.contains(['\n', '。'])
                || (between.contains(['.', '!', '?']) && between.ends_with(char::is_whitespace))
        };
        let (mut segments, mut start) = (Vec::new(), 0);
        while start < words.len() {
            let mut end = start + 1;
            while end < words.len() && token_at(end + 1) - token_at(start) <= room {
                end += 1;
            }
            if end < words.len() {
                end = (start.midpoint(end) + 1..=end).rev().find(starts_sentence).unwrap_or(end);
            }
            let own = &tokens[token_at(start)..token_at(end)];
            let positions = backbone.positions(own);
            let states = state_of_each_token(&positions, own.len());
            let states =
                first_tokens[start..end].iter().map(|token| states[token - token_at(start)]).collect();
            segments.push(Segment { tokens: own.into(), states, state_count: positions.len() });
            start = end;
        }
        Self { words, segments }
    }

    pub fn token_count(&self) -> usize {
        self.segments.iter().map(|segment| segment.tokens.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_a_word_are_one_word_and_spaces_are_none() {
        let text = "anti-gout\r\n😀高热 ne\u{301}";
        let (words, first_tokens) =
            group_tokens(text, vec![0..2, 2..4, 4..5, 5..9, 9..11, 11..15, 11..15, 15..18, 18..21, 21..24]);
        assert_eq!(
            words.into_iter().map(|bytes| &text[bytes]).collect::<Vec<_>>(),
            ["anti", "-", "gout", "😀", "高", "热", "ne\u{301}"]
        );
        assert_eq!(first_tokens, [0, 2, 3, 5, 7, 8, 9]);
    }
}
