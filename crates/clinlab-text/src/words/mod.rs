//! Whole words, as the ICD coding papers read them.
//!
//! The saved `tokenizer.json` gives the same ids in Hugging Face's `tokenizers`. Encoding here goes
//! straight through `regex`, since no offsets need tracking.

mod scan;

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    path::Path,
    sync::{Mutex, PoisonError},
};

use clinlab_runs::{Cache, Digest, Observer, Phase, write_atomically};
use clinlab_spec::{AtPath, Component, Error, Problem, Result};
use foldhash::HashMap;
use rayon::prelude::*;
use regex::Regex;
use scan::{Lexicon, USUAL_PATTERN, Word, for_each_word};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use tokenizers::{
    SplitDelimiterBehavior,
    models::wordlevel::WordLevel,
    normalizers::{Lowercase, NFC, Sequence},
    pre_tokenizers::split::{Split as Splitter, SplitPattern},
};
use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::{Split, SplitTexts, Tokenizer, UNKNOWN, Vocabulary, lost_numbers, tokenizer::RESERVED};

const FILE: &str = "tokenizer.json";

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Ranking {
    /// Keeps the most frequent words.
    #[default]
    Count,
    /// Keeps the words with the largest count × ln(notes / notes that contain the word), as in Perotte et al. 2014.
    TfIdf,
}

/// Splits text into whole words. By default a word is a run of letters, digits and `_` that contains a letter, so
/// `250mg` is kept and `500` is dropped.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Words {
    /// The regular expression that a word matches.
    #[default(USUAL_PATTERN.into())]
    pattern: String,
    /// Whether case is ignored.
    #[default(true)]
    lowercase: bool,
    /// A word that occurs fewer times than this becomes the unknown token.
    #[default(1)]
    #[schemars(range(min = 1))]
    min_count: u64,
    /// A word that occurs in fewer notes than this becomes the unknown token.
    #[default(1)]
    #[schemars(range(min = 1))]
    min_documents: u64,
    /// Keeps only this many words in the vocabulary. `rank_by` chooses them.
    #[schemars(range(min = 1))]
    max_vocabulary: Option<usize>,
    /// How words are ranked when `max_vocabulary` limits the vocabulary.
    rank_by: Ranking,
    /// Truncates each note to this many tokens, where a token is a match of `pattern`. If unset, there is no limit.
    #[schemars(range(min = 1))]
    max_tokens: Option<usize>,
    /// Truncates each note to this many space-separated words, as in Edin et al. 2023. If unset, there is no limit.
    #[schemars(range(min = 1))]
    max_words: Option<usize>,
    /// The splits whose texts the vocabulary is built from.
    #[default(vec![Split::Train])]
    #[schemars(length(min = 1))]
    fit_on: Vec<Split>,
}

impl Component for Words {
    const NAME: &'static str = "words";

    fn problems(&self) -> Vec<Problem> {
        // Compiling takes a millisecond, and a sweep asks at each of its points.
        static FAULTS: Mutex<BTreeMap<String, Option<Error>>> = Mutex::new(BTreeMap::new());
        let mut faults = FAULTS.lock().unwrap_or_else(PoisonError::into_inner);
        let fault = faults.entry(self.pattern.clone()).or_insert_with(|| self.regex().err()).as_ref();
        fault.map(|error| Problem::new("pattern", error.message(), error.remedy())).into_iter().collect()
    }
}

/// How often a word occurs, and in how many notes.
#[derive(Clone, Copy, Default)]
struct Frequency {
    count: u64,
    documents: u64,
}

impl Words {
    fn regex(&self) -> Result<Regex> {
        Regex::new(&self.pattern).map_err(|cause| {
            let cause = cause.to_string();
            Error::input(format!(
                "`pattern` is not a regular expression: {}",
                cause.lines().last().unwrap_or_default()
            ))
            .help(r"write one such as '\w+', in single quotes")
        })
    }

    fn normalize(&self, text: &str) -> String {
        match (text.is_ascii(), self.lowercase) {
            (true, true) => text.to_ascii_lowercase(),
            (false, true) if is_nfc(text) => text.chars().flat_map(char::to_lowercase).collect(),
            (false, true) => text.nfc().flat_map(char::to_lowercase).collect(),
            (_, false) => text.nfc().collect(),
        }
    }

