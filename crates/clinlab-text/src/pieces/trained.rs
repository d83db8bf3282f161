//! Sub-word vocabularies learnt from the data's own texts.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::{
        Mutex,
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};

use clinlab_runs::{Cache, Digest, Observer, Phase};
use clinlab_spec::{Component, Error, Problem, Result};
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

use super::{Limits, Pieces, Specials, as_bert, as_roberta, bert_normalizer, byte_level};
use crate::{Split, SplitTexts, Tokenizer, Units, Vocabulary};

#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct TrainingOptions {
    /// Merging stops at this many pieces. Every character and special token is kept, even past it.
    #[default(30_000)]
    #[schemars(range(min = 1, max = 1_000_000))]
    max_vocabulary: usize,
    /// A pair that occurs fewer times than this is not merged.
    #[default(2)]
    #[schemars(range(min = 1))]
    min_pair_count: u64,
    #[serde(flatten)]
    limits: Limits,
    /// The texts to learn from.
    #[default(vec![Split::Train])]
    #[schemars(length(min = 1))]
    fit_on: Vec<Split>,
}

impl TrainingOptions {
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
        (corpus, cache, observer): (&dyn SplitTexts, &Cache, &dyn Observer),
        learn: impl Fn(&[&str]) -> Result<tokenizers::Tokenizer>,
    ) -> Result<Box<dyn Vocabulary>> {
        let texts = corpus.texts(&self.fit_on);
        let json: String =
            cache.value("vocabulary", &(options, Digest::of_texts(&texts)), observer, |_| {
                learn(&texts)?.to_string(false).map_err(cannot_train)
            })?;
        Pieces::boxed(json.parse(), cache.folder(), self.limits)
    }
}

fn wrong_tokenizer_problem(_weights: &Path) -> Problem {
    let message = "a tokenizer that is trained anew gives ids that the encoder's `weights` do not know";
    Problem::new("tokenizer.type", message, "write `tokenizer.type = \"pretrained\"`")
}

fn split(mut text: PreTokenizedString, by: &impl PreTokenizer) -> tokenizers::Result<Vec<String>> {
    by.pre_tokenize(&mut text)?;
    let splits = text.get_splits(OffsetReferential::Normalized, OffsetType::None);
    Ok(splits.into_iter().map(|(word, ..)| word.into()).collect())
}

fn cannot_train(cause: impl std::fmt::Display) -> Error {
    Error::failure(format!("cannot train the tokenizer: {cause}"))
}

fn count_words(
    trainer: &mut BpeTrainer,
    texts: &[&str],
    observer: &dyn Observer,
    words: impl Fn(&str) -> tokenizers::Result<Vec<String>> + Sync,
) -> Result<()> {
    let phase = Phase::begin(observer, "counting words", "texts", texts.len());
    trainer.feed(texts.iter().take_while(|_| phase.advance(1).is_ok()), words).map_err(cannot_train)?;
    observer.check_interrupted()
}

/// The library cannot be interrupted while it merges, so it works on threads of its own, which a stop leaves behind.
fn merge(trainer: BpeTrainer, observer: &dyn Observer) -> Result<BPE> {
    let phase = Phase::begin(observer, "merging word pieces", "vocabularies", 1);
    let threads = rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads());
    let (sender, receiver) = mpsc::channel();
    threads.build().map_err(cannot_train)?.spawn(move || {
        let mut model = BPE::default();
        _ = sender.send(trainer.train(&mut model).map(|_| model));
    });
    loop {
        phase.advance(0)?;
        let received = receiver.recv_timeout(Duration::from_millis(100));
        if !matches!(received, Err(RecvTimeoutError::Timeout)) {
            return received.map_err(cannot_train)?.map_err(cannot_train);
        }
    }
}

/// BERT's kind of tokenizer, trained on the data's own texts.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Wordpiece {
    /// Whether case and accents are ignored.
    #[default(true)]
    lowercase: bool,
    #[serde(flatten)]
    training: TrainingOptions,
}

impl Component for Wordpiece {
    const NAME: &'static str = "wordpiece";
    const SOURCE: &'static str = "Devlin et al. 2019, arXiv:1810.04805";
}

