//! Learns from the words around a mention whether it counts, as one that is denied or a relative's may not.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{
    data::TrainingSet,
    lexicon::Lexicon,
    logistic::{self, Sample, logit},
    words::{Gap, Words},
};

/// A word has a feature for each of these reaches that it lies within: three before a mention, and two after it.
const BEFORE: [usize; 3] = [1, 4, 15];
const AFTER: [usize; 2] = [1, 5];
const PLACES: usize = BEFORE.len() + AFTER.len();
const MOST_SAMPLES: usize = 200_000;

#[derive(Default, Serialize, Deserialize)]
pub struct ContextModel {
    weights: Vec<f32>,
}

fn features(words: &Words, mention: &Range<usize>) -> Vec<u32> {
    let before = (0..mention.start).rev().take_while(|at| words.gaps[at + 1] != Gap::Sentence);
    let after = (mention.end..words.ids.len()).take_while(|&at| words.gaps[at] != Gap::Sentence);
    let mut features = Vec::new();
    for (place, &reach) in BEFORE.iter().enumerate() {
        features.extend(before.clone().take(reach).map(|at| words.ids[at] * PLACES as u32 + place as u32));
    }
    for (place, &reach) in (BEFORE.len()..).zip(&AFTER) {
        features.extend(after.clone().take(reach).map(|at| words.ids[at] * PLACES as u32 + place as u32));
    }
    features.sort_unstable();
    features.dedup();
    features
}

impl ContextModel {
    /// Learns how the context of a known phrase moves the odds of its label, in the `chosen` notes.
    pub fn fit(set: &TrainingSet, chosen: &[usize], lexicon: &Lexicon) -> Self {
        let mut samples = Vec::new();
        for note in chosen.iter().map(|&note| &set.notes[note]) {
            let mut mentions = Vec::new();
            for found in lexicon.find(&note.words.ids).into_iter().filter(|found| !found.is_nested) {
                let known = lexicon.entries[found.entries]
                    .iter()
                    .filter(|it| it.confidence() > 0.5 && it.counts().hits > 1);
                mentions.extend(known.map(|entry| (entry, found.positions.clone())));
            }
            mentions.sort_by_key(|(entry, _)| entry.label);
            let by_label = mentions.chunk_by(|a, b| a.0.label == b.0.label);
            for ((entry, positions), alike) in
                by_label.flat_map(|own| own.iter().map(|mention| (mention, own.len())))
            {
                samples.push(Sample {
                    features: features(&note.words, positions),
                    offset: logit(entry.alone.precision(0.5, 1.0)),
                    // Of a label's several mentions, it is unknown which made it true.
                    weight: 1.0 / alike as f32,
                    is_positive: note.has(entry.label),
                });
            }
            if samples.len() >= MOST_SAMPLES {
                break;
            }
        }
        Self { weights: logistic::fit(samples, set.vocabulary_size() * PLACES, 3) }
    }

    /// What the context adds to the logit of a mention at these positions.
    pub fn logit(&self, words: &Words, mention: &Range<usize>) -> f32 {
        features(words, mention).into_iter().filter_map(|feature| self.weights.get(feature as usize)).sum()
    }
}
