//! Cuts a text into words, and numbers their stems.

use std::{collections::BTreeMap, ops::Range};

use clinlab_text::is_unspaced;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// A stem keeps at least this many letters.
const SHORTEST_STEM: usize = 4;
/// An ending is an inflection if this share of the vocabulary also occurs without it.
const LEAST_INFLECTED_SHARE: f64 = 0.02;
const FEWEST_INFLECTED_WORDS: usize = 20;
const ACCENTS: Range<char> = '\u{300}'..'\u{370}';

/// What stands between a word and the one before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    Space,
    Punctuation,
    Sentence,
}

fn gap_of(between: &str, follows_initial: bool) -> Gap {
    let has_stop = between.contains(['.', '!', '?', ';']) && between.contains(char::is_whitespace);
    // A lone hyphen, slash or decimal point joins its words.
    if between.is_empty() || (between.len() == 1 && between != ",") {
        Gap::Space
    } else if (has_stop && !follows_initial)
        || between.contains(['。', '！', '？', '；'])
        || between.matches('\n').count() > 1
    {
        Gap::Sentence
    } else if between.trim().is_empty() {
        Gap::Space
    } else {
        Gap::Punctuation
    }
}

/// Gives `visit` each word in lower case and without accents, with its bytes. In a script that has no spaces, each
/// character is a word.
pub fn for_each_word(text: &str, mut visit: impl FnMut(&str, Range<usize>, Gap)) {
    let (mut word, mut start, mut last_end, mut follows_initial) = (String::new(), 0, None, false);
    let mut is_alone = false;
    for (at, letter) in text.char_indices().chain([(text.len(), ' ')]) {
        let is_letter = letter.is_alphanumeric() || (!word.is_empty() && is_combining_mark(letter));
        if !word.is_empty() && (!is_letter || is_alone || is_unspaced(letter)) {
            let gap = last_end.map_or(Gap::Sentence, |end| gap_of(&text[end..start], follows_initial));
            visit(&word, start..at, gap);
            (last_end, follows_initial) =
                (Some(at), at - start == 1 && text.as_bytes()[start].is_ascii_uppercase());
            word.clear();
        }
        if !is_letter {
            continue;
        }
        if word.is_empty() {
            (start, is_alone) = (at, is_unspaced(letter));
        }
        if letter.is_ascii() {
            word.push(letter.to_ascii_lowercase());
        } else {
            decompose_compatible(letter, |part| {
                word.extend(part.to_lowercase().filter(|it| !ACCENTS.contains(it)))
            });
        }
    }
}

/// The bytes of each word of `text`.
pub fn word_bytes(text: &str) -> Vec<Range<usize>> {
    let mut all = Vec::new();
    for_each_word(text, |_, bytes, _| all.push(bytes));
    all
}

/// Cuts inflections off words. It learns them from the training notes, and so knows no language.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stemmer {
    /// The letters that are cut from the end of a word.
    letters: String,
}

impl Stemmer {
    /// A last letter is an inflection if many words also occur without it, or with another such letter in its place.
    pub fn fit<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        let mut words: HashSet<String> = HashSet::default();
        for text in texts {
            for_each_word(text, |word, _, _| {
                if word.chars().all(char::is_alphabetic) && !words.contains(word) {
                    words.insert(word.into());
                }
            });
        }
        let mut endings: BTreeMap<&str, Vec<char>> = BTreeMap::new();
        for (stem, last) in
            words.iter().filter_map(|word| word.char_indices().last().map(|(at, last)| (&word[..at], last)))
        {
            if stem.chars().count() >= SHORTEST_STEM {
                endings.entry(stem).or_default().push(last);
            }
        }
        let mut counts: BTreeMap<char, usize> = BTreeMap::new();
        for (stem, letters) in endings {
            if letters.len() > 1 || words.contains(stem) {
                letters.into_iter().for_each(|letter| *counts.entry(letter).or_default() += 1);
            }
        }
        let least = FEWEST_INFLECTED_WORDS.max((LEAST_INFLECTED_SHARE * words.len() as f64) as usize);
        Self {
            letters: counts
                .into_iter()
                .filter(|&(_, count)| count >= least)
                .map(|(letter, _)| letter)
                .collect(),
        }
    }

    fn stem<'a>(&self, word: &'a str) -> &'a str {
        let shortest = word.char_indices().nth(SHORTEST_STEM).map_or(word.len(), |(at, _)| at);
        &word[..word.trim_end_matches(|letter| self.letters.contains(letter)).len().max(shortest)]
    }
}

