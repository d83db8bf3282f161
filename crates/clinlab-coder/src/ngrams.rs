//! The word n-grams that each training note holds.

use clinlab_runs::{Observer, Phase};
use clinlab_spec::Result;
use foldhash::HashMap;

use crate::{data::TrainingSet, words::Gap};

const NONE: u32 = u32::MAX;

/// Every word, and every longer n-gram that two notes hold. A word's id is its own.
pub struct Ngrams {
    words: usize,
    /// For each longer n-gram, the n-gram before its last word, and that word.
    parts: Vec<[u32; 2]>,
    /// The distinct n-grams of each note, sorted.
    pub of_note: Vec<Vec<u32>>,
}

impl Ngrams {
    /// Counts n-grams of up to `longest` words, none of which crosses punctuation.
    pub fn count(set: &TrainingSet, longest: usize, observer: &dyn Observer) -> Result<Self> {
        let phase = Phase::begin(observer, "counting phrases", "texts", 2 * (longest - 1) * set.notes.len());
        // The n-gram of the current length that starts at each word. Only one that recurs is made longer.
        let mut starting: Vec<Vec<u32>> = set.notes.iter().map(|note| note.words.ids.clone()).collect();
        let mut all = Self {
            words: set.vocabulary_size(),
            parts: Vec::new(),
            of_note: starting.iter().map(|ids| distinct(ids)).collect(),
        };
        for added in 1..longest {
            let key = |note: usize, ids: &[u32], at: usize| {
                let (words, last) = (&set.notes[note].words, at + added);
                let follows = words.gaps.get(last) == Some(&Gap::Space);
                (follows && ids[at] != NONE && ids[at + 1] != NONE).then(|| [ids[at], words.ids[last]])
            };
            // The first note that holds each, and its id once a second note does.
            let mut found: HashMap<[u32; 2], [u32; 2]> = HashMap::default();
            for (note, ids) in starting.iter().enumerate() {
                for key in (0..ids.len()).filter_map(|at| key(note, ids, at)) {
                    let [first, id] = found.entry(key).or_insert([note as u32, NONE]);
                    if *first != note as u32 && *id == NONE {
                        *id = all.count_all() as u32;
                        all.parts.push(key);
                    }
                }
                phase.advance(1)?;
            }
            for (note, ids) in starting.iter_mut().enumerate() {
                for at in 0..ids.len() {
                    ids[at] = key(note, ids, at).map_or(NONE, |key| found[&key][1]);
                }
                all.of_note[note].extend(distinct(ids));
                all.of_note[note].shrink_to_fit();
                phase.advance(1)?;
            }
        }
        Ok(all)
    }

    /// The number of ids.
    pub fn count_all(&self) -> usize {
        self.words + self.parts.len()
    }

    pub fn is_word(&self, ngram: u32) -> bool {
        (ngram as usize) < self.words
    }

    pub fn words(&self, mut ngram: u32) -> Vec<u32> {
        let mut words = Vec::new();
        while !self.is_word(ngram) {
            let [before, last] = self.parts[ngram as usize - self.words];
            words.push(last);
            ngram = before;
        }
        words.push(ngram);
        words.reverse();
        words
    }

    /// How many of the `chosen` notes hold each n-gram.
    pub fn note_counts(&self, chosen: &[usize]) -> Vec<u32> {
        let mut counts = vec![0; self.count_all()];
        for &ngram in chosen.iter().flat_map(|&note| &self.of_note[note]) {
            counts[ngram as usize] += 1;
        }
        counts
    }
}

fn distinct(ids: &[u32]) -> Vec<u32> {
    let mut ids: Vec<u32> = ids.iter().copied().filter(|&id| id != NONE).collect();
    ids.sort_unstable();
    ids.dedup();
    ids.shrink_to_fit();
    ids
}
