//! Finds texts that are the same or nearly so, in time that grows as their total length.
//!
//! A text is its set of runs of three words. One-permutation MinHash (Li et al. 2012) proposes pairs, and
//! each is then measured exactly.

use clinlab_mapped::ArrayWriter;
use clinlab_runs::{Cache, Digest, Observer, Phase};
use clinlab_spec::Result;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::hex_bytes::ShortDigest;

/// The Jaccard index above which two texts are near-duplicates, over their word n-grams.
const NEAR: f64 = 0.8;
/// A pair whose sketches agree less than this is not measured. It is three standard errors below [`NEAR`].
const WORTH_MEASURING: f64 = 0.65;
pub(super) const BINS: usize = 64;
pub(super) const BAND: usize = 4;
/// How many others a text is compared with for each band, so that a shared template cannot make it quadratic.
pub(super) const MOST_NEIGHBOURS: usize = 16;
const EMPTY: u32 = u32::MAX;
/// How many texts are handled between two looks at whether to stop.
const BLOCK: usize = 4096;

/// Each byte in lower case, or 0 if it is no part of a word.
static LETTERS: [u8; 256] = {
    let (mut letters, mut index) = ([0; 256], 0);
    while index < 256 {
        let byte = index as u8;
        if byte.is_ascii_alphanumeric() || !byte.is_ascii() {
            letters[index] = byte.to_ascii_lowercase();
        }
        index += 1;
    }
    letters
};

type MinHash = [u32; BINS];

/// Disjoint sets, each known by its first member.
pub(crate) struct Clusters(Vec<usize>);

impl Clusters {
    pub fn new(size: usize) -> Self {
        Self((0..size).collect())
    }

    fn first(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    pub fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.first(a), self.first(b));
        self.0[a.max(b)] = a.min(b);
    }

    pub fn firsts(mut self) -> Vec<usize> {
        (0..self.0.len()).map(|member| self.first(member)).collect()
    }
}