/// A text as the ids of its words' stems.
#[derive(Default)]
pub struct Words {
    pub ids: Vec<u32>,
    pub gaps: Vec<Gap>,
}

impl Words {
    /// The positions of each sentence. One of over `longest` words is cut into parts.
    pub fn sentences(&self, longest: usize) -> Vec<Range<usize>> {
        let (mut all, mut start) = (Vec::new(), 0);
        for sentence in self.gaps.chunk_by(|_, &next| next != Gap::Sentence) {
            let end = start + sentence.len();
            all.extend((start..end).step_by(longest).map(|first| first..end.min(first + longest)));
            start = end;
        }
        all
    }
}

/// Numbers stems in the order in which they are met.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "StoredVocabulary", into = "StoredVocabulary")]
pub struct Vocabulary {
    stemmer: Stemmer,
    stems: Vec<String>,
    ids: HashMap<String, u32>,
}

#[derive(Serialize, Deserialize)]
struct StoredVocabulary {
    stemmer: Stemmer,
    stems: Vec<String>,
}

impl From<StoredVocabulary> for Vocabulary {
    fn from(StoredVocabulary { stemmer, stems }: StoredVocabulary) -> Self {
        Self { stemmer, ids: stems.iter().cloned().zip(0..).collect(), stems }
    }
}

impl From<Vocabulary> for StoredVocabulary {
    fn from(Vocabulary { stemmer, stems, .. }: Vocabulary) -> Self {
        Self { stemmer, stems }
    }
}

impl Vocabulary {
    pub fn new(stemmer: Stemmer) -> Self {
        Self { stemmer, ..Self::default() }
    }

    pub fn stems(&self) -> &[String] {
        &self.stems
    }

    /// The words of each of `texts`, and the stems by id: those of the vocabulary, and then the new ones.
    pub fn encode_new(&self, texts: &[&str]) -> (Vec<Words>, Vec<String>) {
        let mut extended = self.clone();
        (texts.iter().map(|text| extended.encode(text)).collect(), extended.stems)
    }

    /// How many of `words` have a stem of the vocabulary.
    pub fn count_known(&self, words: &Words) -> usize {
        words.ids.iter().filter(|&&id| (id as usize) < self.stems.len()).count()
    }

    /// The words of `text`, whose new stems are added.
    pub fn encode(&mut self, text: &str) -> Words {
        let mut words = Words::default();
        for_each_word(text, |word, _, gap| {
            let stem = self.stemmer.stem(word);
            let id = self.ids.get(stem).copied().unwrap_or_else(|| {
                self.stems.push(stem.into());
                *self.ids.entry(stem.into()).or_insert(self.stems.len() as u32 - 1)
            });
            words.ids.push(id);
            words.gaps.push(gap);
        });
        words.ids.shrink_to_fit();
        words.gaps.shrink_to_fit();
        words
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_folded_and_keep_their_bytes() {
        let text = "NEUMONI\u{301}A por E. coli, 😀 grave.\r\n高热 ﬁebre";
        let mut found = Vec::new();
        for_each_word(text, |word, bytes, gap| found.push(format!("{word}={}:{}", &text[bytes], gap as u8)));
        let expected = "neumonia=NEUMONI\u{301}A:2 por=por:0 e=E:0 coli=coli:1 grave=grave:1 高=高:2 热=热:0 fiebre=ﬁebre:0";
        assert_eq!(found.join(" "), expected);
    }

    #[test]
    fn endings_are_learnt_from_the_words() {
        let text: String =
            (b'a'..=b'z').map(|letter| format!("bon{0}k bon{0}kix bon{0}ki ", letter as char)).collect();
        let stemmer = Stemmer::fit([text.as_str()].into_iter());
        assert_eq!(
            ["tumorix", "tumori", "tumors", "taxi"].map(|word| stemmer.stem(word)),
            ["tumor", "tumor", "tumors", "taxi"]
        );
    }
}
