//! The labels that a note may have, each with the features by which it is scored.

use std::{collections::BTreeMap, ops::Range};

use crate::{
    matchers::{Companions, LabelFacts, Matchers},
    mentions::{ABSENT, FEATURES, Mention, Reading},
    scored::overlap,
};

/// A label is a candidate with no mention if it is among this many of the best by a score of the whole note.
const BEST_BY_NOTE: usize = 20;
const LOWEST_RANK: usize = 200;
/// A label's features count at most this many separate places.
const MOST_PLACES: usize = 50;
/// A mention that is less probable than this makes no candidate.
const LEAST_PROBABILITY: f32 = 0.002;

/// What is known of a label from the whole note.
struct NoteScores {
    category: u32,
    /// Whether these scores alone make the label a candidate.
    is_likely: bool,
    features: [f32; 8],
}

/// A note's mentions, with the whole note's scores for their labels and for the other likely ones.
pub struct Proposals {
    pub mentions: Vec<Mention>,
    labels: BTreeMap<u32, NoteScores>,
}

pub struct Candidate {
    pub label: u32,
    pub features: Vec<f32>,
    /// The label's mentions, by their number, from the most probable.
    pub mentions: Vec<usize>,
}

/// The labels with the `count` highest positive values.
fn best(values: impl Iterator<Item = (u32, f32)>, count: usize) -> Vec<u32> {
    let mut all: Vec<_> = values.filter(|(_, value)| *value > 0.0).collect();
    all.sort_by(|a, b| b.1.total_cmp(&a.1));
    all.into_iter().take(count).map(|(label, _)| label).collect()
}

impl Proposals {
    pub fn new(reading: Reading, matchers: &Matchers, facts: &[LabelFacts]) -> Self {
        let Reading { mentions, label_similarities, category_similarities, linear } = reading;
        let by_similarity = best((0..).zip(label_similarities.iter().copied()), LOWEST_RANK);
        let best_similarity = label_similarities.iter().copied().fold(1e-6, f32::max);
        let best_linear = linear.iter().map(|(_, probability)| *probability).fold(0.0, f32::max);
        let scores = |label: u32, is_likely: bool| {
            let (category, similarity) = (facts[label as usize].category, label_similarities[label as usize]);
            let linear = linear.binary_search_by_key(&label, |it| it.0).map_or(ABSENT, |at| linear[at].1);
            let features = [
                matchers.label_counts[label as usize] as f32 / matchers.notes as f32,
                matchers.category_counts[category as usize] as f32 / matchers.notes as f32,
                similarity,
                similarity / best_similarity,
                by_similarity.iter().position(|&other| other == label).unwrap_or(LOWEST_RANK) as f32,
                category_similarities[category as usize],
                linear,
                linear - best_linear,
            ];
            NoteScores { category, is_likely, features }
        };
        let commonest =
            best((0..).zip(matchers.label_counts.iter().map(|&count| count as f32)), BEST_BY_NOTE);
        let likely = by_similarity
            .iter()
            .copied()
            .take(BEST_BY_NOTE)
            .chain(best(linear.iter().copied(), BEST_BY_NOTE))
            .chain(commonest);
        let mut labels: BTreeMap<_, _> = likely.map(|label| (label, scores(label, true))).collect();
        for mention in &mentions {
            labels.entry(mention.label).or_insert_with(|| scores(mention.label, false));
        }
        Self { mentions, labels }
    }

