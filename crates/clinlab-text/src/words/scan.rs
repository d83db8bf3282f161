//! Finds and looks up words quickly, since a clinical corpus has a hundred million of them.

use foldhash::HashMap;
use regex::Regex;

pub(super) const USUAL_PATTERN: &str = r"[\p{L}\p{M}\p{N}_]*\p{L}[\p{L}\p{M}\p{N}_]*";

#[derive(Clone, Copy)]
pub(super) struct Word<'a> {
    pub text: &'a str,
    /// The word's bytes and its length, if they fit. Comparing these follows no pointer.
    packed: Option<u128>,
}

impl<'a> Word<'a> {
    pub fn new(text: &'a str) -> Self {
        Self::within(text, 0, text.len())
    }

    #[inline(always)]
    fn within(whole: &'a str, start: usize, end: usize) -> Self {
        let (rest, length) = (&whole.as_bytes()[start..], end - start);
        let pack = || {
            let padded = || std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0));
            let bytes = u128::from_le_bytes(rest.first_chunk().copied().unwrap_or_else(padded));
            bytes & ((1 << (8 * length)) - 1) | (length as u128) << 120
        };
        Self { text: &whole[start..end], packed: (length < 16).then(pack) }
    }
}

pub(super) fn for_each_word(regex: &Regex, text: &str, mut visit: impl FnMut(Word)) {
    if regex.as_str() != USUAL_PATTERN || !text.is_ascii() {
        let words = regex.find_iter(text).filter(|found| !found.is_empty());
        return words.for_each(|found| visit(Word::within(text, found.start(), found.end())));
    }
    // The same words, several times faster. Their edges are found with no branch to mispredict.
    let (mut edges, mut count, mut was_inside) = (vec![0u32; text.len() + 2], 0, false);
    for (position, byte) in (0..).zip(text.bytes()) {
        let is_inside = byte.is_ascii_alphanumeric() | (byte == b'_');
        edges[count] = position;
        count += usize::from(is_inside != std::mem::replace(&mut was_inside, is_inside));
    }
    edges[count] = text.len() as u32;
    for &[start, end] in edges[..=count].as_chunks().0 {
        let word = Word::within(text, start as usize, end as usize);
        if word.text.bytes().any(|byte| byte.is_ascii_alphabetic()) {
            visit(word);
        }
    }
}

/// Numbers words in the order in which they are added.
#[derive(Default)]
pub(super) struct Lexicon {
    pub words: Vec<String>,
    short: HashMap<u128, u32>,
    long: HashMap<String, u32>,
}

impl Lexicon {
    #[inline(always)]
    pub fn find(&self, word: Word) -> Option<u32> {
        word.packed.map_or_else(|| self.long.get(word.text), |packed| self.short.get(&packed)).copied()
    }

    /// Gives the next number to a word that has none.
    pub fn add(&mut self, word: Word) -> u32 {
        let number = self.words.len() as u32;
        self.words.push(word.text.into());
        match word.packed {
            Some(packed) => self.short.insert(packed, number),
            None => self.long.insert(word.text.into(), number),
        };
        number
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, seq::IndexedRandom};

    use super::*;

    #[test]
    fn the_short_way_finds_and_tells_apart_what_the_pattern_does() {
        let (regex, rng) = (Regex::new(USUAL_PATTERN).unwrap(), &mut clinlab_runs::random(0, "ascii", 0));
        let mut lexicon = Lexicon::default();
        for length in (0..80).cycle().take(800) {
            let byte = |_| {
                if rng.random_bool(0.15) {
                    rng.random_range(0..128)
                } else {
                    *b"aaaaaaa1_".choose(rng).unwrap()
                }
            };
            let (text, mut numbers) = ((0..length).map(byte).map(char::from).collect::<String>(), Vec::new());
            for_each_word(&regex, &text, |word| {
                numbers.push(lexicon.find(word).unwrap_or_else(|| lexicon.add(word)))
            });
            let expected: Vec<_> = regex.find_iter(&text).map(|found| found.as_str()).collect();
            assert_eq!(
                numbers.iter().map(|&number| &lexicon.words[number as usize]).collect::<Vec<_>>(),
                expected
            );
            assert!(expected.iter().map(|word| lexicon.find(Word::new(word)).unwrap()).eq(numbers));
        }
    }
}
