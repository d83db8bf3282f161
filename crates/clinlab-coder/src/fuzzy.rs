//! Finds terms whose words stand in a sentence in any order, with other words between them, or spelt otherwise.

use std::ops::Range;

use foldhash::HashMap;

use crate::words::Words;

const LONGEST_SENTENCE: usize = 60;
/// A longer term is a description, which no note repeats.
const LONGEST_TERM: usize = 24;
/// A match holds at least this share of its term's weight, and at least this weight.
const LEAST_COVERAGE: f32 = 0.35;
const LEAST_WEIGHT: f32 = 1.5;
const MATCHES_PER_WORD: usize = 8;

/// A phrase or a title.
pub struct Term {
    pub words: Vec<u32>,
    pub label: u32,
    /// What the term is to its owner, such as the number of a lexicon's entry.
    pub id: usize,
    /// What the ranks of its matches are multiplied by.
    pub priority: f32,
}

/// One place where a term may be meant.
pub struct FuzzyMatch {
    /// The term's id.
    pub term: usize,
    pub label: u32,
    /// From the first matched word to the last.
    pub positions: Range<usize>,
    /// The position of the matched word that weighs the most, and its similarity.
    pub anchor: usize,
    pub anchor_similarity: f32,
    /// The weight of the term's words that were found, each times its similarity and its nearness to the others.
    pub found: f32,
    /// The weight of all its words.
    pub total: f32,
    /// The weight of its missing words that stand elsewhere in the note.
    pub elsewhere: f32,
    pub heaviest_missing: f32,
    pub matched_words: usize,
    pub term_words: usize,
    pub rank: f32,
}

pub struct FuzzyIndex {
    terms: Vec<Term>,
    weights: Vec<f32>,
    /// Each term is listed under its heaviest words, without any of which it cannot reach the least coverage.
    postings: HashMap<u32, Vec<u32>>,
}

/// For each word of the terms, the positions in a sentence that resemble it, with their similarities.
type Places = HashMap<u32, Vec<(usize, f32)>>;

impl FuzzyIndex {
    /// `weights` has that of each word.
    pub fn new(mut terms: Vec<Term>, weights: Vec<f32>) -> Self {
        let mut postings: HashMap<u32, Vec<u32>> = HashMap::default();
        terms.retain(|term| term.words.len() <= LONGEST_TERM);
        for (index, Term { words, .. }) in (0..).zip(&mut terms) {
            words.sort_by(|&a, &b| weights[b as usize].total_cmp(&weights[a as usize]).then(a.cmp(&b)));
            words.dedup();
            let total: f32 = words.iter().map(|&word| weights[word as usize]).sum();
            let mut rest = total;
            for &word in words.iter() {
                if rest < LEAST_COVERAGE * total {
                    break;
                }
                postings.entry(word).or_default().push(index);
                rest -= weights[word as usize];
            }
        }
        Self { terms, weights, postings }
    }

    /// The best few matches at each word of a note. `similar` gives the terms' words that a word resembles.
    pub fn find<I: Iterator<Item = (u32, f32)>>(
        &self,
        words: &Words,
        similar: impl Fn(u32) -> I,
    ) -> Vec<FuzzyMatch> {
        let known =
            |at: usize| similar(words.ids[at]).filter(|(other, _)| (*other as usize) < self.weights.len());
        // The best similarity of each of the terms' words to any word of the note, and of the sentence.
        let (mut in_note, mut in_sentence) =
            (vec![0.0_f32; self.weights.len()], vec![0.0_f32; self.weights.len()]);
        for (other, similarity) in (0..words.ids.len()).flat_map(known) {
            in_note[other as usize] = in_note[other as usize].max(similarity);
        }
        let mut all = Vec::new();
        for sentence in words.sentences(LONGEST_SENTENCE) {
            let mut places = Places::default();
            for at in sentence {
                for (other, similarity) in known(at) {
                    places.entry(other).or_default().push((at, similarity));
                    in_sentence[other as usize] = in_sentence[other as usize].max(similarity);
                }
            }
            let present: Vec<u32> = places.keys().copied().collect();
            let terms = self.terms_within_reach(&present, &in_sentence).into_iter();
            let found =
                terms.filter_map(|term| self.best_place(&self.terms[term as usize], &places, &in_note));
            keep_best(found.collect(), &mut all);
            present.into_iter().for_each(|word| in_sentence[word as usize] = 0.0);
        }
        all
    }