/// Splits depend on these hashes, so they must never change, as a library's may.
fn mix(hash: u64) -> u64 {
    let hash = (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    hash ^ hash >> 29
}

/// The hash of each word. Case and punctuation are ignored, and each Chinese character is a word.
fn word_hashes(text: &str) -> Vec<u64> {
    // Where words end cannot be predicted, so the first loop has no branch.
    let (mut words, mut count, mut word) = (vec![0u64; text.len() / 2 + 2], 0, 0u64);
    for byte in text.bytes().chain([b' ']) {
        let letter = LETTERS[usize::from(byte)];
        let goes_on = (letter != 0) & (byte < 0xe3);
        words[count] = word;
        count += usize::from((word != 0) & !goes_on);
        word = (word.wrapping_mul(0x100_0000_01b3) & u64::from(goes_on).wrapping_neg())
            .wrapping_add(letter.into());
    }
    words.truncate(count);
    words
}

pub(super) fn word_count(text: &str) -> usize {
    word_hashes(text).len()
}

/// A short digest that ignores case, punctuation and spacing. A text with no word has none.
pub(super) fn words_digest(text: &str) -> Option<ShortDigest> {
    let words: Vec<[u8; 8]> = word_hashes(text).into_iter().map(u64::to_le_bytes).collect();
    (!words.is_empty()).then(|| ShortDigest::of(words.as_flattened()))
}

/// Calls `visit` with the hash of each word and the two before it.
fn for_each_run(text: &str, mut visit: impl FnMut(u64)) {
    let mut before = [0u64; 2];
    for word in word_hashes(text).into_iter().map(mix) {
        visit(mix(word ^ before[0].rotate_left(21) ^ before[1].rotate_left(42)));
        before = [word, before[0]];
    }
}

fn sketch(text: &str) -> MinHash {
    let mut least = [EMPTY; BINS];
    for_each_run(text, |run| {
        let bin = &mut least[(run >> 32) as usize % BINS];
        *bin = (*bin).min(run as u32);
    });
    least
}

/// The sketch in a byte for each bin, where 0 is an empty bin.
pub(super) fn small_sketch(text: &str) -> [u8; BINS] {
    sketch(text).map(|least| if least == EMPTY { 0 } else { 1 + (least % 255) as u8 })
}

fn estimate(a: &MinHash, b: &MinHash) -> f64 {
    let used = || a.iter().zip(b).filter(|&(&a, &b)| a != EMPTY || b != EMPTY);
    used().filter(|(a, b)| a == b).count() as f64 / used().count() as f64
}

fn jaccard(a: &str, b: &str) -> f64 {
    let [a, b] = [a, b].map(|text| {
        let mut runs = HashSet::default();
        for_each_run(text, |run| _ = runs.insert(run));
        runs
    });
    let shared = a.intersection(&b).count();
    shared as f64 / (a.len() + b.len() - shared) as f64
}

/// For each text, the first that is like it, which may be itself. A blank text is like no other.
#[derive(Serialize, Deserialize)]
pub(crate) struct NearDuplicates {
    /// The first identical one.
    pub same: Vec<usize>,
    /// The first that a chain of near-duplicates leads to.
    pub near: Vec<usize>,
}

impl NearDuplicates {
    pub fn of(texts: &[&str], cache: &Cache, observer: &dyn Observer) -> Result<Self> {
        cache.value("duplicates", &Digest::of_texts(texts), observer, |observer| Self::find(texts, observer))
    }

    fn find(texts: &[&str], observer: &dyn Observer) -> Result<Self> {
        let mut first_with = HashMap::default();
        let first = |(index, text): (usize, &&str)| match text.trim() {
            "" => index,
            _ => *first_with.entry(texts[index].trim()).or_insert(index),
        };
        let same: Vec<usize> = texts.iter().enumerate().map(first).collect();
        drop(first_with);
        let distinct: Vec<usize> = (0..texts.len()).filter(|&index| same[index] == index).collect();
        let phase =
            Phase::begin(observer, "looking for duplicates", "steps", distinct.len() * (1 + BINS / BAND));
        let mut sketches = ArrayWriter::default();
        for block in distinct.chunks(BLOCK) {
            sketches.extend(&block.par_iter().map(|&index| sketch(texts[index])).collect::<Vec<_>>())?;
            phase.advance(block.len())?;
        }
        let sketches = sketches.finish()?.cast::<MinHash>();

        let (mut clusters, mut measured) = (Clusters(same.clone()), HashSet::default());
        for start in (0..BINS).step_by(BAND) {
            let mut order: Vec<([u32; BAND], usize)> =
                sketches.iter().map(|sketch| sketch.as_chunks().0[start / BAND]).zip(0..).collect();
            order.retain(|(band, _)| *band != [EMPTY; BAND]);
            // Within a band, the bins after it bring the most similar texts side by side.
            let onward = |index: usize| sketches[index][start..].iter().chain(&sketches[index][..start]);
            order.par_sort_unstable_by(|a, b| {
                a.0.cmp(&b.0).then_with(|| onward(a.1).cmp(onward(b.1))).then(a.1.cmp(&b.1))
            });
            for (position, (band, a)) in order.iter().enumerate() {
                if position % BLOCK == 0 {
                    observer.check_interrupted()?;
                }
                let neighbours = order[..position].iter().rev().take(MOST_NEIGHBOURS);
                for (_, b) in neighbours.take_while(|(other, _)| other == band) {
                    let (first, second) = (distinct[*a.min(b)], distinct[*a.max(b)]);
                    if estimate(&sketches[*a], &sketches[*b]) >= WORTH_MEASURING
                        && clusters.first(first) != clusters.first(second)
                        && measured.insert((first, second))
                        && jaccard(texts[first], texts[second]) >= NEAR
                    {
                        clusters.join(first, second);
                    }
                }
            }
            phase.advance(distinct.len())?;
        }
        Ok(Self { same, near: clusters.firsts() })
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    #[test]
    fn a_lightly_edited_text_is_near_and_a_half_rewritten_one_is_not() {
        let rng = &mut clinlab_runs::random(0, "texts", 0);
        let mut words =
            |count| (0..count).map(|_| format!("w{} ", rng.random_range(0..5000))).collect::<String>();
        let mut texts = Vec::new();
        for length in (40..400).step_by(4) {
            let (start, end) = (words(length / 2), words(length / 2));
            let text = format!("{start}{end}");
            let edited = format!("{start}added, {}", end.to_uppercase());
            texts.extend([format!(" {text}"), text, edited, start + &words(length / 2), String::new()]);
        }
        let found = NearDuplicates::find(
            &texts.iter().map(String::as_str).collect::<Vec<_>>(),
            &clinlab_runs::Silent,
        )
        .unwrap();
        for first in (0..texts.len()).step_by(5) {
            assert_eq!(found.same[first..first + 5], [0, 0, 2, 3, 4].map(|offset| first + offset));
            assert_eq!(found.near[first..first + 5], [0, 0, 0, 3, 4].map(|offset| first + offset));
        }
    }
}
