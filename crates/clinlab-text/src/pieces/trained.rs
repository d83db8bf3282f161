//! Sub-word vocabularies learnt from the data's own texts.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

use clinlab_runs::{Cache, Observer, Phase};
use clinlab_spec::{Component, Error, Problem, Result};
use compact_str::CompactString;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use tokenizers::{
    AddedToken, Normalizer, OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer,
    models::{
        bpe::{BPE, BpeTrainer, BpeTrainerBuilder},
        wordpiece::WordPiece,
    },
    pre_tokenizers::{bert::BertPreTokenizer, byte_level::ByteLevel},
};

use super::{
    Limits, Pieces, Specials, as_bert, as_roberta, bert_normalizer, byte_level,
    word_cache::{RunStarts, independent_runs},
};
use crate::{Split, SplitTexts, Tokenizer, Units, Vocabulary};

type WordCounts = ahash::AHashMap<CompactString, u64>;

#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct TrainingOptions {
    /// Merging stops when the vocabulary has this many subword tokens. Every character and special token is kept, even
    /// if that exceeds the limit.
    #[default(30_000)]
    #[schemars(range(min = 1, max = 1_000_000))]
    max_vocabulary: usize,
    /// A pair of subword tokens that occurs fewer times than this is not merged.
    #[default(2)]
    #[schemars(range(min = 1))]
    min_pair_count: u64,
    #[serde(flatten)]
    limits: Limits,
    /// The splits whose texts the tokenizer is trained on.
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
        let json: String =
            cache.value("vocabulary", &(options, corpus.digest(&self.fit_on)), observer, |_| {
                learn(&corpus.texts(&self.fit_on))?.to_string(false).map_err(cannot_train)
            })?;
        Pieces::boxed(json.parse(), cache.folder(), self.limits)
    }
}

fn wrong_tokenizer_problem(_weights: &Path) -> Problem {
    let message =
        "a newly trained tokenizer gives token ids that do not match the encoder's pretrained `weights`";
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

/// How often each word occurs. `words` divides a run of text, and is asked once about each distinct one.
fn count_words(
    texts: &[&str],
    observer: &dyn Observer,
    words: impl Fn(&str) -> tokenizers::Result<Vec<String>> + Sync,
) -> Result<WordCounts> {
    const BLOCK: usize = 256;
    let phase = Phase::begin(observer, "counting words", "texts", texts.len());
    let count_runs = |mut runs: foldhash::HashMap<_, u64>, texts: &[&'_ str]| {
        let all = texts.iter().flat_map(|text| independent_runs(text, RunStarts::AnyWhitespace));
        all.for_each(|run| match runs.get_mut(run) {
            Some(count) => *count += 1,
            None => _ = runs.insert(CompactString::from(run), 1),
        });
        phase.advance(texts.len()).map(|()| runs)
    };
    let mut counts = WordCounts::default();
    // Runs hold punctuation and numbers, so there are many more of them than of words.
    for texts in texts.chunks(BLOCK * 64 * rayon::current_num_threads()) {
        let parts = texts.par_chunks(BLOCK).try_fold(Default::default, count_runs);
        let runs = parts.try_reduce(Default::default, |mut runs, more| {
            more.into_iter().for_each(|(run, count)| *runs.entry(run).or_default() += count);
            Ok(runs)
        })?;
        let divided =
            runs.into_par_iter().map(|(run, count)| Ok((words(&run).map_err(cannot_train)?, count)));
        for (words, count) in divided.collect::<Result<Vec<_>>>()? {
            words.into_iter().for_each(|word| *counts.entry(word.into()).or_default() += count);
        }
    }
    Ok(counts)
}

/// The library cannot be interrupted while it merges, so it works on threads of its own, which a stop leaves behind.
fn merge(trainer: BpeTrainer, counts: WordCounts, observer: &dyn Observer) -> Result<BPE> {
    let phase = Phase::begin(observer, "merging subword tokens", "vocabularies", 1);
    let threads = rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads());
    let (sender, receiver) = mpsc::channel();
    threads.build().map_err(cannot_train)?.spawn(move || {
        let mut model = BPE::default();
        _ = sender.send(trainer.do_train(&counts, &mut model).map(|_| model));
    });
    loop {
        phase.advance(0)?;
        let received = receiver.recv_timeout(Duration::from_millis(100));
        if !matches!(received, Err(RecvTimeoutError::Timeout)) {
            return received.map_err(cannot_train)?.map_err(cannot_train);
        }
    }
}

/// A WordPiece tokenizer like BERT's, trained on the dataset's own texts.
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
        let counts = count_words(texts, observer, |text| {
            let mut text = PreTokenizedString::from(text);
            text.normalize(|part| normalizer.normalize(part))?;
            split(text, &BertPreTokenizer)
        })?;
        // The library numbers inner letters in a hash table's order, and breaks ties between merges by those
        // numbers. Given them beforehand, it repeats itself.
        let letters: BTreeSet<char> = counts.keys().flat_map(|word| word.chars().skip(1)).collect();
        let letters = letters.into_iter().map(|letter| AddedToken::from(format!("##{letter}"), true));
        trainer.special_tokens = Specials::BERT.added().chain(letters).collect();
        as_bert(WordPiece::from_bpe(&merge(trainer, counts, observer)?), normalizer).map_err(cannot_train)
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

/// A cased, byte-level BPE tokenizer like RoBERTa's, trained on the dataset's own texts.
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
        let trainer = trainer.special_tokens(Specials::ROBERTA.added().collect()).build();
        let counts = count_words(texts, observer, |text| split(text.into(), &byte_level()))?;
        as_roberta(merge(trainer, counts, observer)?).map_err(cannot_train)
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
        for work in ["counting words", "merging subword tokens"] {
            let (observer, texts) = (StopsIn(work, false.into()), ["fever and cough", "no fever"]);
            assert_eq!(
                Wordpiece::default().learn(&texts, &observer).unwrap_err().kind(),
                ErrorKind::Interrupted
            );
        }
    }

    #[test]
    fn remembering_words_changes_no_token() {
        use rand::seq::IndexedRandom;
        let parts = "a|B|fever|'s|'|2|.|,|é|e\u{301}|\u{301}|发|Σ| |  |\n|\r\n|\t|\u{b}|\u{a0}|\0|[MASK]|<mask>|</s>|<|##";
        let (parts, rng) = (Vec::from_iter(parts.split('|')), &mut clinlab_runs::random(0, "texts", 0));
        let texts: Vec<String> =
            (0..1500).map(|_| (0..12).map(|_| *parts.choose(rng).unwrap()).collect()).collect();
        let texts = Vec::from_iter(texts.iter().map(String::as_str));
        let bpe = Bpe { training: TrainingOptions::default() }.learn(&texts, &Silent).unwrap();
        let (mut with_prefix, mut as_modernbert) = (bpe.clone(), bpe.clone());
        with_prefix.with_pre_tokenizer(Some(byte_level().add_prefix_space(true)));
        as_modernbert.with_normalizer(Some(tokenizers::normalizers::NFC)).unwrap();
        as_modernbert.add_tokens([AddedToken::from("  ", false)]).unwrap();
        for tokenizer in
            [Wordpiece::default().learn(&texts, &Silent).unwrap(), bpe, with_prefix, as_modernbert]
        {
            let pieces = Pieces::new(tokenizer, Limits::default()).unwrap();
            assert!(pieces.word_cache.is_some());
            for text in &texts {
                assert_eq!(pieces.encode(text), pieces.encode_whole(text), "{text:?}");
            }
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
