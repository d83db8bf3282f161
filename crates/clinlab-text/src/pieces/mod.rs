//! Sub-word tokenizers, through Hugging Face's `tokenizers`: a pretrained model's, or trained here.

mod pretrained;
mod seq2seq;
mod trained;
mod word_cache;

use std::{ops::Range, path::Path};

use clinlab_runs::{Digest, write_atomically};
use clinlab_spec::{AtPath, Error, Result};
pub(crate) use pretrained::PretrainedTokenizer;
use schemars::JsonSchema;
pub use seq2seq::{Seq2SeqTokenizer, TokenizedText};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokenizers::{
    AddedToken, Model, Normalizer, PreTokenizerWrapper, Tokenizer, decoders,
    models::{bpe::BPE, wordpiece::WordPiece},
    normalizers::BertNormalizer,
    pre_tokenizers::{bert::BertPreTokenizer, byte_level::ByteLevel},
    processors::{bert::BertProcessing, roberta::RobertaProcessing},
};
pub(crate) use trained::{Bpe, Wordpiece};
use word_cache::WordCache;

use crate::{SpecialTokens, Vocabulary};

const FILE: &str = "tokenizer.json";
const SETTINGS: &str = "tokenizer_config.json";

/// The spellings of the special tokens, in the order of their ids in a vocabulary trained here.
#[derive(Clone, Copy)]
struct Specials([&'static str; 5]);

impl Specials {
    const BERT: Self = Self(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]);
    const ROBERTA: Self = Self(["<pad>", "<unk>", "<s>", "</s>", "<mask>"]);

    fn ids(self, find: impl Fn(&str) -> Option<u32>) -> Result<[u32; 5], String> {
        let ids = self.0.map(|token| find(token).ok_or_else(|| format!("it lacks the token {token}")));
        ids.iter().find_map(|id| id.clone().err()).map_or_else(|| Ok(ids.map(Result::unwrap_or_default)), Err)
    }

    fn added(self) -> impl Iterator<Item = AddedToken> {
        // RoBERTa's mask stands for a word with the space before it.
        self.0.into_iter().map(|token| AddedToken::from(token, true).lstrip(token == "<mask>"))
    }
}

fn bert_normalizer(lowercase: bool) -> BertNormalizer {
    BertNormalizer::new(true, true, None, lowercase)
}

/// BERT's pipeline around a vocabulary.
fn as_bert(model: WordPiece, normalizer: BertNormalizer) -> tokenizers::Result<Tokenizer> {
    let [_, _, start, separator, _] = Specials::BERT.ids(|token| model.token_to_id(token))?;
    let mut tokenizer = Tokenizer::new(model);
    tokenizer
        .with_normalizer(Some(normalizer))?
        .with_pre_tokenizer(Some(BertPreTokenizer))
        .with_post_processor(Some(BertProcessing::new(("[SEP]".into(), separator), ("[CLS]".into(), start))))
        .with_decoder(Some(decoders::wordpiece::WordPiece::default()))
        .add_special_tokens(Specials::BERT.added())?;
    Ok(tokenizer)
}

fn byte_level() -> ByteLevel {
    ByteLevel::default().add_prefix_space(false)
}

/// RoBERTa's pipeline around a vocabulary.
fn as_roberta(model: BPE) -> tokenizers::Result<Tokenizer> {
    let [_, _, start, separator, _] = Specials::ROBERTA.ids(|token| model.token_to_id(token))?;
    let framing = RobertaProcessing::new(("</s>".into(), separator), ("<s>".into(), start));
    let mut tokenizer = Tokenizer::new(model);
    tokenizer
        .with_pre_tokenizer(Some(byte_level()))
        .with_post_processor(Some(framing.add_prefix_space(false)))
        .with_decoder(Some(byte_level()))
        .add_special_tokens(Specials::ROBERTA.added())?;
    Ok(tokenizer)
}

/// How much of the start of a note a model reads.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Limits {
    /// Truncates each note or chunk to this many subword tokens. If unset, there is no limit.
    #[schemars(range(min = 1))]
    max_tokens: Option<usize>,
    /// Truncates each note to this many space-separated words, as in Edin et al. 2023. If unset, there is no limit.
    #[schemars(range(min = 1))]
    max_words: Option<usize>,
}

struct Pieces {
    tokenizer: Tokenizer,
    /// The same, as `tokenizer.json`.
    json: String,
    word_cache: Option<WordCache>,
    tokens: Vec<String>,
    specials: Specials,
    special_tokens: SpecialTokens,
    limits: Limits,
    is_models_own: bool,
}

