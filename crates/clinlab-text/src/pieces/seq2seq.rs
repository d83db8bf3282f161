//! The tokenizer of a pretrained encoder-decoder, which also turns tokens back into text.

use std::path::Path;

use clinlab_runs::write_atomically;
use clinlab_spec::{Error, Result};
use clinlab_table::read_whole;
use serde_json::json;
use tokenizers::{Tokenizer, models::bpe::BPE};

use super::{FILE, SETTINGS, as_roberta};

const UNKNOWN: &str = "<unk>";

/// T5's or BART's tokenizer.
pub struct Seq2SeqTokenizer {
    tokenizer: Tokenizer,
    /// The spelling of each token that the model has a vector for. A spare vector's is empty.
    tokens: Vec<String>,
    /// The special tokens that open a text: BART's `<s>`, and none of T5's.
    opening: Vec<u32>,
    end: u32,
    unknown: u32,
}

/// A text's tokens, with the special ones.
pub struct TokenizedText {
    /// The token ids.
    pub ids: Vec<u32>,
    /// Whether any were left out to fit the length.
    pub is_cut: bool,
    /// How many of them stand for characters that the tokenizer lacks.
    pub unknown: usize,
}

impl Seq2SeqTokenizer {
    /// The tokenizer in `folder`, for a model with `vocab_size` token vectors whose texts finish with the token `end`.
    pub fn read(folder: &Path, vocab_size: usize, end: u32) -> Result<Self> {
        let [json, vocabulary, merges] = [FILE, "vocab.json", "merges.txt"].map(|name| folder.join(name));
        let tokenizer = if json.is_file() {
            read_whole(&json)?.parse()
        } else if vocabulary.is_file() {
            BPE::from_file(&vocabulary.to_string_lossy(), &merges.to_string_lossy())
                .build()
                .and_then(as_roberta)
        } else {
            Err("there is no tokenizer.json and no vocab.json".into())
        };
        tokenizer.and_then(|tokenizer| Self::new(tokenizer, vocab_size, end)).map_err(|cause| {
            Error::input(format!("cannot read the tokenizer in {}: {cause}", folder.display())).help(
                "save the model's tokenizer there with transformers: \
                 AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)",
            )
        })
    }

    fn new(mut tokenizer: Tokenizer, vocab_size: usize, end: u32) -> tokenizers::Result<Self> {
        tokenizer.with_padding(None).with_truncation(None)?;
        let empty = tokenizer.encode_fast("", true)?;
        let is_known = |id: &u32| (*id as usize) < vocab_size;
        let opening =
            empty.get_ids().strip_suffix(&[end]).filter(|ids| ids.len() < 2 && ids.iter().all(is_known));
        let opening = opening.ok_or("its special tokens are not the model's")?.to_vec();
        let unknown = tokenizer.token_to_id(UNKNOWN).filter(is_known).ok_or("it lacks the token <unk>")?;
        // A model whose own unknown token is missing would fail only at the first strange word.
        tokenizer.encode_fast("\u{10FFFD} \u{A66E}", false)?;
        // BART has no vector for `<mask>` once it is fine-tuned.
        let vocabulary = tokenizer.get_vocab(true).into_iter();
        let lacking = vocabulary.filter(|(token, id)| !is_known(id) && token != "<mask>").count();
        if lacking > 0 {
            return Err(format!("the model has no embedding for {lacking} of the tokenizer's tokens").into());
        }
        let tokens = (0..vocab_size as u32).map(|id| tokenizer.id_to_token(id).unwrap_or_default()).collect();
        Ok(Self { tokenizer, tokens, opening, end, unknown })
    }

    /// The special tokens that open every text.
    pub fn opening(&self) -> &[u32] {
        &self.opening
    }

    /// The spelling of a token.
    pub fn token(&self, id: u32) -> &str {
        &self.tokens[id as usize]
    }

    /// The start of `text`, in at most `length` tokens with the special ones.
    pub fn encode(&self, text: &str, length: usize) -> TokenizedText {
        let all = self.tokenizer.encode_fast(text, false).unwrap_or_default();
        let kept = &all.get_ids()[..all.len().min(length.saturating_sub(self.opening.len() + 1))];
        let known = kept.iter().map(|&id| if (id as usize) < self.tokens.len() { id } else { self.unknown });
        let ids: Vec<_> = self.opening.iter().copied().chain(known).chain([self.end]).collect();
        let unknown = ids.iter().filter(|&&id| id == self.unknown).count();
        TokenizedText { ids, is_cut: kept.len() < all.len(), unknown }
    }

    /// Whether a token is part of a text. Of the special tokens only `<unk>` is, since leaving it out would hide a lost
    /// character.
    pub fn is_written(&self, id: u32) -> bool {
        let token = self.token(id);
        id == self.unknown
            || !(token.is_empty() || self.tokenizer.get_added_vocabulary().is_special_token(token))
    }

    /// The text of `ids`.
    pub fn decode(&self, ids: &[u32]) -> String {
        let written: Vec<_> = ids.iter().copied().filter(|&id| self.is_written(id)).collect();
        self.tokenizer.decode(&written, false).unwrap_or_default()
    }

    /// Writes the tokenizer for clinlab and for transformers, which will cut an input to `length` tokens if asked to.
    pub fn save(&self, folder: &Path, length: usize) -> Result<()> {
        let mut settings = json!({
            "tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": length,
            "model_input_names": ["input_ids", "attention_mask"], "clean_up_tokenization_spaces": false,
            "pad_token": "<pad>", "unk_token": UNKNOWN, "eos_token": self.token(self.end),
        });
        if let Some(&start) = self.opening.first() {
            settings["bos_token"] = self.token(start).into();
        }
        write_atomically(&folder.join(SETTINGS), format!("{settings:#}\n"))?;
        let json = self.tokenizer.to_string(false).map_err(|cause| Error::failure(cause.to_string()))?;
        write_atomically(&folder.join(FILE), json)
    }
}
