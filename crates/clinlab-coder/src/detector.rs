//! Tells which words of a note are likely to be part of a mention of any label, from their letters and their neighbours.

use serde::{Deserialize, Serialize};

use crate::{
    data::TrainingSet,
    logistic::{self, Sample},
    words::{Gap, Words},
};

/// Character n-grams are hashed into this many features.
const BUCKETS: u32 = 1 << 16;
/// The two words before a word, and the one after it.
const NEIGHBOURS: [isize; 3] = [-2, -1, 1];
/// About one word in twenty is part of a mention.
const PRIOR_LOGIT: f32 = -3.0;
/// Training reads at most this many words.
const MOST_WORDS: usize = 400_000;

#[derive(Default, Serialize, Deserialize)]
pub struct MentionDetector {
    /// The hashed features, and then one for each known word or punctuation in each neighbouring place.
    weights: Vec<f32>,
}

/// FNV-1a, since a stored model needs a hash that never changes.
fn bucket(letters: &[char]) -> u32 {
    letters.iter().fold(0x811c_9dc5_u32, |hash, &letter| (hash ^ letter as u32).wrapping_mul(0x0100_0193))
        % BUCKETS
}

fn spelling_features(stem: &str) -> Vec<u32> {
    let letters: Vec<char> = format!("<{stem}>").chars().collect();
    let mut features =
        vec![bucket(&[]), bucket(&letters), bucket(&['#', char::from(letters.len().min(16) as u8)])];
    features.extend((3..=5).flat_map(|length| letters.windows(length)).map(bucket));
    features
}

fn neighbour_features(words: &Words, at: usize) -> impl Iterator<Item = u32> {
    NEIGHBOURS.into_iter().zip(0..).map(move |(step, place)| {
        let other = at.checked_add_signed(step).filter(|&other| other < words.ids.len());
        let gap = other.and_then(|other| words.gaps[at.min(other) + 1..=at.max(other)].iter().max());
        let id = match (other, gap) {
            (Some(other), Some(Gap::Space)) => 2 + words.ids[other],
            (_, Some(Gap::Punctuation)) => 1,
            _ => 0,
        };
        BUCKETS + id * NEIGHBOURS.len() as u32 + place
    })
}

impl MentionDetector {
    /// `marked` gives notes, each with whether each of its words is in a mention.
    pub fn fit(
        set: &TrainingSet,
        marked: impl Iterator<Item = (usize, Vec<bool>)>,
        note_counts: &[u32],
    ) -> Self {
        let mut samples = Vec::new();
        for (note, is_marked) in marked {
            let words = &set.notes[note].words;
            for (at, &word) in words.ids.iter().enumerate() {
                let mut features = spelling_features(&set.vocabulary.stems()[word as usize]);
                features.extend(neighbour_features(words, at));
                // Rare words count more, since it is on those that the detector is needed.
                let weight = (note_counts[word as usize].max(1) as f32).sqrt().recip();
                samples.push(Sample { features, offset: PRIOR_LOGIT, weight, is_positive: is_marked[at] });
            }
            if samples.len() >= MOST_WORDS {
                break;
            }
        }
        let features = BUCKETS as usize + (2 + set.vocabulary_size()) * NEIGHBOURS.len();
        Self { weights: logistic::fit(samples, features, 2) }
    }

    fn sum(&self, features: impl IntoIterator<Item = u32>) -> f32 {
        features.into_iter().filter_map(|feature| self.weights.get(feature as usize)).sum()
    }

    /// The part of a word's logit that comes from its letters.
    pub fn spelling_logit(&self, stem: &str) -> f32 {
        self.sum(spelling_features(stem)) + PRIOR_LOGIT
    }

    /// The logit of each word, given `spelling_logit` by word id.
    pub fn logits(&self, words: &Words, spelling_logit: impl Fn(u32) -> f32) -> Vec<f32> {
        (0..words.ids.len())
            .map(|at| spelling_logit(words.ids[at]) + self.sum(neighbour_features(words, at)))
            .collect()
    }
}
