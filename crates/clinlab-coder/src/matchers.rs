//! Everything that is learnt from one set of notes to find the mentions of labels in a new one.

use std::collections::{BTreeMap, BTreeSet};

use clinlab_runs::Observer;
use clinlab_spec::Result;
use serde::{Deserialize, Serialize};

use crate::{
    alignment::Alignment,
    centroids::{SparseVectors, centroids, idf, tf_idf},
    context::ContextModel,
    data::TrainingSet,
    detector::MentionDetector,
    fuzzy::{FuzzyIndex, Term},
    lexicon::Lexicon,
    linear::LinearModel,
    ngrams::Ngrams,
    options::{CoderOptions, Part},
    phrases::Phrases,
    similar::SimilarWords,
};

/// For a label, the others that its notes often have, with the share that do.
pub type Companions = BTreeMap<u32, Vec<(u32, f32)>>;

/// What holds of a label whatever the training notes are.
#[derive(Serialize, Deserialize)]
pub struct LabelFacts {
    pub category: u32,
    pub has_children: bool,
    /// The words of each title.
    pub titles: Vec<Vec<u32>>,
}

#[derive(Serialize, Deserialize)]
pub struct Matchers {
    pub notes: usize,
    /// How many notes have each label, and a label of each category.
    pub label_counts: Vec<u32>,
    pub category_counts: Vec<u32>,
    /// How many notes hold each word.
    pub word_counts: Vec<u32>,
    pub is_fuzzy: bool,
    pub lexicon: Lexicon,
    pub detector: MentionDetector,
    pub context: ContextModel,
    pub alignment: Alignment,
    pub label_centroids: SparseVectors,
    pub category_centroids: SparseVectors,
    pub linear: Option<LinearModel>,
    pub companions: Companions,
}

/// What is built from [`Matchers`] before notes are read, and is not stored.
pub struct Indexes {
    pub phrases: Option<FuzzyIndex>,
    pub titles: FuzzyIndex,
    pub idf: Vec<f32>,
    /// For each label, how like its title is to those of the labels that training notes have, as log odds.
    pub title_odds: Vec<f32>,
}

fn companions(set: &TrainingSet, notes_by_label: &[Vec<usize>]) -> Companions {
    let mut all = BTreeMap::new();
    for (label, notes) in (0..).zip(notes_by_label).filter(|(_, notes)| !notes.is_empty()) {
        let mut counts = BTreeMap::<u32, f32>::new();
        for &other in notes.iter().flat_map(|&note| &set.notes[note].labels).filter(|&&other| other != label)
        {
            *counts.entry(other).or_default() += 1.0 / (notes.len() + 3) as f32;
        }
        all.insert(label, counts.into_iter().filter(|&(_, share)| share > 0.05).collect());
    }
    all
}

/// The notes that have a label of each category, sorted.
fn notes_by_category(set: &TrainingSet, notes_by_label: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut all =
        vec![Vec::new(); set.labels.iter().map(|label| label.category as usize + 1).max().unwrap_or(0)];
    for (label, notes) in set.labels.iter().zip(notes_by_label) {
        all[label.category as usize].extend(notes);
    }
    for notes in &mut all {
        notes.sort_unstable();
        notes.dedup();
    }
    all
}

/// What every fold shares.
pub struct MatcherInputs<'a> {
    pub set: &'a TrainingSet<'a>,
    pub ngrams: &'a Ngrams,
    pub similar: &'a SimilarWords,
    pub options: &'a CoderOptions,
}

