//! Tokenizers that keep punctuation and numbers, so that a text can be rebuilt from its tokens.

mod counted;
mod cutter;

use std::{cmp::Reverse, path::Path};

use clinlab_runs::{Cache, Digest, Observer, Phase, Stored};
use clinlab_spec::{Component, InputPath, Result};
use clinlab_table::read_file_lines;
pub use counted::{CountedTokenizer, TextSplitter};
pub use cutter::{APART, is_unspaced};
use cutter::{Cutter, Granularity};
use foldhash::HashMap;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{Split, SplitTexts, Tokenizer, UNKNOWN, Units, Vocabulary, tokenizer::RESERVED};

const FILE: &str = "vocabulary.json";

#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct PhraseOptions {
    /// Whether case is ignored. Generated text is then in lower case.
    lowercase: bool,
    /// A token that occurs in fewer examples than this becomes the unknown token. A generation model can still copy it
    /// from the input.
    #[default(1)]
    #[schemars(range(min = 1))]
    min_documents: usize,
    /// Keeps only this many of the most frequent tokens in the vocabulary.
    #[schemars(range(min = 1))]
    max_vocabulary: Option<usize>,
    /// Truncates each text to this many tokens, both the texts that a model reads and the texts that it learns to
    /// generate. If unset, texts are not truncated.
    #[schemars(range(min = 1))]
    max_tokens: Option<usize>,
    /// The splits whose texts the vocabulary is built from.
    #[default(vec![Split::Train])]
    #[schemars(length(min = 1))]
    fit_on: Vec<Split>,
}

/// How a text becomes tokens, before any is counted.
trait Cut: Send + Sync + 'static {
    fn cut(&self, text: &str) -> Vec<String>;

    fn join(&self, tokens: &[&str]) -> String;

    fn dropped_numbers(&self, _text: &str) -> usize {
        0
    }

    /// What identifies this way of segmenting, given the same dictionary.
    fn identity(&self) -> serde_json::Value;
}

/// `vocabulary.json`.
#[derive(Serialize, Deserialize)]
struct PhraseRecord {
    tokens: Vec<String>,
    /// The user's words, each with its frequency if it was given one.
    dictionary: Vec<(String, Option<usize>)>,
}

impl Stored for PhraseRecord {
    const FORMAT: u32 = 1;
}

/// The tokens of the model in `folder`, if it has one of these tokenizers.
pub(crate) fn stored_tokens(folder: &Path) -> Result<Option<Vec<String>>> {
    Ok(PhraseRecord::load_if_any(&folder.join(FILE))?.map(|record| record.tokens))
}

impl PhraseOptions {
    fn count(&self, cutter: &impl Cut, texts: &[&str], observer: &dyn Observer) -> Result<Vec<String>> {
        let phase = Phase::begin(observer, "counting words", "texts", texts.len());
        let mut totals = HashMap::<String, (usize, usize)>::default();
        for some in texts.chunks(1024) {
            let sorted = |text: &&str| {
                let mut tokens = cutter.cut(text);
                tokens.sort_unstable();
                phase.advance(1)?;
                Ok(tokens)
            };
            let each: Vec<Vec<String>> = some.par_iter().map(sorted).collect::<Result<_>>()?;
            for same in each.iter().flat_map(|tokens| tokens.chunk_by(PartialEq::eq)) {
                let (count, documents) = totals.entry(same[0].clone()).or_default();
                (*count, *documents) = (*count + same.len(), *documents + 1);
            }
        }
        let common = totals.into_iter().filter(|(_, (_, documents))| *documents >= self.min_documents);
        let mut ranked: Vec<_> = common.map(|(token, (count, _))| (Reverse(count), token)).collect();
        ranked.sort_unstable();
        let kept = ranked.into_iter().take(self.max_vocabulary.unwrap_or(usize::MAX)).map(|(_, token)| token);
        Ok(RESERVED.map(String::from).into_iter().chain(kept).collect())
    }

    fn fit(
        &self,
        cutter: impl Cut,
        dictionary: Vec<(String, Option<usize>)>,
        corpus: &dyn SplitTexts,
        cache: &Cache,
        observer: &dyn Observer,
    ) -> Result<Box<dyn Vocabulary>> {
        let texts = corpus.texts(&self.fit_on);
        let key = (cutter.identity(), self, &dictionary, Digest::of_texts(&texts));
        let tokens =
            cache.value("vocabulary", &key, observer, |observer| self.count(&cutter, &texts, observer))?;
        Ok(self.with(cutter, PhraseRecord { tokens, dictionary }))
    }

    fn load(&self, grain: Granularity, folder: &Path) -> Result<Box<dyn Vocabulary>> {
        PhraseRecord::load(&folder.join(FILE))
            .map(|record| self.with(Cutter::new(grain, self.lowercase, &record.dictionary), record))
    }

