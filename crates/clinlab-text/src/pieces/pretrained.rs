//! The tokenizer that came with a pretrained model.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use clinlab_runs::{Cache, Observer};
use clinlab_spec::{AtPath, Component, Error, Input, ModelPath, Problem, Result};
use clinlab_table::read_whole;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use tokenizers::{
    AddedToken, NormalizerWrapper, PreTokenizerWrapper,
    models::{bpe::BPE, wordpiece::WordPiece},
    normalizers::BertNormalizer,
};

use super::{FILE, Limits, Pieces, SETTINGS, as_bert, as_roberta, bert_normalizer};
use crate::{SplitTexts, Tokenizer, Units, Vocabulary};

const MERGES: &str = "merges.txt";
const ADDED_TOKENS: &str = "added_tokens.json";

/// The tokenizer that comes with the encoder's pretrained `weights`. It is read from tokenizer.json, from vocab.txt, or
/// from vocab.json and merges.txt.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct PretrainedTokenizer {
    /// Another model to take the tokenizer from, or one of that model's tokenizer files.
    path: Option<ModelPath>,
    /// Whether a WordPiece tokenizer ignores case and accents. Defaults to the tokenizer's saved setting. A vocab.txt
    /// with no settings is treated as cased if over 1% of its tokens contain a capital letter.
    lowercase: Option<bool>,
    #[serde(flatten)]
    limits: Limits,
    #[serde(skip)]
    encoders: Option<PathBuf>,
}

impl Component for PretrainedTokenizer {
    const NAME: &'static str = "pretrained";

    fn inputs(&self) -> Option<Vec<Input>> {
        let file = self.path.as_deref().filter(|path| path.is_file())?;
        let all = [
            ("path", file.into()),
            ("settings", file.with_file_name(SETTINGS)),
            ("merges", file.with_file_name(MERGES)),
            ("added_tokens", file.with_file_name(ADDED_TOKENS)),
        ];
        Some(
            all.into_iter()
                .filter(|(_, path): &(_, PathBuf)| path.exists())
                .map(|(name, path)| Input::training(name, path))
                .collect(),
        )
    }
}

/// What matters in `tokenizer_config.json`.
#[derive(Default, Deserialize)]
struct TokenizerConfigFile {
    do_lower_case: Option<bool>,
    strip_accents: Option<bool>,
    tokenize_chinese_chars: Option<bool>,
    add_prefix_space: Option<bool>,
    /// The tokens that are never split, by id.
    #[serde(default)]
    added_tokens_decoder: BTreeMap<u32, AddedTokenEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AddedTokenEntry {
    content: String,
    single_word: bool,
    lstrip: bool,
    rstrip: bool,
    normalized: Option<bool>,
    special: bool,
}

impl TokenizerConfigFile {
    /// The settings beside the tokenizer's `file`, with the added tokens that older models list in a file of their own.
    fn beside(file: &Path) -> Result<Self> {
        fn read<T: Default + DeserializeOwned>(path: &Path) -> Result<T> {
            if path.exists() {
                serde_json::from_str(&read_whole(path)?).reading(path)
            } else {
                Ok(T::default())
            }
        }
        let mut settings: Self = read(&file.with_file_name(SETTINGS))?;
        for (content, id) in read::<BTreeMap<String, u32>>(&file.with_file_name(ADDED_TOKENS))? {
            settings
                .added_tokens_decoder
                .entry(id)
                .or_insert(AddedTokenEntry { content, ..AddedTokenEntry::default() });
        }
        Ok(settings)
    }

    /// Adds the tokens that `tokenizer` lacks, and sets whether a text gets a space before its first word.
    fn complete(&self, mut tokenizer: tokenizers::Tokenizer) -> tokenizers::Result<tokenizers::Tokenizer> {
        if let (Some(adds), Some(&PreTokenizerWrapper::ByteLevel(saved))) =
            (self.add_prefix_space, tokenizer.get_pre_tokenizer())
        {
            tokenizer.with_pre_tokenizer(Some(saved.add_prefix_space(adds)));
        }
        let known = tokenizer.get_added_tokens_decoder();
        let missing = self.added_tokens_decoder.iter().filter(|(id, _)| !known.contains_key(id));
        tokenizer.add_tokens(missing.clone().map(|(_, entry)| {
            let token = AddedToken::from(entry.content.clone(), entry.special).single_word(entry.single_word);
            token
                .lstrip(entry.lstrip)
                .rstrip(entry.rstrip)
                .normalized(entry.normalized.unwrap_or(!entry.special))
        }))?;
        for (&id, AddedTokenEntry { content, .. }) in missing {
            if tokenizer.token_to_id(content) != Some(id) {
                return Err(format!(
                    "the added token {content:?} cannot have the id {id} in this vocabulary"
                )
                .into());
            }
        }
        Ok(tokenizer)
    }