    /// The candidates, given the probability of each mention.
    pub fn candidates(&self, probabilities: &[f32], companions: &Companions) -> Vec<Candidate> {
        let mut order: Vec<usize> =
            (0..self.mentions.len()).filter(|&at| probabilities[at] >= LEAST_PROBABILITY).collect();
        order.sort_by(|&a, &b| probabilities[b].total_cmp(&probabilities[a]));
        let likely = self.labels.iter().filter(|(_, scores)| scores.is_likely);
        let mut by_label: BTreeMap<u32, Vec<usize>> = likely.map(|(&label, _)| (label, Vec::new())).collect();
        let mut at_word =
            vec![Vec::new(); self.mentions.iter().map(|it| it.positions.end).max().unwrap_or(0)];
        for &at in &order {
            by_label.entry(self.mentions[at].label).or_default().push(at);
            at_word[self.mentions[at].positions.clone()].iter_mut().for_each(|here| here.push(at));
        }
        let scored = ScoredMentions { proposals: self, probabilities, at_word };

        let (mut suggested, mut by_category) =
            (BTreeMap::<u32, f32>::new(), BTreeMap::<u32, Vec<(u32, f32)>>::new());
        let mut expected_labels = 0.0;
        for (&label, mentions) in &by_label {
            let probability = scored.best(mentions);
            expected_labels += probability;
            by_category.entry(self.labels[&label].category).or_default().push((label, probability));
            for (other, share) in companions.get(&label).into_iter().flatten() {
                *suggested.entry(*other).or_default() += share * probability;
            }
        }
        let candidate = |(label, mentions): (u32, Vec<usize>)| {
            let note_scores = &self.labels[&label];
            let siblings = by_category[&note_scores.category].iter().filter(|(other, _)| *other != label);
            let sibling = siblings.map(|(_, probability)| *probability).fold(0.0, f32::max);
            let in_category: f32 =
                by_category[&note_scores.category].iter().map(|(_, probability)| probability).sum();
            let mut features = vec![
                in_category,
                scored.best(&mentions) / in_category.max(LEAST_PROBABILITY),
                sibling,
                scored.best(&mentions) - sibling,
                expected_labels,
                suggested.get(&label).copied().unwrap_or(0.0),
            ];
            features.extend(
                note_scores
                    .features
                    .into_iter()
                    .chain(scored.summary(&mentions))
                    .chain(scored.rivals(&mentions)),
            );
            features
                .extend(mentions.first().map_or(&[ABSENT; FEATURES][..], |&at| &self.mentions[at].features));
            Candidate { label, features, mentions }
        };
        by_label.into_iter().map(candidate).collect()
    }
}

/// A note's mentions with their probabilities. Each list of mentions runs from the most probable.
struct ScoredMentions<'a> {
    proposals: &'a Proposals,
    probabilities: &'a [f32],
    /// The mentions that cover each word.
    at_word: Vec<Vec<usize>>,
}

impl ScoredMentions<'_> {
    fn best(&self, mentions: &[usize]) -> f32 {
        mentions.first().map_or(0.0, |&at| self.probabilities[at])
    }

    /// The probability of the best mention of another label at the anchor of `mention`, among those that `counts`.
    fn rival(&self, mention: &Mention, counts: impl Fn(&Mention) -> bool) -> f32 {
        let mut others = self.at_word[mention.anchor]
            .iter()
            .map(|&at| (&self.proposals.mentions[at], self.probabilities[at]));
        others
            .find(|(other, _)| other.label != mention.label && counts(other))
            .map_or(0.0, |(_, probability)| probability)
    }

    /// How the best of a label's `mentions` fares against those of other labels: any, longer ones, and its category's.
    fn rivals(&self, mentions: &[usize]) -> [f32; 4] {
        let Some(mention) = mentions.first().map(|&at| &self.proposals.mentions[at]) else {
            return [ABSENT; 4];
        };
        let category = |mention: &Mention| self.proposals.labels[&mention.label].category;
        let any = self.rival(mention, |_| true);
        [
            any,
            self.best(mentions) - any,
            self.rival(mention, |other| other.positions.len() > mention.positions.len()),
            self.rival(mention, |other| category(other) == category(mention)),
        ]
    }

    /// What all of a label's `mentions` say together.
    fn summary(&self, mentions: &[usize]) -> [f32; 8] {
        let (best, mut by_matcher, mut best_context) = (self.best(mentions), [0.0_f32; 3], -20.0_f32);
        let (mut none_true, mut unrivalled, mut places) = (1.0, 0.0_f32, Vec::<&Range<usize>>::new());
        for &at in mentions {
            let (mention, probability) = (&self.proposals.mentions[at], self.probabilities[at]);
            by_matcher[mention.matcher as usize] = by_matcher[mention.matcher as usize].max(probability);
            if probability >= 0.3 * best {
                best_context = best_context.max(mention.context);
            }
            if places.len() < MOST_PLACES && places.iter().all(|place| !overlap(place, &mention.positions)) {
                places.push(&mention.positions);
                none_true *= 1.0 - probability;
                unrivalled =
                    unrivalled.max(probability * probability / (probability + self.rival(mention, |_| true)));
            }
        }
        let [exact, fuzzy, title] = by_matcher;
        [best, 1.0 - none_true, places.len() as f32, unrivalled, best_context, exact, fuzzy, title]
    }
}