    fn with(&self, cutter: impl Cut, record: PhraseRecord) -> Box<dyn Vocabulary> {
        let ids = record.tokens.iter().cloned().zip(0..).collect();
        Box::new(Phrases { cutter, record, ids, max_tokens: self.max_tokens.unwrap_or(usize::MAX) })
    }
}

/// A word on each line, which a frequency and a tag may follow, as in jieba.
fn read_dictionary(path: &Path) -> Result<Vec<(String, Option<usize>)>> {
    let mut words = Vec::new();
    read_file_lines(path, |place, line| {
        let cells: Vec<_> = line.split_whitespace().collect();
        let is_tag = |cell: &str| cell.bytes().all(|byte| byte.is_ascii_lowercase());
        let frequency = match cells[1..] {
            _ if cells[0].rsplit_once([',', '，']).is_some_and(|(_, end)| end.is_ascii()) => None,
            [] => Some(None),
            [tag] if is_tag(tag) => Some(None),
            [count] | [count, _] => count.parse::<u32>().ok().map(|count| Some(count as usize)),
            _ => None,
        };
        let help =
            "write one word on each line, with no space in it, and then a frequency and a tag if you like";
        words.push((
            cells[0].into(),
            frequency.ok_or_else(|| place.error("the line is not a dictionary entry", help))?,
        ));
        Ok(())
    })?;
    Ok(words)
}

struct Phrases<C> {
    cutter: C,
    record: PhraseRecord,
    ids: HashMap<String, u32>,
    max_tokens: usize,
}

impl<C: Cut> Vocabulary for Phrases<C> {
    fn encode(&self, text: &str) -> Vec<u32> {
        self.spell(text).into_iter().map(|(_, id)| id.unwrap_or(UNKNOWN)).collect()
    }

    fn spell(&self, text: &str) -> Vec<(String, Option<u32>)> {
        self.cutter
            .cut(text)
            .into_iter()
            .map(|token| (self.ids.get(&token).copied(), token))
            .map(|(id, token)| (token, id))
            .collect()
    }

    fn join(&self, tokens: &[&str]) -> String {
        self.cutter.join(tokens)
    }

    fn tokens(&self) -> &[String] {
        &self.record.tokens
    }

    fn digest(&self) -> Digest {
        Digest::of_value(&(self.cutter.identity(), &self.record))
    }

    fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    fn dropped_numbers(&self, text: &str) -> usize {
        self.cutter.dropped_numbers(text)
    }

    fn save(&self, folder: &Path) -> Result<()> {
        self.record.save(&folder.join(FILE))
    }
}

macro_rules! tokenizer {
    ($type:ident = $name:literal, $grain:ident, $dictionary:expr) => {
        impl Component for $type {
            const NAME: &'static str = $name;
        }

        impl Tokenizer for $type {
            fn fit(
                &self,
                corpus: &dyn SplitTexts,
                cache: &Cache,
                observer: &dyn Observer,
            ) -> Result<Box<dyn Vocabulary>> {
                let dictionary: fn(&Self) -> Option<&Path> = $dictionary;
                let words = dictionary(self).map(read_dictionary).transpose()?.unwrap_or_default();
                let cutter = Cutter::new(Granularity::$grain, self.options.lowercase, &words);
                self.options.fit(cutter, words, corpus, cache, observer)
            }

            fn load(&self, folder: &Path) -> Result<Box<dyn Vocabulary>> {
                self.options.load(Granularity::$grain, folder)
            }

            fn units(&self) -> Units {
                if Granularity::$grain == Granularity::Wordpunct { Units::Words } else { Units::Text }
            }
        }
    };
}

/// Splits text into words, numbers, punctuation marks and single Chinese characters.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Text {
    #[serde(flatten)]
    options: PhraseOptions,
}

/// Like the `text` tokenizer, but ignores the spaces around punctuation. A punctuation mark is always the same token,
/// so a text cannot be rebuilt from its tokens.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Wordpunct {
    #[serde(flatten)]
    options: PhraseOptions,
}

/// Splits text into single characters, in any script. A number stays as one token.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Characters {
    #[serde(flatten)]
    options: PhraseOptions,
}

/// Like the `text` tokenizer, but splits Chinese into words with the jieba segmenter.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Jieba {
    /// A file of extra words for jieba, with one word and an optional frequency on each line. The model keeps a copy.
    dictionary: Option<InputPath>,
    #[serde(flatten)]
    options: PhraseOptions,
}

tokenizer!(Text = "text", Text, |_| None);
tokenizer!(Wordpunct = "wordpunct", Wordpunct, |_| None);
tokenizer!(Characters = "characters", Characters, |_| None);
tokenizer!(Jieba = "jieba", Jieba, |jieba| jieba.dictionary.as_deref());
