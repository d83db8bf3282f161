//! Sub-word vocabularies learnt from the data's own texts.

use std::{collections::BTreeSet, path::Path};

use clinlab_runs::{Cache, Digest, Observer};
use clinlab_spec::{Component, Error, Problem, Result};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use tokenizers::{
    AddedToken, Normalizer, OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer, Trainer,
    models::{
        bpe::{BPE, BpeTrainer, BpeTrainerBuilder},
        wordpiece::WordPiece,
    },
    pre_tokenizers::{bert::BertPreTokenizer, byte_level::ByteLevel},
};

use super::{Pieces, Specials, as_bert, as_roberta, bert_normalizer, byte_level};
use crate::{Corpus, Split, Tokenizer, Units, Vocabulary};

#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Training {
    /// Merging stops at this many pieces. Every character and special token is kept, even past it.
    #[default(30_000)]
    #[schemars(range(min = 1, max = 1_000_000))]
    max_vocabulary: usize,
    /// A pair that occurs fewer times than this is not merged.
    #[default(2)]
    #[schemars(range(min = 1))]
    min_pair_count: u64,
    /// Reads only this many pieces from the start of each note or chunk. Unset, it reads them all.
    #[schemars(range(min = 1))]
    max_tokens: Option<usize>,
    /// The texts to learn from.
    #[default(vec![Split::Train])]
    #[schemars(length(min = 1))]
    fit_on: Vec<Split>,
}

impl Training {
    fn trainer(&self) -> BpeTrainerBuilder {
        BpeTrainer::builder()
            .show_progress(false)
            .vocab_size(self.max_vocabulary)
            .min_frequency(self.min_pair_count)
    }

    /// `options` is all that decides what `learn` makes of the texts.
    fn fit(
        &self,
        options: impl Serialize,
        (corpus, cache, observer): (&Corpus, &Cache, &dyn Observer),
        learn: impl Fn(&[&str]) -> tokenizers::Result<tokenizers::Tokenizer>,
    ) -> Result<Box<dyn Vocabulary>> {
        let texts = corpus.texts(&self.fit_on);
        let json: String =
            cache.value("vocabulary", &(options, Digest::of_texts(&texts)), observer, |_| {
                let learnt = learn(&texts).and_then(|tokenizer| tokenizer.to_string(false));
                learnt.map_err(|cause| Error::failure(format!("cannot train the tokenizer: {cause}")))
            })?;
        Pieces::boxed(json.parse(), cache.folder(), self.max_tokens)
    }
}

fn unfamiliar(_weights: &Path) -> Problem {
    let message = "a tokenizer that is trained anew gives ids that the encoder's `weights` do not know";
    Problem::new("tokenizer.type", message, "write `tokenizer.type = \"pretrained\"`")
}

fn split(mut text: PreTokenizedString, by: &impl PreTokenizer) -> tokenizers::Result<Vec<String>> {
    by.pre_tokenize(&mut text)?;
    let splits = text.get_splits(OffsetReferential::Normalized, OffsetType::None);
    Ok(splits.into_iter().map(|(word, ..)| word.into()).collect())
}

fn merge(
    mut trainer: BpeTrainer,
    texts: &[&str],
    words: impl Fn(&str) -> tokenizers::Result<Vec<String>> + Sync,
) -> tokenizers::Result<BPE> {
    let mut model = BPE::default();
    trainer.feed(texts.iter(), words)?;
    trainer.train(&mut model).map(|_| model)
}

/// BERT's kind of tokenizer, trained on the data's own texts.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Wordpiece {
    /// Whether case and accents are ignored.
    #[default(true)]
    lowercase: bool,
    #[serde(flatten)]
    training: Training,
}

impl Component for Wordpiece {
    const NAME: &'static str = "wordpiece";
    const SOURCE: &'static str = "Devlin et al. 2019, arXiv:1810.04805";
}

