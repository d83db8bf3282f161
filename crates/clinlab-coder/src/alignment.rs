//! Learns which words of the notes stand for which words of the titles, from the phrases of labels that have a title.
//!
//! It finds synonyms such as "renal" for "kidney", and translations if the titles are in another language. The method is
//! competitive linking (Melamed 2000, Computational Linguistics 26(2)).

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::lexicon::{Entry, Lexicon};

/// How likely a mention is to express a title word that no pair holds.
const USUALLY_EXPRESSED: f32 = 0.7;
/// Two words that are less strongly associated than this are not linked.
const LEAST_STRENGTH: f32 = 0.1;
const LEAST_SIMILARITY: f32 = 0.45;

#[derive(Default, Serialize, Deserialize)]
pub struct Alignment {
    /// For a word of the notes, the title words that it may stand for, each with a similarity.
    pub translations: BTreeMap<u32, Vec<(u32, f32)>>,
    /// For a title word, how likely a mention is to express it. That is low for a word such as "unspecified".
    expressed: BTreeMap<u32, f32>,
}

/// A phrase with the title of its label. Each of a label's many pairs weighs less, since they repeat its title.
struct Pair {
    phrase: BTreeSet<u32>,
    title: BTreeSet<u32>,
    weight: f32,
}

fn pairs(lexicon: &Lexicon, titles: &[Vec<Vec<u32>>]) -> Vec<Pair> {
    let from_notes = || lexicon.entries.iter().filter(|entry| entry.spans > 0 || entry.mined > 0.3);
    let mut counts = vec![0.0_f32; titles.len()];
    from_notes().for_each(|entry| counts[entry.label as usize] += 1.0);
    let pair = |entry: &Entry| {
        Some(Pair {
            phrase: entry.words.iter().copied().collect(),
            title: titles[entry.label as usize].first()?.iter().copied().collect(),
            weight: entry.confidence() / counts[entry.label as usize].sqrt(),
        })
    };
    from_notes().filter_map(pair).collect()
}

impl Alignment {
    /// `spelt_alike` gives the similarity of a note's word to a title's.
    pub fn fit(lexicon: &Lexicon, titles: &[Vec<Vec<u32>>], spelt_alike: impl Fn(u32, u32) -> f32) -> Self {
        let pairs = pairs(lexicon, titles);
        let (mut in_phrases, mut in_titles) = (BTreeMap::<u32, f32>::new(), BTreeMap::<u32, f32>::new());
        let mut links = BTreeMap::<[u32; 2], f32>::new();
        for Pair { phrase, title, weight } in &pairs {
            title.iter().for_each(|&word| *in_titles.entry(word).or_default() += weight);
            for &word in phrase {
                *in_phrases.entry(word).or_default() += weight;
                title.iter().for_each(|&other| *links.entry([word, other]).or_default() += weight);
            }
        }
        // At first, every two words of a pair count as linked. Each round then links a word at most once.
        for _ in 0..3 {
            let strength = |key @ [word, other]: [u32; 2]| {
                let linked = links.get(&key).copied().unwrap_or(0.0);
                linked / ((in_phrases[&word] + 0.5) * (in_titles[&other] + 0.5)).sqrt()
                    + spelt_alike(word, other)
            };
            let mut next = BTreeMap::new();
            for Pair { phrase, title, weight } in &pairs {
                let keys = phrase.iter().flat_map(|&word| title.iter().map(move |&other| [word, other]));
                let mut open: Vec<_> =
                    keys.map(|key| (strength(key), key)).filter(|it| it.0 >= LEAST_STRENGTH).collect();
                while let Some(&(_, best)) = open.iter().max_by(|a, b| a.0.total_cmp(&b.0)) {
                    *next.entry(best).or_default() += weight;
                    open.retain(|(_, key)| key[0] != best[0] && key[1] != best[1]);
                }
            }
            links = next;
        }
        let (mut found, mut linked_titles) = (Self::default(), BTreeMap::<u32, f32>::new());
        for ([word, other], linked) in links {
            *linked_titles.entry(other).or_default() += linked;
            let similarity = (linked / (in_phrases[&word] + 0.3)).powf(0.25);
            if similarity >= LEAST_SIMILARITY {
                found.translations.entry(word).or_default().push((other, similarity));
            }
        }
        for (word, count) in in_titles {
            let linked = linked_titles.get(&word).copied().unwrap_or(0.0);
            found.expressed.insert(word, (linked + 3.0 * USUALLY_EXPRESSED) / (count + 3.0));
        }
        found
    }

    pub fn expressed(&self, title_word: u32) -> f32 {
        self.expressed.get(&title_word).copied().unwrap_or(USUALLY_EXPRESSED)
    }
}