    fn count(&self, regex: &Regex, texts: &[&str], phase: &Phase) -> Result<Vec<(String, Frequency)>> {
        // Each word remembers the last note that held it.
        let (mut lexicon, mut seen) = (Lexicon::default(), Vec::<(Frequency, usize)>::new());
        for (note, text) in texts.iter().enumerate() {
            for_each_word(regex, &self.normalize(text), |word| {
                let number = lexicon.find(word).unwrap_or_else(|| {
                    seen.push((Frequency::default(), usize::MAX));
                    lexicon.add(word)
                });
                let (frequency, last) = &mut seen[number as usize];
                frequency.count += 1;
                frequency.documents += u64::from(std::mem::replace(last, note) != note);
            });
            phase.advance(1)?;
        }
        Ok(lexicon.words.into_iter().zip(seen).map(|(word, (frequency, _))| (word, frequency)).collect())
    }

    fn with_tokens(&self, tokens: Vec<String>) -> Result<Box<dyn Vocabulary>> {
        let mut lexicon = Lexicon::default();
        for token in tokens.iter() {
            _ = lexicon.add(Word::new(token));
        }
        Ok(Box::new(WordVocabulary { options: self.clone(), regex: self.regex()?, lexicon }))
    }

    /// The tokens, in order of rank.
    fn learn(&self, texts: &[&str], observer: &dyn Observer) -> Result<Vec<String>> {
        let regex = self.regex()?;
        let share = texts.len().div_ceil(rayon::current_num_threads()).max(1);
        let phase = Phase::begin(observer, "counting words", "texts", texts.len());
        let parts: Vec<_> =
            texts.par_chunks(share).map(|texts| self.count(&regex, texts, &phase)).collect::<Result<_>>()?;
        let mut totals: HashMap<String, Frequency> = HashMap::default();
        for (word, part) in parts.into_iter().flatten() {
            let total = totals.entry(word).or_default();
            *total =
                Frequency { count: total.count + part.count, documents: total.documents + part.documents };
        }
        totals.retain(|word, total| {
            total.count >= self.min_count
                && total.documents >= self.min_documents
                && !RESERVED.contains(&word.as_str())
        });
        if totals.is_empty() {
            let help = "lower `tokenizer.min_count` and `min_documents`, or check `fit_on` and `pattern`";
            return Err(Error::input(format!(
                "the tokenizer keeps no word of the {} notes it read",
                texts.len()
            ))
            .help(help));
        }
        let worth = |Frequency { count, documents }| match self.rank_by {
            Ranking::Count => count as f64,
            Ranking::TfIdf => count as f64 * (texts.len() as f64 / documents as f64).ln(),
        };
        // The bits of numbers that are not negative sort as the numbers do.
        let mut ranked: Vec<_> =
            totals.into_iter().map(|(word, total)| (Reverse(worth(total).to_bits()), word)).collect();
        ranked.sort_unstable();
        let kept = ranked.into_iter().take(self.max_vocabulary.unwrap_or(usize::MAX)).map(|(_, word)| word);
        Ok(RESERVED.map(String::from).into_iter().chain(kept).collect())
    }
}

/// The `words` tokenizer at its defaults.
pub fn plain_words() -> Box<dyn Tokenizer> {
    Box::new(Words::default())
}

impl Tokenizer for Words {
    fn fit(
        &self,
        corpus: &dyn SplitTexts,
        cache: &Cache,
        observer: &dyn Observer,
    ) -> Result<Box<dyn Vocabulary>> {
        let key = (Self::NAME, self, corpus.digest(&self.fit_on));
        let learn = |observer: &dyn Observer| self.learn(&corpus.texts(&self.fit_on), observer);
        self.with_tokens(cache.value("vocabulary", &key, observer, learn)?)
    }

    fn load(&self, folder: &Path) -> Result<Box<dyn Vocabulary>> {
        self.with_tokens(stored_tokens(folder)?)
    }
}

/// The tokens of the model in `folder`, in the order of their ids.
pub fn stored_tokens(folder: &Path) -> Result<Vec<String>> {
    if let Some(tokens) = crate::phrases::stored_tokens(folder)? {
        return Ok(tokens);
    }
    let path = folder.join(FILE);
    let mut tokens: Vec<_> =
        tokenizers::Tokenizer::from_file(&path).reading(&path)?.get_vocab(false).into_iter().collect();
    tokens.sort_unstable_by_key(|&(_, id)| id);
    Ok(tokens.into_iter().map(|(token, _)| token).collect())
}

struct WordVocabulary {
    options: Words,
    regex: Regex,
    lexicon: Lexicon,
}