    fn over(&self, saved: BertNormalizer) -> BertNormalizer {
        BertNormalizer::new(
            saved.clean_text,
            self.tokenize_chinese_chars.unwrap_or(saved.handle_chinese_chars),
            self.strip_accents.or(saved.strip_accents),
            self.do_lower_case.unwrap_or(saved.lowercase),
        )
    }
}

fn from_list(list: &str, settings: &TokenizerConfigFile) -> tokenizers::Result<tokenizers::Tokenizer> {
    let is_capitalised =
        |piece: &&str| !piece.starts_with('[') && piece.contains(|c: char| c.is_ascii_uppercase());
    let is_cased = list.lines().filter(is_capitalised).count() * 100 > list.lines().count();
    let model = WordPiece::builder().vocab(WordPiece::read_bytes(list.trim_end().as_bytes())?).build()?;
    as_bert(model, settings.over(bert_normalizer(!is_cased)))
}

fn from_json(json: &str, settings: &TokenizerConfigFile) -> tokenizers::Result<tokenizers::Tokenizer> {
    let mut tokenizer: tokenizers::Tokenizer = json.parse()?;
    if let Some(&NormalizerWrapper::BertNormalizer(saved)) = tokenizer.get_normalizer() {
        tokenizer.with_normalizer(Some(settings.over(saved)))?;
    }
    Ok(tokenizer)
}

impl Tokenizer for PretrainedTokenizer {
    fn fit(&self, _: &dyn SplitTexts, _: &Cache, _: &dyn Observer) -> Result<Box<dyn Vocabulary>> {
        let path = self.path.as_deref().or(self.encoders.as_deref()).expect("checked with the encoder");
        let mut files = [FILE, "vocab.txt", "vocab.json"]
            .map(|name| path.join(name))
            .into_iter()
            .chain(self.path.as_deref().map(Path::to_owned));
        let file: PathBuf = files.find(|file| file.is_file()).ok_or_else(|| {
            Error::input(format!("{} is not a folder with a tokenizer.json, vocab.txt or vocab.json", path.display()))
                .help("name a model's folder, such as a run's `model`; if it has no tokenizer, name one as `tokenizer.path`")
        })?;
        let mut settings = TokenizerConfigFile::beside(&file)?;
        settings.do_lower_case = self.lowercase.or(settings.do_lower_case);
        let tokenizer = if file.ends_with("vocab.json") {
            let merges = file.with_file_name(MERGES);
            BPE::from_file(&file.to_string_lossy(), &merges.to_string_lossy()).build().and_then(as_roberta)
        } else if file.extension().is_some_and(|extension| extension == "json") {
            from_json(&read_whole(&file)?, &settings)
        } else {
            from_list(&read_whole(&file)?, &settings)
        };
        let is_bert = |it: &tokenizers::Tokenizer| {
            matches!(it.get_normalizer(), Some(NormalizerWrapper::BertNormalizer(_)))
        };
        if self.lowercase.is_some() && tokenizer.as_ref().is_ok_and(|it| !is_bert(it)) {
            let message = format!(
                "the tokenizer in {} is not a BERT tokenizer, so its lowercasing cannot be changed",
                file.display()
            );
            return Err(Error::input(message).help("remove `tokenizer.lowercase`"));
        }
        let pieces =
            Pieces::read(tokenizer.and_then(|tokenizer| settings.complete(tokenizer)), &file, self.limits)?;
        Ok(Box::new(Pieces { is_models_own: self.encoders.as_deref() == Some(path), ..pieces }))
    }

    fn load(&self, folder: &Path) -> Result<Box<dyn Vocabulary>> {
        Pieces::load(folder, self.limits)
    }

    fn units(&self) -> Units {
        Units::Pieces
    }

    fn follow(&mut self, weights: Option<&Path>) -> Option<Problem> {
        self.encoders = weights.map(Path::to_owned);
        (weights.is_none() && self.path.is_none()).then(|| {
            let help = "set `tokenizer.path`, or train one with `tokenizer.type = \"wordpiece\"`";
            Problem::new(
                "tokenizer.type",
                "the encoder has no pretrained `weights` to take a tokenizer from",
                help,
            )
        })
    }
}