impl Wordpiece {
    fn learn(&self, texts: &[&str], observer: &dyn Observer) -> Result<tokenizers::Tokenizer> {
        let normalizer = bert_normalizer(self.lowercase);
        let mut trainer = self.training.trainer().continuing_subword_prefix("##".into()).build();
        // The library numbers inner letters in a hash table's order, and breaks ties between merges by those
        // numbers. Given them beforehand, it repeats itself.
        let inner_letters = Mutex::new(BTreeSet::new());
        count_words(&mut trainer, texts, observer, |text| {
            let mut text = PreTokenizedString::from(text);
            text.normalize(|part| normalizer.normalize(part))?;
            let words = split(text, &BertPreTokenizer)?;
            let own: BTreeSet<char> = words.iter().flat_map(|word| word.chars().skip(1)).collect();
            inner_letters.lock().expect("no holder panics").extend(own);
            Ok(words)
        })?;
        let letters = inner_letters.into_inner().expect("no holder panics").into_iter();
        let letters = letters.map(|letter| AddedToken::from(format!("##{letter}"), true));
        trainer.special_tokens = Specials::BERT.added().chain(letters).collect();
        as_bert(WordPiece::from_bpe(&merge(trainer, observer)?), normalizer).map_err(cannot_train)
    }
}

impl Tokenizer for Wordpiece {
    fn fit(
        &self,
        corpus: &dyn SplitTexts,
        cache: &Cache,
        observer: &dyn Observer,
    ) -> Result<Box<dyn Vocabulary>> {
        self.training.fit((Self::NAME, self), (corpus, cache, observer), |texts| self.learn(texts, observer))
    }

    fn load(&self, folder: &Path) -> Result<Box<dyn Vocabulary>> {
        Pieces::load(folder, self.training.limits)
    }

    fn units(&self) -> Units {
        Units::Pieces
    }

    fn follow(&mut self, weights: Option<&Path>) -> Option<Problem> {
        weights.map(wrong_tokenizer_problem)
    }
}

/// RoBERTa's kind of tokenizer, trained on the data's own texts: cased byte-pair encoding over bytes.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Bpe {
    #[serde(flatten)]
    training: TrainingOptions,
}

impl Component for Bpe {
    const NAME: &'static str = "bpe";
    const SOURCE: &'static str = "Sennrich et al. 2016, arXiv:1508.07909";
}

impl Bpe {
    fn learn(&self, texts: &[&str], observer: &dyn Observer) -> Result<tokenizers::Tokenizer> {
        let trainer = self.training.trainer().initial_alphabet(ByteLevel::alphabet().into_iter().collect());
        let mut trainer = trainer.special_tokens(Specials::ROBERTA.added().collect()).build();
        count_words(&mut trainer, texts, observer, |text| split(text.into(), &byte_level()))?;
        as_roberta(merge(trainer, observer)?).map_err(cannot_train)
    }
}

impl Tokenizer for Bpe {
    fn fit(
        &self,
        corpus: &dyn SplitTexts,
        cache: &Cache,
        observer: &dyn Observer,
    ) -> Result<Box<dyn Vocabulary>> {
        self.training.fit((Self::NAME, self), (corpus, cache, observer), |texts| self.learn(texts, observer))
    }

    fn load(&self, folder: &Path) -> Result<Box<dyn Vocabulary>> {
        Pieces::load(folder, self.training.limits)
    }

    fn units(&self) -> Units {
        Units::Pieces
    }

    fn follow(&mut self, weights: Option<&Path>) -> Option<Problem> {
        weights.map(wrong_tokenizer_problem)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use clinlab_runs::{Report, Silent};
    use clinlab_spec::ErrorKind;

    use super::*;

    /// Asks for a stop once the named work has begun.
    struct StopsIn(&'static str, AtomicBool);

    impl Observer for StopsIn {
        fn report(&self, report: Report) {
            if matches!(report, Report::Began { work, .. } if work == self.0) {
                self.1.store(true, Ordering::Relaxed);
            }
        }

        fn stop_requested(&self) -> bool {
            self.1.load(Ordering::Relaxed)
        }
    }

    #[test]
    fn training_stops_on_request_in_either_phase() {
        for work in ["counting words", "merging word pieces"] {
            let (observer, texts) = (StopsIn(work, false.into()), ["fever and cough", "no fever"]);
            assert_eq!(
                Wordpiece::default().learn(&texts, &observer).unwrap_err().kind(),
                ErrorKind::Interrupted
            );
        }
    }

    #[test]
    fn training_repeats_itself_where_most_merges_tie() {
        let text = (0..900).map(|index| crate::invented_word(index * 7, "ñx")).collect::<Vec<_>>().join(" ");
        let training =
            || TrainingOptions { max_vocabulary: 400, min_pair_count: 1, ..TrainingOptions::default() };
        let learnt = || {
            let both = [
                Wordpiece { lowercase: false, training: training() }.learn(&[&text], &Silent),
                Bpe { training: training() }.learn(&[&text], &Silent),
            ];
            both.map(|tokenizer| Pieces::new(tokenizer.unwrap(), Limits::default()).unwrap())
        };
        let first = learnt();
        for (again, first) in (0..4).flat_map(|_| learnt().into_iter().zip(&first)) {
            assert_eq!((again.tokens.len(), &again.json), (400, &first.json));
            assert!(!again.encode(&text).contains(&again.unknown()));
        }
    }
}