impl Wordpiece {
    fn learn(&self, texts: &[&str]) -> tokenizers::Result<tokenizers::Tokenizer> {
        let normalizer = bert_normalizer(self.lowercase);
        let words = |text: &str| {
            let mut text = PreTokenizedString::from(text);
            text.normalize(|part| normalizer.normalize(part))?;
            split(text, &BertPreTokenizer)
        };
        // The library numbers inner letters in a hash table's order, and breaks ties between merges by those
        // numbers. Given them beforehand, it repeats itself.
        let inner =
            |text: &&str| Ok(BTreeSet::from_iter(words(text)?.iter().flat_map(|word| word.chars().skip(1))));
        let letters: tokenizers::Result<_> =
            texts.par_iter().map(inner).try_reduce(BTreeSet::new, |a, b| Ok(&a | &b));
        let letters = letters?.into_iter().map(|letter| AddedToken::from(format!("##{letter}"), true));
        let trainer = self.training.trainer().continuing_subword_prefix("##".into());
        let trainer = trainer.special_tokens(Specials::BERT.added().chain(letters).collect());
        as_bert(WordPiece::from_bpe(&merge(trainer.build(), texts, words)?), normalizer)
    }
}

impl Tokenizer for Wordpiece {
    fn fit(&self, corpus: &Corpus, cache: &Cache, observer: &dyn Observer) -> Result<Box<dyn Vocabulary>> {
        self.training.fit((Self::NAME, self), (corpus, cache, observer), |texts| self.learn(texts))
    }

    fn load(&self, folder: &Path) -> Result<Box<dyn Vocabulary>> {
        Pieces::load(folder, self.training.max_tokens)
    }

    fn units(&self) -> Units {
        Units::Pieces
    }

    fn follow(&mut self, weights: Option<&Path>) -> Option<Problem> {
        weights.map(unfamiliar)
    }
}

/// RoBERTa's kind of tokenizer, trained on the data's own texts: cased byte-pair encoding over bytes.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Bpe {
    #[serde(flatten)]
    training: Training,
}

impl Component for Bpe {
    const NAME: &'static str = "bpe";
    const SOURCE: &'static str = "Sennrich et al. 2016, arXiv:1508.07909";
}

impl Bpe {
    fn learn(&self, texts: &[&str]) -> tokenizers::Result<tokenizers::Tokenizer> {
        let trainer = self.training.trainer().initial_alphabet(ByteLevel::alphabet().into_iter().collect());
        let trainer = trainer.special_tokens(Specials::ROBERTA.added().collect());
        as_roberta(merge(trainer.build(), texts, |text| split(text.into(), &byte_level()))?)
    }
}

impl Tokenizer for Bpe {
    fn fit(&self, corpus: &Corpus, cache: &Cache, observer: &dyn Observer) -> Result<Box<dyn Vocabulary>> {
        self.training.fit((Self::NAME, self), (corpus, cache, observer), |texts| self.learn(texts))
    }

    fn load(&self, folder: &Path) -> Result<Box<dyn Vocabulary>> {
        Pieces::load(folder, self.training.max_tokens)
    }

    fn units(&self) -> Units {
        Units::Pieces
    }

    fn follow(&mut self, weights: Option<&Path>) -> Option<Problem> {
        weights.map(unfamiliar)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn training_repeats_itself_where_most_merges_tie() {
        let text = Vec::from_iter((0..900).map(|index| crate::synth::word(index * 7, "ñx"))).join(" ");
        let training = || Training { max_vocabulary: 400, min_pair_count: 1, ..Training::default() };
        let learnt = || {
            let both = [
                Wordpiece { lowercase: false, training: training() }.learn(&[&text]),
                Bpe { training: training() }.learn(&[&text]),
            ];
            both.map(|tokenizer| Pieces::new(tokenizer.unwrap(), None).unwrap())
        };
        let first = learnt();
        for (again, first) in (0..4).flat_map(|_| learnt().into_iter().zip(&first)) {
            assert_eq!((again.tokens.len(), &again.json), (400, &first.json));
            assert!(!again.encode(&text).contains(&again.unknown()));
        }
    }
}