impl Matchers {
    /// Learns from the `chosen` notes, which are sorted.
    pub fn fit(inputs: &MatcherInputs, chosen: &[usize], observer: &dyn Observer) -> Result<Self> {
        let &MatcherInputs { set, ngrams, similar, options } = inputs;
        // The titles have a matcher of their own.
        let mut phrases = Phrases::fit(set, ngrams, chosen, &options.phrases, false, observer)?;
        if chosen.len() == set.notes.len() {
            phrases.spell_out(set);
        }
        let Phrases { lexicon, detector, word_counts, .. } = phrases;
        let by_label = set.notes_by_label(chosen);
        let by_category = notes_by_category(set, &by_label);
        let (idf, words) = (idf(&word_counts, chosen.len()), word_counts.len());
        let vectors: Vec<_> =
            set.notes.iter().map(|note| tf_idf(&note.words.ids, &word_counts, &idf)).collect();
        let centroids = |groups: &[Vec<usize>]| match options.has(Part::Topics) {
            true => centroids(groups, &vectors, words),
            false => SparseVectors::new(vec![Vec::new(); groups.len()], words),
        };
        let sizes = |groups: &[Vec<usize>]| groups.iter().map(|notes| notes.len() as u32).collect();
        let mut matchers = Self {
            notes: chosen.len(),
            label_counts: sizes(&by_label),
            category_counts: sizes(&by_category),
            is_fuzzy: options.has(Part::Fuzzy),
            context: ContextModel::default(),
            alignment: Alignment::default(),
            label_centroids: centroids(&by_label),
            category_centroids: centroids(&by_category),
            linear: None,
            companions: BTreeMap::new(),
            word_counts,
            lexicon,
            detector,
        };
        if options.has(Part::Context) {
            matchers.context = ContextModel::fit(set, chosen, &matchers.lexicon);
        }
        if options.has(Part::Alignment) {
            matchers.alignment = Alignment::fit(&matchers.lexicon, &set.titles, |word, other| {
                similar.to_title_word(word, other)
            });
        }
        if options.has(Part::Topics) {
            matchers.companions = companions(set, &by_label);
        }
        if options.has(Part::Linear) {
            matchers.linear = Some(LinearModel::fit(&vectors, chosen, &by_label, words, observer)?);
        }
        Ok(matchers)
    }

    pub fn indexes(&self, labels: &[LabelFacts]) -> Indexes {
        let idf = idf(&self.word_counts, self.notes);
        let (titles, title_odds) = self.title_index(labels);
        Indexes { phrases: self.is_fuzzy.then(|| self.phrase_index(&idf)), titles, idf, title_odds }
    }

    fn phrase_index(&self, idf: &[f32]) -> FuzzyIndex {
        let sure = self.lexicon.entries.iter().enumerate().filter(|(_, entry)| entry.confidence() > 0.2);
        let terms = sure.map(|(id, entry)| Term {
            words: entry.words.clone(),
            label: entry.label,
            id,
            priority: entry.probability(false).max(0.2).sqrt(),
        });
        FuzzyIndex::new(terms.collect(), idf.into())
    }

    /// The index of the titles, and [`Indexes::title_odds`].
    fn title_index(&self, labels: &[LabelFacts]) -> (FuzzyIndex, Vec<f32>) {
        // For each word, how many labels have it in a title: of all, and of those that training notes have.
        let (mut in_all, mut in_seen) = (vec![0; self.word_counts.len()], vec![0; self.word_counts.len()]);
        let mut terms = Vec::new();
        for ((label, facts), &count) in (0..).zip(labels).zip(&self.label_counts) {
            for word in BTreeSet::from_iter(facts.titles.iter().flatten()) {
                in_all[*word as usize] += 1;
                in_seen[*word as usize] += u32::from(count > 0);
            }
            let priority = if facts.has_children { 0.8 } else { 1.0 };
            terms.extend(facts.titles.iter().enumerate().map(|(id, words)| Term {
                words: words.clone(),
                label,
                id,
                priority,
            }));
        }
        let seen_share =
            self.label_counts.iter().filter(|&&count| count > 0).count() as f32 / labels.len() as f32;
        let word_odds = |&word: &u32| {
            ((in_seen[word as usize] as f32 + 1.0) / (in_all[word as usize] as f32 * seen_share + 1.0)).ln()
        };
        let odds = |label: &LabelFacts| {
            label.titles.iter().take(1).flatten().map(word_odds).reduce(f32::min).unwrap_or(0.0)
        };
        // Among a few titles every word would be common, so they count as part of a longer list.
        let weights = (0..)
            .zip(idf(&in_all, labels.len().max(100)))
            .map(|(word, idf)| idf * self.alignment.expressed(word).powf(0.75));
        (FuzzyIndex::new(terms, weights.collect()), labels.iter().map(odds).collect())
    }
}
