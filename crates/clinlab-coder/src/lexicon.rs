//! Phrases with the labels that they speak for, and where they stand in a note.

use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{ListedPhrase, PhraseSource, data::TrainingSet};

/// How many training notes hold a phrase, and how many of those have its label.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    pub notes: u32,
    pub hits: u32,
}

impl Counts {
    /// The share of hits, as if `strength` more notes had the share `prior`.
    pub fn precision(self, prior: f32, strength: f32) -> f32 {
        (self.hits as f32 + prior * strength) / (self.notes as f32 + strength)
    }
}

/// A phrase of one label.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    pub words: Vec<u32>,
    pub label: u32,
    /// How many evidence spans are this phrase.
    pub spans: u32,
    /// The posterior that mining gave it, or 0.
    pub mined: f32,
    /// How many notes it explained there.
    pub explained: u32,
    /// If it is a title: the precision that is assumed before any note holds it. Otherwise 0.
    pub title_prior: f32,
    /// The phrase as it was first met. Only the lexicon that is stored has this.
    pub text: String,
    /// Of the notes in which it stands outside any longer phrase.
    pub alone: Counts,
    /// Of the notes in which it stands only inside longer phrases.
    pub nested: Counts,
    /// How many of all those have a label of the same category.
    pub category_hits: u32,
}

impl Entry {
    pub fn counts(&self) -> Counts {
        Counts { notes: self.alone.notes + self.nested.notes, hits: self.alone.hits + self.nested.hits }
    }

    /// How sure it is that the phrase names the label.
    pub fn confidence(&self) -> f32 {
        if self.spans > 0 || self.title_prior > 0.0 { 1.0 } else { self.mined }
    }

    /// The probability of the label in a note that holds the phrase.
    pub fn probability(&self, is_nested: bool) -> f32 {
        let overall =
            self.counts().precision(if self.title_prior > 0.0 { self.title_prior } else { 0.3 }, 0.75);
        let own = if is_nested {
            self.nested.precision(0.5 * overall, 1.0)
        } else {
            self.alone.precision(overall, 1.0)
        };
        // A phrase that explains many notes is as good as its counts, even if another explains them as well.
        own * self.confidence().powf(1.0 / self.explained.max(1) as f32)
    }
}

/// One place where a phrase stands.
pub struct Match {
    pub positions: Range<usize>,
    /// The entries of the phrase.
    pub entries: Range<usize>,
    /// Whether the place lies inside that of a longer phrase, which surely names a label.
    pub is_nested: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<Entry>", into = "Vec<Entry>")]
pub struct Lexicon {
    /// Sorted by their words.
    pub entries: Vec<Entry>,
    /// A trie, from a node and a word to the next node. The root is node 0.
    edges: HashMap<[u32; 2], u32>,
    /// The entries whose phrase ends at each node.
    nodes: Vec<Range<usize>>,
}

impl From<Lexicon> for Vec<Entry> {
    fn from(lexicon: Lexicon) -> Self {
        lexicon.entries
    }
}

impl From<Vec<Entry>> for Lexicon {
    fn from(entries: Vec<Entry>) -> Self {
        let (mut edges, mut nodes, mut start) = (HashMap::default(), vec![Range::default()], 0);
        for alike in entries.chunk_by(|a, b| a.words == b.words) {
            let mut node = 0;
            for &word in &alike[0].words {
                node = *edges.entry([node, word]).or_insert_with(|| {
                    nodes.push(0..0);
                    nodes.len() as u32 - 1
                });
            }
            nodes[node as usize] = start..start + alike.len();
            start += alike.len();
        }
        Self { entries, edges, nodes }
    }
}

impl Lexicon {
    /// Every phrase.
    pub fn list(&self) -> Vec<ListedPhrase<'_>> {
        let mut all = Vec::new();
        for entry in &self.entries {
            let Counts { notes, hits } = entry.counts();
            let sources = [
                (PhraseSource::Labels, entry.mined > 0.0),
                (PhraseSource::Spans, entry.spans > 0),
                (PhraseSource::Titles, entry.title_prior > 0.0),
            ];
            let sources =
                sources.into_iter().filter_map(|(source, is_one)| is_one.then_some(source)).collect();
            all.push(ListedPhrase {
                label: entry.label as usize,
                text: &entry.text,
                probability: entry.probability(false),
                notes,
                hits,
                sources,
            });
        }
        all
    }

    /// Every place where a phrase stands among `words`, from the left, and at one start from the longest.
    pub fn find(&self, words: &[u32]) -> Vec<Match> {
        let (mut found, mut covered_to) = (Vec::new(), 0);
        for start in 0..words.len() {
            let (before, mut node) = (found.len(), 0);
            for (end, &word) in (start + 1..).zip(&words[start..]) {
                let Some(&next) = self.edges.get(&[node, word]) else { break };
                node = next;
                let entries = self.nodes[node as usize].clone();
                found.extend((!entries.is_empty()).then_some(Match {
                    positions: start..end,
                    entries,
                    is_nested: false,
                }));
            }
            found[before..].reverse();
            for Match { positions, entries, is_nested } in &mut found[before..] {
                *is_nested = positions.end <= covered_to;
                if self.entries[entries.clone()].iter().any(|entry| entry.confidence() > 0.5) {
                    covered_to = covered_to.max(positions.end);
                }
            }
        }
        found
    }

    /// Fills in each entry's counts from the `chosen` notes.
    pub(crate) fn count(&mut self, set: &TrainingSet, chosen: &[usize]) {
        for some in chosen.chunks(1024) {
            let phrases = |&note: &usize| {
                let found = self.find(&set.notes[note].words.ids).into_iter();
                let mut phrases: Vec<_> =
                    found.map(|it| (it.entries.start, it.is_nested, it.entries.end)).collect();
                phrases.sort_unstable();
                phrases.dedup_by_key(|phrase| phrase.0);
                phrases
            };
            for (&note, phrases) in some.iter().zip(some.par_iter().map(phrases).collect::<Vec<_>>()) {
                let note = &set.notes[note];
                let category = |label: u32| set.labels[label as usize].category;
                let categories: Vec<u32> = note.labels.iter().map(|&label| category(label)).collect();
                for (first, is_nested, end) in phrases {
                    for entry in &mut self.entries[first..end] {
                        let counts = if is_nested { &mut entry.nested } else { &mut entry.alone };
                        counts.notes += 1;
                        counts.hits += u32::from(note.has(entry.label));
                        entry.category_hits += u32::from(categories.contains(&category(entry.label)));
                    }
                }
            }
        }
    }
}
