//! Word and character n-grams, for linear models.

use std::{cmp::Reverse, ops::Range, path::Path, sync::LazyLock};

use clinlab_runs::{Cache, Digest, Observer, Phase, Stored};
use clinlab_spec::{Component, Error, Problem, Result};
use foldhash::HashMap;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use unicode_normalization::UnicodeNormalization;

use crate::{Split, SplitTexts, Tokenizer, Units, Vocabulary, tokenizer::RESERVED};

/// A run of letters and digits, or one character of a script that has no spaces.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\p{L}\p{M}\p{N}--\p{Han}\p{Hiragana}\p{Katakana}]+")
        .expect("a valid pattern")
});

/// Word n-grams, and character n-grams within words, in lower case. This tokenizer suits a linear learner, since the
/// n-grams overlap and have no order.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Ngrams {
    /// The maximum number of words in a word n-gram.
    #[default(2)]
    #[schemars(range(min = 1, max = 5))]
    words: usize,
    /// The lengths of the character n-grams. The start and the end of a word each count as a character.
    #[default(vec![3, 4, 5])]
    #[schemars(length(max = 8), inner(range(min = 1, max = 10)))]
    characters: Vec<usize>,
    /// An n-gram that occurs in fewer notes than this is left out.
    #[default(2)]
    #[schemars(range(min = 1))]
    min_documents: u32,
    /// Keeps only this many n-grams, choosing the n-grams that occur in the most notes.
    #[default(100_000)]
    #[schemars(range(min = 1))]
    max_vocabulary: usize,
}

impl Component for Ngrams {
    const NAME: &'static str = "ngrams";

    fn problems(&self) -> Vec<Problem> {
        let problem =
            Problem::new("characters", "the lengths are not in increasing order", "write them as [3, 4, 5]");
        Vec::from_iter((!self.characters.is_sorted_by(|a, b| a < b)).then_some(problem))
    }
}

impl Ngrams {
    /// Gives `visit` each n-gram of `text` with the bytes of its words. One of characters starts with `#`.
    fn for_each(&self, text: &str, mut visit: impl FnMut(&str, Range<usize>)) {
        let words: Vec<(String, Range<usize>)> = WORD
            .find_iter(text)
            .map(|word| (word.as_str().to_lowercase().nfc().collect(), word.range()))
            .collect();
        let mut ngram = String::new();
        for (at, (word, bytes)) in words.iter().enumerate() {
            ngram.clear();
            for (next, next_bytes) in words[at..].iter().take(self.words) {
                ngram.extend([if ngram.is_empty() { "" } else { " " }, next]);
                visit(&ngram, bytes.start..next_bytes.end);
            }
            let letters: Vec<char> = ['<'].into_iter().chain(word.chars()).chain(['>']).collect();
            for window in self.characters.iter().flat_map(|&length| letters.windows(length)) {
                ngram.clear();
                ngram.extend(['#'].iter().chain(window));
                visit(&ngram, bytes.clone());
            }
        }
    }

    fn learn(&self, texts: &[&str], observer: &dyn Observer) -> Result<Vec<String>> {
        let phase = Phase::begin(observer, "counting n-grams", "texts", texts.len());
        // How many notes hold each, and the last of them.
        let mut counts: HashMap<String, (u32, usize)> = HashMap::default();
        for (note, text) in texts.iter().enumerate() {
            self.for_each(text, |ngram, _| match counts.get_mut(ngram) {
                Some((count, last)) => *count += u32::from(std::mem::replace(last, note) != note),
                None => _ = counts.insert(ngram.into(), (1, note)),
            });
            phase.advance(1)?;
        }
        let common = counts.into_iter().filter(|(_, (count, _))| *count >= self.min_documents);
        let mut ranked: Vec<_> = common.map(|(ngram, (count, _))| (Reverse(count), ngram)).collect();
        if ranked.is_empty() {
            return Err(Error::input(format!(
                "the tokenizer keeps no n-gram of the {} notes it read",
                texts.len()
            ))
            .help("lower `tokenizer.min_documents`"));
        }
        ranked.sort_unstable();
        Ok(RESERVED
            .map(String::from)
            .into_iter()
            .chain(ranked.into_iter().take(self.max_vocabulary).map(|(_, ngram)| ngram))
            .collect())
    }

    fn with_tokens(&self, tokens: Vec<String>) -> Box<dyn Vocabulary> {
        Box::new(NgramVocabulary {
            options: self.clone(),
            ids: tokens.iter().cloned().zip(0..).collect(),
            stored: StoredNgrams { tokens },
        })
    }
}

impl Tokenizer for Ngrams {
    fn fit(
        &self,
        corpus: &dyn SplitTexts,
        cache: &Cache,
        observer: &dyn Observer,
    ) -> Result<Box<dyn Vocabulary>> {
        let texts = corpus.texts(&[Split::Train]);
        let key = (Self::NAME, self, Digest::of_texts(&texts));
        Ok(self
            .with_tokens(cache.value("vocabulary", &key, observer, |observer| self.learn(&texts, observer))?))
    }

    fn load(&self, folder: &Path) -> Result<Box<dyn Vocabulary>> {
        Ok(self.with_tokens(StoredNgrams::load(&folder.join(StoredNgrams::FILE))?.tokens))
    }

    fn units(&self) -> Units {
        Units::Ngrams
    }
}

#[derive(Serialize, Deserialize)]
struct StoredNgrams {
    tokens: Vec<String>,
}

impl StoredNgrams {
    const FILE: &str = "ngrams.json";
}

impl Stored for StoredNgrams {
    const FORMAT: u32 = 1;
}

struct NgramVocabulary {
    options: Ngrams,
    stored: StoredNgrams,
    ids: HashMap<String, u32>,
}

impl NgramVocabulary {
    /// What `keep` makes of the id and the bytes of each known n-gram of `text`.
    fn known<T>(&self, text: &str, keep: impl Fn(u32, Range<usize>) -> T) -> Vec<T> {
        let mut all = Vec::new();
        self.options
            .for_each(text, |ngram, bytes| all.extend(self.ids.get(ngram).map(|&id| keep(id, bytes))));
        all
    }
}

impl Vocabulary for NgramVocabulary {
    fn encode(&self, text: &str) -> Vec<u32> {
        self.known(text, |id, _| id)
    }

    fn offsets(&self, text: &str) -> Vec<Range<usize>> {
        self.known(text, |_, bytes| bytes)
    }

    fn tokens(&self) -> &[String] {
        &self.stored.tokens
    }

    fn digest(&self) -> Digest {
        Digest::of_value(&(Ngrams::NAME, &self.options, &self.stored.tokens))
    }

    fn max_tokens(&self) -> usize {
        usize::MAX
    }

    fn save(&self, folder: &Path) -> Result<()> {
        self.stored.save(&folder.join(StoredNgrams::FILE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_gives_its_runs_of_words_and_of_characters() {
        let mut found = Vec::new();
        Ngrams { characters: vec![4], ..Ngrams::default() }
            .for_each("Año 高热", |ngram, bytes| found.push(format!("{ngram}@{}", bytes.start)));
        assert_eq!(found, ["año@0", "año 高@0", "#<año@0", "#año>@0", "高@5", "高 热@5", "热@8"]);
    }
}
