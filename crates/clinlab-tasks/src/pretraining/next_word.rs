//! The `language-model` task.

use std::{cmp::Reverse, collections::HashMap};

use bytemuck::{Pod, Zeroable};
use clinlab_data::{Example, ExampleSchema};
use clinlab_mapped::{ArrayWriter, MappedVec};
use clinlab_models::{LmSample, Pretraining};
use clinlab_runs::{Observer, Phase, Silent, map_in_blocks};
use clinlab_spec::{Component, Problem, Result, Spec};
use clinlab_text::{Spelling, Vocabulary};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{
    LmDataset, LmNotes, LmPrediction, Measure, OutputVocabulary, PretrainingMethod, SentenceOptions,
    components::PretrainingPipeline, totals::LmTotals,
};
use crate::{Detail, Language, Pipeline, Task};

/// The first answers. None is a word, since a word with punctuation in it is a single character.
const SPECIAL: [&str; 3] = ["<UNK>", "<S>", "</S>"];
const UNKNOWN: u32 = 0;
const START: u32 = 1;
const END: u32 = 2;

/// Pretrains an `elmo` encoder as a forward and a backward language model.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NextWord {
    /// The maximum number of words in a sequence. A sequence holds whole sentences where possible.
    #[default(64)]
    #[schemars(range(min = 1, max = 8192))]
    length: usize,
    /// The size of the output vocabulary. The model predicts this many of the most frequent words, and treats all other
    /// words as one unknown word. Pretrained `weights` keep their own output vocabulary.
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

/// One sample.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SequenceRecord {
    /// Where its letters end. They begin where those of the one before end.
    end: usize,
    note: u32,
    words: u32,
}

struct SpeltSequences {
    answers: HashMap<String, u32>,
    /// All sequences, end to end. Ids are kept short, since there is one for each letter.
    letters: MappedVec<u16>,
    sequences: MappedVec<SequenceRecord>,
    /// For each note.
    dropped_numbers: MappedVec<u32>,
}

impl LmDataset for SpeltSequences {
    fn samples(&self) -> usize {
        self.sequences.len()
    }

    fn note(&self, index: usize) -> usize {
        self.sequences[index].note as usize
    }

    fn length(&self, index: usize) -> usize {
        // A word is guessed twice, and each guess costs far more than a masked model's token.
        2 * self.answers(index)
    }

    fn answers(&self, index: usize) -> usize {
        2 * (self.sequences[index].words as usize + 1)
    }

    fn dropped_numbers(&self, note: usize) -> usize {
        self.dropped_numbers[note] as usize
    }

    fn sample(&self, index: usize, _: Option<u64>) -> LmSample {
        let start = index.checked_sub(1).map_or(0, |before| self.sequences[before].end);
        let tokens: Vec<_> =
            self.letters[start..self.sequences[index].end].iter().copied().map(u32::from).collect();
        let schema = |word| self.answers.get(&Spelling::decode(word)).copied().unwrap_or(UNKNOWN);
        let words: Vec<_> = Spelling::words_in(&tokens).map(schema).collect();
        LmSample { answers: [&words[..], &[END, START], &words].concat(), tokens, ..LmSample::default() }
    }
}

impl NextWord {
    /// The number of words in each of a note's sequences, with their letters.
    fn sequences_of(&self, text: &str, vocabulary: &dyn Vocabulary) -> Vec<(usize, Vec<u16>)> {
        let mut sequences: Vec<(usize, Vec<u16>)> = Vec::new();
        for sentence in self.reading.sentences(text) {
            let letters = vocabulary.encode(&sentence);
            for words in Vec::from_iter(Spelling::words_in(&letters)).chunks(self.length) {
                let letters = words.iter().copied().flatten().map(|&id| id as u16);
                match sequences.last_mut() {
                    Some((count, so_far)) if *count + words.len() <= self.length => {
                        *count += words.len();
                        so_far.extend(letters);
                    }
                    _ => sequences.push((words.len(), letters.collect())),
                }
            }
        }
        sequences
    }

    /// The `max_vocabulary` commonest words of `notes`.
    fn commonest_words(
        &self,
        notes: &[&Example],
        vocabulary: &dyn Vocabulary,
        observer: &dyn Observer,
    ) -> Result<Vec<String>> {
        let phase = Phase::begin(observer, "counting words", "notes", notes.len());
        let words_of = |note: &&Example| {
            let sentences =
                self.reading.sentences(&note.text).into_iter().map(|sentence| vocabulary.encode(&sentence));
            Vec::from_iter(
                sentences
                    .flat_map(|letters| Vec::from_iter(Spelling::words_in(&letters).map(Spelling::decode))),
            )
        };
        let mut counts = HashMap::<String, usize>::new();
        map_in_blocks(
            notes,
            |note| note.text.len(),
            phase,
            words_of,
            |words| {
                words.into_iter().for_each(|word| *counts.entry(word).or_default() += 1);
                Ok(())
            },
        )?;
        let mut ranked: Vec<_> = counts.into_iter().map(|(word, count)| (Reverse(count), word)).collect();
        ranked.sort_unstable();
        Ok(ranked.into_iter().take(self.max_vocabulary).map(|(_, word)| word).collect())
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
        notes: &LmNotes,
        vocabulary: &dyn Vocabulary,
        observer: &dyn Observer,
    ) -> Result<Vec<String>> {
        let settings = (&self.reading, self.max_vocabulary, vocabulary.digest());
        let (words, []) = notes.arrays("words", settings, observer, |_, observer| {
            self.commonest_words(&notes.examples, vocabulary, observer)
        })?;
        Ok(SPECIAL.map(String::from).into_iter().chain(words).collect())
    }

    fn dataset(
        &self,
        notes: &LmNotes,
        OutputVocabulary { vocabulary, words }: OutputVocabulary,
        _: Option<u64>,
        observer: &dyn Observer,
    ) -> Result<Box<dyn LmDataset>> {
        let write = |[letters, records, dropped]: &mut [ArrayWriter; 3], observer: &dyn Observer| {
            let (phase, mut note) = (Phase::begin(observer, "tokenizing", "notes", notes.examples.len()), 0);
            let one = |note: &&Example| {
                (self.sequences_of(&note.text, vocabulary), self.reading.dropped_numbers(&note.text))
            };
            map_in_blocks(
                &notes.examples,
                |note| note.text.len(),
                phase,
                one,
                |(sequences, dropped_numbers)| {
                    for (words, own) in sequences {
                        letters.extend(&own)?;
                        records.push(SequenceRecord {
                            end: letters.bytes() / size_of::<u16>(),
                            note,
                            words: words as u32,
                        })?;
                    }
                    note += 1;
                    dropped.push(dropped_numbers)
                },
            )
        };
        let settings = (&self.reading, self.length, vocabulary.digest());
        let ((), [letters, records, dropped]) = notes.arrays("letters", settings, observer, write)?;
        Ok(Box::new(SpeltSequences {
            answers: words.iter().cloned().zip(0..).collect(),
            letters: letters.cast(),
            sequences: records.cast(),
            dropped_numbers: dropped.cast(),
        }))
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
        let dataset = self.dataset(
            &LmNotes::uncached([note]),
            OutputVocabulary { vocabulary: model.vocabulary, words },
            None,
            &Silent,
        )?;
        Ok(LmPrediction::NextWord(
            LmTotals::by_note(&*dataset, 1, model, &Silent)?[0].scores(&self.measures()),
        ))
    }
}
