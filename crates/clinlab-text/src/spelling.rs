//! Words as their bytes, for an encoder that reads characters.

use std::{ops::Range, path::Path, sync::LazyLock};

use clinlab_runs::{Cache, Digest, Observer};
use clinlab_spec::{Component, Result};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::{SplitTexts, Tokenizer, Units, Vocabulary, offsets::align};

static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+|\S").expect("a valid pattern"));

/// Spells each word and punctuation mark as its first 48 UTF-8 bytes, so that no word is unknown.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Spelling {
    /// Truncates each note or chunk to this many tokens. Each byte and each end of a word is one token. If unset, there
    /// is no limit.
    #[schemars(range(min = 1))]
    max_tokens: Option<usize>,
}

impl Spelling {
    /// The id that follows each word's bytes.
    pub const WORD_END: u32 = 2;
    /// The id of the word that stands before a text.
    pub const TEXT_START: u32 = 3;
    /// The id of the word that stands after it.
    pub const TEXT_END: u32 = 4;
    const FIRST_BYTE: u32 = 5;
    const LONGEST: usize = 48;
    /// The number of ids.
    pub const TOKENS: usize = Self::FIRST_BYTE as usize + 256;

    /// The words of an encoded text, each with its end.
    pub fn words_in(ids: &[u32]) -> impl Iterator<Item = &[u32]> {
        ids.split_inclusive(|&id| id == Self::WORD_END)
    }

    /// One of those as text.
    pub fn decode(word: &[u32]) -> String {
        let bytes = word.iter().filter_map(|id| Some(id.checked_sub(Self::FIRST_BYTE)? as u8));
        String::from_utf8_lossy(&Vec::from_iter(bytes)).into()
    }
}

impl Component for Spelling {
    const NAME: &'static str = "spelling";
}

impl Tokenizer for Spelling {
    fn units(&self) -> Units {
        Units::Letters
    }

    fn fit(&self, _: &dyn SplitTexts, _: &Cache, _: &dyn Observer) -> Result<Box<dyn Vocabulary>> {
        Ok(Box::new(self.clone()))
    }

    fn load(&self, _: &Path) -> Result<Box<dyn Vocabulary>> {
        Ok(Box::new(self.clone()))
    }
}

impl Vocabulary for Spelling {
    fn encode(&self, text: &str) -> Vec<u32> {
        let (text, mut ids) = (String::from_iter(text.nfc()), Vec::new());
        for word in WORD.find_iter(&text) {
            ids.extend(
                word.as_str().bytes().take(Self::LONGEST).map(|byte| u32::from(byte) + Self::FIRST_BYTE),
            );
            ids.push(Self::WORD_END);
        }
        ids
    }

    fn offsets(&self, text: &str) -> Vec<Range<usize>> {
        let composed = String::from_iter(text.nfc());
        let words = || WORD.find_iter(&composed).map(|word| word.as_str());
        let each = align(text, words()).into_iter().zip(words());
        each.flat_map(|(bytes, word)| vec![bytes; word.len().min(Self::LONGEST) + 1]).collect()
    }

    fn tokens(&self) -> &[String] {
        static TOKENS: LazyLock<Vec<String>> = LazyLock::new(|| {
            let specials = ["[PAD]", "[UNK]", "[END]", "<S>", "</S>"].map(String::from);
            specials.into_iter().chain((0..=u8::MAX).map(|byte| byte.escape_ascii().to_string())).collect()
        });
        &TOKENS
    }

    fn digest(&self) -> Digest {
        Digest::of_value(&Self::NAME)
    }

    fn max_tokens(&self) -> usize {
        self.max_tokens.unwrap_or(usize::MAX)
    }

    fn save(&self, _: &Path) -> Result<()> {
        Ok(())
    }
}
