//! The known words that each word of some notes is spelt like.

use std::collections::BTreeSet;

use foldhash::HashMap;
use rayon::prelude::*;

use crate::{edits::EditCosts, spelling::SpellingIndex, words::Words};

/// Finds the words of the training notes, and those of the titles, that are spelt like a given one.
pub struct SpellingIndexes {
    notes: SpellingIndex,
    titles: SpellingIndex,
}

/// A word and the title word that is nearest to it are taken for the same word from this similarity on.
const LEAST_COGNATE: f32 = 0.78;

fn known_words(note_counts: &[u32]) -> impl Iterator<Item = u32> {
    (0..).zip(note_counts).filter(|(_, count)| **count > 0).map(|(word, _)| word)
}

/// Learns how the notes spell the titles' words, from the words that the titles lack. It reads no label.
pub fn learn_title_spelling(stems: &[String], note_counts: &[u32], title_words: &BTreeSet<u32>) -> EditCosts {
    let index = SpellingIndex::new(title_words.iter().copied(), stems, EditCosts::default());
    let foreign: Vec<u32> = known_words(note_counts).filter(|word| !title_words.contains(word)).collect();
    let pair = |&word: &u32| {
        let &(nearest, _) =
            index.similar(&stems[word as usize]).first().filter(|it| it.1 >= LEAST_COGNATE)?;
        Some([word, nearest].map(|word| stems[word as usize].chars().collect()))
    };
    EditCosts::fit(&foreign.par_iter().filter_map(pair).collect::<Vec<_>>())
}

impl SpellingIndexes {
    /// `note_counts` has how many training notes hold each of the `stems`.
    pub fn new(
        stems: &[String],
        note_counts: &[u32],
        title_words: BTreeSet<u32>,
        title_spelling: EditCosts,
    ) -> Self {
        Self {
            notes: SpellingIndex::new(known_words(note_counts), stems, EditCosts::default()),
            titles: SpellingIndex::new(title_words, stems, title_spelling),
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