impl Pieces {
    fn new(mut tokenizer: Tokenizer, limits: Limits) -> tokenizers::Result<Self> {
        tokenizer.with_padding(None).with_truncation(None)?;
        let mut numbered: Vec<_> =
            tokenizer.get_vocab(true).into_iter().map(|(token, id)| (id, token)).collect();
        numbered.sort_unstable();
        let count = numbered.last().map_or(0, |(id, _)| *id as usize + 1);
        if count > 2 * numbered.len() {
            return Err("most of its ids have no token".into());
        }
        // A line that vocab.txt repeats leaves an id without a token.
        let mut tokens = vec![String::new(); count];
        for (id, token) in numbered {
            tokens[id as usize] = token;
        }
        let specials = if Specials::BERT.ids(|token| tokenizer.token_to_id(token)).is_ok()
            || tokenizer.token_to_id("<s>").is_none()
        {
            Specials::BERT
        } else {
            Specials::ROBERTA
        };
        let [padding, unknown, start, separator, mask] =
            specials.ids(|token| tokenizer.token_to_id(token))?;
        // A model whose own unknown token is missing would fail only at the first strange word.
        tokenizer.encode_fast("\u{10FFFD} \u{A66E}", false)?;
        let special_tokens = SpecialTokens { padding, unknown, start, separator, mask };
        Ok(Self {
            json: tokenizer.to_string(false)?,
            word_cache: WordCache::for_tokenizer(&tokenizer),
            tokenizer,
            tokens,
            specials,
            special_tokens,
            limits,
            is_models_own: false,
        })
    }

    /// `tokenizer` was read from `path`.
    fn read(tokenizer: tokenizers::Result<Tokenizer>, path: &Path, limits: Limits) -> Result<Self> {
        tokenizer.and_then(|tokenizer| Self::new(tokenizer, limits)).map_err(|cause| {
            Error::input(format!("cannot read the tokenizer in {}: {cause}", path.display()))
                .help("give one with BERT's or RoBERTa's special tokens, as transformers saves it")
        })
    }

    fn boxed(
        tokenizer: tokenizers::Result<Tokenizer>,
        path: &Path,
        limits: Limits,
    ) -> Result<Box<dyn Vocabulary>> {
        Ok(Box::new(Self::read(tokenizer, path, limits)?))
    }

    fn load(folder: &Path, limits: Limits) -> Result<Box<dyn Vocabulary>> {
        Self::boxed(Tokenizer::from_file(folder.join(FILE)), folder, limits)
    }

    fn encode_whole(&self, text: &str) -> Vec<u32> {
        self.tokenizer
            .encode_fast(text, false)
            .map_or_else(|_| Vec::new(), |encoding| encoding.get_ids().into())
    }

    fn lowercases(&self) -> bool {
        let mut text = "A".into();
        self.tokenizer.get_normalizer().is_some_and(|it| it.normalize(&mut text).is_ok())
            && text.get().ends_with('a')
    }
}

impl Vocabulary for Pieces {
    fn encode(&self, text: &str) -> Vec<u32> {
        match &self.word_cache {
            Some(cache) => cache.encode(text, |run| self.encode_whole(run)),
            None => self.encode_whole(text),
        }
    }

    fn offsets(&self, text: &str) -> Vec<Range<usize>> {
        let whole_letters =
            |&(start, end): &(usize, usize)| text.floor_char_boundary(start)..text.ceil_char_boundary(end);
        self.tokenizer
            .encode(text, false)
            .map_or(Vec::new(), |it| it.get_offsets().iter().map(whole_letters).collect())
    }

    fn tokens(&self) -> &[String] {
        &self.tokens
    }

    fn digest(&self) -> Digest {
        Digest::of_value(&self.json)
    }

    fn max_tokens(&self) -> usize {
        self.limits.max_tokens.unwrap_or(usize::MAX)
    }

    fn max_words(&self) -> Option<usize> {
        self.limits.max_words
    }

    fn special_tokens(&self) -> Option<SpecialTokens> {
        Some(self.special_tokens)
    }

    fn is_models_own(&self) -> bool {
        self.is_models_own
    }

    fn remark(&self) -> Option<String> {
        Some(format!("the tokenizer is {}", if self.lowercases() { "uncased" } else { "cased" }))
    }

    fn save(&self, folder: &Path) -> Result<()> {
        let [pad, unk, cls, sep, mask] = self.specials.0;
        let mut settings = json!({
            "tokenizer_class": "PreTrainedTokenizerFast", "do_lower_case": self.lowercases(),
            "pad_token": pad, "unk_token": unk, "cls_token": cls, "sep_token": sep, "mask_token": mask,
        });
        if let Some(most) = self.limits.max_tokens {
            settings["model_max_length"] = most.saturating_add(2).into();
        }
        if let Some(PreTokenizerWrapper::ByteLevel(byte_level)) = self.tokenizer.get_pre_tokenizer() {
            settings["add_prefix_space"] = byte_level.add_prefix_space.into();
        }
        let path = folder.join(SETTINGS);
        write_atomically(&path, serde_json::to_string_pretty(&settings).writing(&path)?)?;
        write_atomically(&folder.join(FILE), &self.json)
    }
}