    /// The terms that would reach the least coverage if their words were all adjacent, in order.
    fn terms_within_reach(&self, present: &[u32], similarities: &[f32]) -> Vec<u32> {
        let is_within_reach = |term: &u32| {
            let words = self.terms[*term as usize].words.iter().map(|&word| word as usize);
            words.map(|word| self.weights[word] * (similarities[word] - LEAST_COVERAGE)).sum::<f32>() >= 0.0
        };
        let listed = present.iter().filter_map(|word| self.postings.get(word)).flatten().copied();
        let mut terms: Vec<u32> = listed.filter(is_within_reach).collect();
        terms.sort_unstable();
        terms.dedup();
        terms
    }

    fn best_place(&self, term: &Term, places: &Places, in_note: &[f32]) -> Option<FuzzyMatch> {
        let of_word = |word: u32| places.get(&word).into_iter().flatten().copied();
        let best_of =
            |word: u32| self.weights[word as usize] * of_word(word).map(|it| it.1).fold(0.0, f32::max);
        let heaviest = term
            .words
            .iter()
            .copied()
            .reduce(|best, word| if best_of(word) > best_of(best) { word } else { best })?;
        let matches =
            of_word(heaviest).map(|anchor| self.match_around(term, heaviest, anchor, places, in_note));
        let best = matches.max_by(|a, b| a.found.total_cmp(&b.found))?;
        (best.found >= LEAST_WEIGHT.max(LEAST_COVERAGE * best.total)).then_some(best)
    }

    /// The match of `term` whose `heaviest` word stands at the anchor.
    fn match_around(
        &self,
        term: &Term,
        heaviest: u32,
        (anchor, anchor_similarity): (usize, f32),
        places: &Places,
        in_note: &[f32],
    ) -> FuzzyMatch {
        let weight = |word: u32| self.weights[word as usize];
        let (mut used, mut found) = (vec![anchor], weight(heaviest) * anchor_similarity);
        let (mut elsewhere, mut heaviest_missing) = (0.0, 0.0_f32);
        for &word in term.words.iter().filter(|&&word| word != heaviest) {
            let nearness = |at: usize| {
                let distance = used.iter().map(|other| other.abs_diff(at)).min().unwrap_or(0);
                1.0 / (1.0 + 0.08 * distance.saturating_sub(2) as f32)
            };
            let free = places.get(&word).into_iter().flatten().filter(|(at, _)| !used.contains(at));
            match free
                .map(|&(at, similarity)| (similarity * nearness(at), at))
                .max_by(|a, b| a.0.total_cmp(&b.0))
            {
                Some((value, at)) => {
                    found += weight(word) * value;
                    // A light word, such as a preposition, is found anywhere and says nothing of the place.
                    used.extend((weight(word) > 0.2 * weight(heaviest)).then_some(at));
                }
                None => {
                    elsewhere += weight(word) * in_note[word as usize];
                    heaviest_missing =
                        heaviest_missing.max(weight(word) * (1.0 - 0.5 * in_note[word as usize]));
                }
            }
        }
        let total: f32 = term.words.iter().map(|&word| weight(word)).sum();
        FuzzyMatch {
            term: term.id,
            label: term.label,
            positions: used.iter().copied().fold(anchor, usize::min)
                ..used.iter().copied().fold(anchor, usize::max) + 1,
            anchor,
            anchor_similarity,
            found,
            total,
            elsewhere,
            heaviest_missing,
            matched_words: used.len(),
            term_words: term.words.len(),
            rank: term.priority * (found / total).powi(2) * found.sqrt(),
        }
    }
}

/// Adds the best few of `found` at each anchor to `kept`, each of another label.
fn keep_best(mut found: Vec<FuzzyMatch>, kept: &mut Vec<FuzzyMatch>) {
    found.sort_by(|a, b| a.anchor.cmp(&b.anchor).then(b.rank.total_cmp(&a.rank)));
    for one in found {
        let mut here = kept.iter().rev().take_while(|other| other.anchor == one.anchor);
        if here.clone().count() < MATCHES_PER_WORD && here.all(|other| other.label != one.label) {
            kept.push(one);
        }
    }
}
