//! The coder: matchers that propose mentions, and trees that score those and then the labels.

use std::{collections::BTreeSet, sync::OnceLock};

use clinlab_runs::{Observer, Phase, map_with_progress, random};
use clinlab_spec::Result;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    CoderOptions, Label, LabelledText, ListedPhrase, ScoredLabel, ScoredNote,
    candidates::{Candidate, Proposals},
    data::TrainingSet,
    edits::EditCosts,
    matchers::{Companions, Indexes, LabelFacts, MatcherInputs, Matchers},
    mentions::Reader,
    ngrams::Ngrams,
    options::Part,
    scored::choose_evidence,
    similar::{SimilarWords, SpellingIndexes, learn_title_spelling},
    stacking::{HeldOut, Stack},
    words::{Vocabulary, Words, word_bytes},
};

/// The trees learn from held-out notes of about this many words in all, which bounds their time and memory.
const MOST_HELD_OUT_WORDS: usize = 500_000;
/// A less probable label is given no evidence.
const LEAST_EXPLAINED: f32 = 0.01;

/// A trained coder.
#[derive(Serialize, Deserialize)]
pub struct Coder {
    vocabulary: Vocabulary,
    labels: Vec<LabelFacts>,
    title_spelling: EditCosts,
    matchers: Matchers,
    stack: Stack,
    #[serde(skip)]
    indexes: OnceLock<(Indexes, SpellingIndexes)>,
}

/// One fold's held-out notes with what was proposed for each.
struct Fold {
    notes: Vec<(usize, Proposals)>,
    companions: Companions,
}

/// The held-out notes of each fold, sorted. Of a large training set, only the first folds are used.
fn draw_folds(set: &TrainingSet, folds: usize, seed: u64) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..set.notes.len()).collect();
    order.shuffle(&mut random(seed, "folds", 0));
    let mut words = 0;
    let used = order.iter().take_while(|&&note| {
        let has_room = words < MOST_HELD_OUT_WORDS;
        words += set.notes[note].words.ids.len();
        has_room
    });
    let mut all: Vec<Vec<usize>> =
        order[..used.count()].chunks(order.len().div_ceil(folds)).map(Vec::from).collect();
    all.iter_mut().for_each(|fold| fold.sort_unstable());
    all
}

fn read_fold(
    inputs: &MatcherInputs,
    labels: &[LabelFacts],
    held_out: &[usize],
    observer: &dyn Observer,
) -> Result<Fold> {
    let &MatcherInputs { set, similar, .. } = inputs;
    let chosen: Vec<usize> =
        (0..set.notes.len()).filter(|note| held_out.binary_search(note).is_err()).collect();
    let matchers = Matchers::fit(inputs, &chosen, observer)?;
    let indexes = matchers.indexes(labels);
    let reader =
        Reader { matchers: &matchers, indexes: &indexes, labels, similar, stems: set.vocabulary.stems() };
    let read = |&note: &usize| {
        observer.check_interrupted()?;
        Ok((note, Proposals::new(reader.read(&set.notes[note].words), &matchers, labels)))
    };
    Ok(Fold { notes: held_out.par_iter().map(read).collect::<Result<_>>()?, companions: matchers.companions })
}

fn title_words(labels: &[LabelFacts]) -> BTreeSet<u32> {
    labels.iter().flat_map(|label| &label.titles).flatten().copied().collect()
}