impl WordVocabulary {
    fn to_json(&self) -> tokenizers::Result<String> {
        let vocabulary = self.lexicon.words.iter().cloned().zip(0..).collect();
        let model =
            WordLevel::builder().vocab(vocabulary).unk_token(RESERVED[UNKNOWN as usize].into()).build()?;
        let normalizers =
            [NFC.into()].into_iter().chain(self.options.lowercase.then(|| Lowercase.into())).collect();
        let splitter = Splitter::new(
            SplitPattern::Regex(self.options.pattern.clone()),
            SplitDelimiterBehavior::Removed,
            true,
        )?;
        let mut tokenizer = tokenizers::Tokenizer::new(model);
        tokenizer.with_normalizer(Some(Sequence::new(normalizers)))?.with_pre_tokenizer(Some(splitter));
        tokenizer.to_string(false)
    }
}

impl Vocabulary for WordVocabulary {
    fn encode(&self, text: &str) -> Vec<u32> {
        let mut ids = Vec::new();
        for_each_word(&self.regex, &self.options.normalize(text), |word| {
            ids.push(self.lexicon.find(word).unwrap_or(UNKNOWN));
        });
        ids.shrink_to_fit();
        ids
    }

    fn spell(&self, text: &str) -> Vec<(String, Option<u32>)> {
        let mut words = Vec::new();
        for_each_word(&self.regex, &self.options.normalize(text), |word| {
            words.push((word.text.into(), self.lexicon.find(word)))
        });
        words
    }

    fn digest(&self) -> Digest {
        Digest::of_value(&(Words::NAME, &self.options.pattern, self.options.lowercase, &self.lexicon.words))
    }

    fn tokens(&self) -> &[String] {
        &self.lexicon.words
    }

    fn max_tokens(&self) -> usize {
        self.options.max_tokens.unwrap_or(usize::MAX)
    }

    fn max_words(&self) -> Option<usize> {
        self.options.max_words
    }

    fn dropped_numbers(&self, text: &str) -> usize {
        lost_numbers(text, || {
            let mut kept = String::new();
            for_each_word(&self.regex, &self.options.normalize(text), |word| {
                if word.text.contains(char::is_numeric) {
                    kept.extend([word.text, " "]);
                }
            });
            kept
        })
    }

    fn save(&self, folder: &Path) -> Result<()> {
        let path = folder.join(FILE);
        write_atomically(&path, self.to_json().writing(&path)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(options: Words, texts: &[&str]) -> Box<dyn Vocabulary> {
        options.with_tokens(options.learn(texts, &clinlab_runs::Silent).unwrap()).unwrap()
    }

    #[test]
    fn a_word_holds_a_letter_and_ignores_case_and_composition() {
        let vocabulary = fit(Words::default(), &["500 250mg ___ 1_2 x, ACCIÓN accio\u{301}n"]);
        assert_eq!(vocabulary.tokens(), ["[PAD]", "[UNK]", "acción", "250mg", "x"]);
        assert_eq!(vocabulary.encode("X y 7"), [4, UNKNOWN]);
        assert_eq!(vocabulary.dropped_numbers("B12 is 12 on 250mg, then 2.5mg at 38.6"), 3);
    }

    #[test]
    fn counts_and_documents_are_separate_limits() {
        let texts = ["a a a b", "b c", "c c b"];
        assert_eq!(fit(Words { min_documents: 2, ..Words::default() }, &texts).tokens()[2..], ["b", "c"]);
        assert_eq!(
            fit(Words { min_count: 3, max_vocabulary: Some(2), ..Words::default() }, &texts).tokens()[2..],
            ["a", "b"]
        );
    }

    #[test]
    fn tf_idf_passes_over_a_word_that_every_note_holds() {
        let options = Words { max_vocabulary: Some(2), rank_by: Ranking::TfIdf, ..Words::default() };
        assert_eq!(fit(options, &["a a a b b", "a c", "a c"]).tokens()[2..], ["b", "c"]);
    }

    #[test]
    fn the_saved_file_gives_the_same_ids_in_the_tokenizers_library() {
        let folder = tempfile::tempdir().unwrap();
        let vocabulary = fit(Words::default(), &["ΟΔΟΣ İstanbul niño 250mg 高血压 m²"]);
        vocabulary.save(folder.path()).unwrap();
        let text = "NIN\u{303}O:ΟΔΟΣ 12 new İSTANBUL\r\n250MG/高血压 m²";
        let theirs = tokenizers::Tokenizer::from_file(folder.path().join(FILE)).unwrap();
        assert_eq!(theirs.encode(text, false).unwrap().get_ids(), vocabulary.encode(text));
        assert_eq!(Words::default().load(folder.path()).unwrap().encode(text), vocabulary.encode(text));
    }
}
