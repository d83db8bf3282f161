//! The `language-model` task.

use std::{cmp::Reverse, collections::HashMap};

use clinlab_data::{Example, ExampleSchema};
use clinlab_models::{LmSample, Pretraining};
use clinlab_runs::{Observer, Phase, Silent};
use clinlab_spec::{Component, Problem, Result, Spec};
use clinlab_text::{Spelling, Vocabulary};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{
    LmDataset, LmPrediction, Measure, OutputVocabulary, PretrainingMethod, SentenceOptions,
    components::PretrainingPipeline, totals::LmTotals,
};
use crate::{Detail, Language, Pipeline, Task};

/// The first answers. None is a word, since a word with punctuation in it is a single character.
const SPECIAL: [&str; 3] = ["<UNK>", "<S>", "</S>"];
const UNKNOWN: u32 = 0;
const START: u32 = 1;
const END: u32 = 2;

/// Pretrains an `elmo` encoder to predict each word from those before it, and from those after it.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NextWord {
    /// The most words in a sequence, which holds whole sentences where it can.
    #[default(64)]
    #[schemars(range(min = 1, max = 8192))]
    length: usize,
    /// The model predicts this many of the commonest words, and all others as one. Pretrained `weights` keep their own.
    #[default(20_000)]
    #[schemars(range(min = 1, max = 1_000_000))]
    max_vocabulary: usize,
    #[serde(flatten)]
    reading: SentenceOptions,
}

impl Component for NextWord {
    const NAME: &'static str = "language-model";
    const VERSION: u32 = 2;
    const SOURCE: &'static str = "Peters et al. 2018, arXiv:1802.05365";
}

impl Task for NextWord {
    fn schema(&self) -> ExampleSchema {
        ExampleSchema::TEXT
    }

    fn assemble(&self, spec: &mut Spec) -> Option<Box<dyn Pipeline>> {
        PretrainingPipeline::assemble(spec, |most| match most {
            Some(Pretraining::NextWord) => Ok(self.clone()),
            _ => Err(Problem::new(
                "encoder.type",
                "this encoder cannot predict the next word",
                "choose `elmo`",
            )),
        })
    }
}

struct Sequences {
    answers: HashMap<String, u32>,
    /// Each sequence with its note and its number of words. Ids are kept short, since there is one for each letter.
    all: Vec<(usize, usize, Vec<u16>)>,
}

impl LmDataset for Sequences {
    fn contents(&self) -> Vec<(usize, usize)> {
        // A word is guessed twice, and each guess costs far more than a masked model's token.
        self.all.iter().map(|&(note, words, _)| (note, 4 * (words + 1))).collect()
    }

    fn answers(&self, index: usize) -> usize {
        2 * (self.all[index].1 + 1)
    }

    fn sample(&self, index: usize, _: Option<u64>) -> LmSample {
        let tokens: Vec<_> = self.all[index].2.iter().copied().map(u32::from).collect();
        let schema = |word| self.answers.get(&Spelling::decode(word)).copied().unwrap_or(UNKNOWN);
        let words: Vec<_> = Spelling::words_in(&tokens).map(schema).collect();
        LmSample { answers: [&words[..], &[END, START], &words].concat(), tokens, ..LmSample::default() }
    }
}

impl PretrainingMethod for NextWord {
    fn reading(&self) -> &SentenceOptions {
        &self.reading
    }

    fn pretraining(&self) -> Pretraining {
        Pretraining::NextWord
    }

    fn measures(&self) -> Vec<Measure> {
        vec![
            ("perplexity", false, |totals| totals.0[0].loss().exp()),
            ("word_accuracy", true, |totals| totals.0[0].accuracy()),
        ]
    }

    fn words(
        &self,
        notes: &[&Example],
        vocabulary: &dyn Vocabulary,
        observer: &dyn Observer,
    ) -> Result<Vec<String>> {
        let phase = Phase::begin(observer, "counting words", "notes", notes.len());
        let mut counts = HashMap::<String, usize>::new();
        for note in notes {
            for sentence in self.reading.sentences(&note.text) {
                observer.check_interrupted()?;
                for word in Spelling::words_in(&vocabulary.encode(&sentence)) {
                    *counts.entry(Spelling::decode(word)).or_default() += 1;
                }
            }
            phase.advance(1)?;
        }
        let mut ranked: Vec<_> = counts.into_iter().map(|(word, count)| (Reverse(count), word)).collect();
        ranked.sort_unstable();
        Ok(SPECIAL
            .map(String::from)
            .into_iter()
            .chain(ranked.into_iter().take(self.max_vocabulary).map(|(_, word)| word))
            .collect())
    }

    fn dataset(
        &self,
        notes: &[&Example],
        OutputVocabulary { vocabulary, words }: OutputVocabulary,
        _: Option<u64>,
        observer: &dyn Observer,
    ) -> Result<Box<dyn LmDataset>> {
        let phase = Phase::begin(observer, "tokenizing", "notes", notes.len());
        let mut all: Vec<(usize, usize, Vec<u16>)> = Vec::new();
        for (note, example) in notes.iter().enumerate() {
            for sentence in self.reading.sentences(&example.text) {
                observer.check_interrupted()?;
                let letters = vocabulary.encode(&sentence);
                for words in Vec::from_iter(Spelling::words_in(&letters)).chunks(self.length) {
                    let letters = words.iter().copied().flatten().map(|&id| id as u16);
                    match all.last_mut() {
                        Some((own, count, so_far)) if *own == note && *count + words.len() <= self.length => {
                            *count += words.len();
                            so_far.extend(letters);
                        }
                        _ => all.push((note, words.len(), letters.collect())),
                    }
                }
            }
            phase.advance(1)?;
        }
        Ok(Box::new(Sequences { answers: words.iter().cloned().zip(0..).collect(), all }))
    }

    fn predict(
        &self,
        note: &Example,
        model: Language,
        words: &[String],
        _: Detail,
        observer: &dyn Observer,
    ) -> Result<LmPrediction> {
        // The caller shows the progress through the notes.
        observer.check_interrupted()?;
        let dataset =
            self.dataset(&[note], OutputVocabulary { vocabulary: model.vocabulary, words }, None, &Silent)?;
        Ok(LmPrediction::NextWord(
            LmTotals::by_note(&*dataset, 1, model, &Silent)?[0].scores(&self.measures()),
        ))
    }
}