impl Coder {
    /// Trains a coder of `labels` on at least two `texts`. `seed` draws the folds and the trees' samples.
    pub fn fit(
        texts: &[LabelledText],
        labels: &[Label],
        options: &CoderOptions,
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let set = TrainingSet::new(texts, labels, observer)?;
        let ngrams = Ngrams::count(&set, options.phrases.max_words, observer)?;
        let facts = |(label, titles): (&Label, &Vec<_>)| LabelFacts {
            category: label.category,
            has_children: label.has_children,
            titles: titles.clone(),
        };
        let labels: Vec<_> = labels.iter().zip(&set.titles).map(facts).collect();
        let (every, stems) = (Vec::from_iter(0..texts.len()), set.vocabulary.stems());
        let (note_counts, title_words) = (&ngrams.note_counts(&every)[..stems.len()], title_words(&labels));
        let title_spelling = match options.has(Part::Alignment) {
            true => learn_title_spelling(stems, note_counts, &title_words),
            false => EditCosts::default(),
        };
        let spelling = SpellingIndexes::new(stems, note_counts, title_words, title_spelling.clone());
        let similar = SimilarWords::of(set.notes.iter().map(|note| &note.words), stems, &spelling);
        let inputs = MatcherInputs { set: &set, ngrams: &ngrams, similar: &similar, options };

        let held_out = draw_folds(&set, options.folds, seed);
        let phase = Phase::begin(observer, "cross-validating", "folds", held_out.len());
        let mut folds = Vec::new();
        // Two at a time keep the threads busy, and bound the memory.
        for pair in held_out.chunks(2) {
            folds.extend(
                pair.par_iter()
                    .map(|fold| read_fold(&inputs, &labels, fold, observer))
                    .collect::<Result<Vec<_>>>()?,
            );
            phase.advance(pair.len())?;
        }
        drop(phase);
        let mut notes = Vec::new();
        for Fold { notes: own, companions } in &folds {
            notes.extend(own.iter().map(|(note, proposals)| HeldOut {
                note: &set.notes[*note],
                proposals,
                companions,
            }));
        }
        let stack = Stack::fit(&notes, seed, observer)?;
        let matchers = Matchers::fit(&inputs, &every, observer)?;
        Ok(Self {
            vocabulary: set.vocabulary,
            labels,
            title_spelling,
            matchers,
            stack,
            indexes: OnceLock::new(),
        })
    }

    /// The likely labels of each of `texts`.
    pub fn score(&self, texts: &[&str], observer: &dyn Observer) -> Result<Vec<ScoredNote>> {
        let (indexes, spelling) = self.indexes.get_or_init(|| {
            (
                self.matchers.indexes(&self.labels),
                SpellingIndexes::new(
                    self.vocabulary.stems(),
                    &self.matchers.word_counts,
                    title_words(&self.labels),
                    self.title_spelling.clone(),
                ),
            )
        });
        let (words, stems) = self.vocabulary.encode_new(texts);
        let similar = SimilarWords::of(words.iter(), &stems, spelling);
        let reader = Reader {
            matchers: &self.matchers,
            indexes,
            labels: &self.labels,
            similar: &similar,
            stems: &stems,
        };
        let notes: Vec<_> = texts.iter().zip(words).collect();
        map_with_progress(&notes, "scoring", "texts", observer, |(text, words)| {
            self.score_note(&reader, text, words)
        })
    }

    fn score_note(&self, reader: &Reader, text: &str, words: &Words) -> ScoredNote {
        let proposals = Proposals::new(reader.read(words), &self.matchers, &self.labels);
        let probabilities: Vec<f32> =
            proposals.mentions.iter().map(|it| self.stack.mention_probability(it)).collect();
        let bytes = word_bytes(text);
        let scored_mention = |at: usize| {
            let mention = &proposals.mentions[at];
            (mention.positions.clone(), self.stack.evidence_probability(mention).unwrap_or(probabilities[at]))
        };
        let scored = |Candidate { label, features, mentions }| {
            let probability = self.stack.label_probability(&features);
            let mentions =
                mentions.into_iter().filter(|_| probability >= LEAST_EXPLAINED).map(scored_mention);
            ScoredLabel {
                label: label as usize,
                probability,
                evidence: choose_evidence(mentions.collect(), &bytes),
            }
        };
        let labels =
            proposals.candidates(&probabilities, &self.matchers.companions).into_iter().map(scored).collect();
        ScoredNote { words: words.ids.len(), known_words: self.vocabulary.count_known(words), labels }
    }

    /// The phrases that the coder matches, beside the titles.
    pub fn phrases(&self) -> Vec<ListedPhrase<'_>> {
        self.matchers.lexicon.list()
    }
}
