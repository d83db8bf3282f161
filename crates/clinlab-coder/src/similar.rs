//! The known words that each word of some notes is spelt like.

use std::collections::BTreeSet;

use foldhash::HashMap;
use rayon::prelude::*;

use crate::{spelling::SpellingIndex, words::Words};

/// Finds the words of the training notes, and those of the titles, that are spelt like a given one.
pub struct SpellingIndexes {
    notes: SpellingIndex,
    titles: SpellingIndex,
}

impl SpellingIndexes {
    /// `note_counts` has how many training notes hold each of the `stems`.
    pub fn new<'a>(
        stems: &[String],
        note_counts: &[u32],
        titles: impl Iterator<Item = &'a Vec<u32>>,
    ) -> Self {
        Self {
            notes: SpellingIndex::new(
                (0..stems.len() as u32).filter(|&word| note_counts[word as usize] > 0),
                stems,
            ),
            titles: SpellingIndex::new(titles.flatten().copied().collect::<BTreeSet<_>>(), stems),
        }
    }
}

/// By word id: like words of the training notes, and of the titles.
pub struct SimilarWords(HashMap<u32, [Vec<(u32, f32)>; 2]>);

impl SimilarWords {
    pub fn of<'a>(
        notes: impl Iterator<Item = &'a Words>,
        stems: &[String],
        indexes: &SpellingIndexes,
    ) -> Self {
        let mut is_used = vec![false; stems.len()];
        notes.flat_map(|words| &words.ids).for_each(|&word| is_used[word as usize] = true);
        let similar = |word: usize| {
            let lists = [&indexes.notes, &indexes.titles].map(|index| {
                let mut similar = index.similar(&stems[word]);
                similar.retain(|&(other, _)| other as usize != word);
                similar.push((word as u32, 1.0));
                similar
            });
            (word as u32, lists)
        };
        Self((0..stems.len()).into_par_iter().filter(|&word| is_used[word]).map(similar).collect())
    }

    /// The words of the training notes that `word` is like, itself among them.
    pub fn in_notes(&self, word: u32) -> &[(u32, f32)] {
        &self.0[&word][0]
    }

    /// The same for the words of the titles.
    pub fn in_titles(&self, word: u32) -> &[(u32, f32)] {
        &self.0[&word][1]
    }

    pub fn to_title_word(&self, word: u32, title_word: u32) -> f32 {
        self.in_titles(word)
            .iter()
            .find(|(other, _)| *other == title_word)
            .map_or(0.0, |(_, similarity)| *similarity)
    }
}
