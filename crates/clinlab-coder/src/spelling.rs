//! Finds words that are spelt alike: inflections, misspellings and cognates.

use foldhash::HashMap;

use crate::edits::EditCosts;

/// Shorter words must be equal.
const SHORTEST: usize = 4;
/// How many of the words that share the most letter pairs are compared.
const COMPARED: usize = 60;
const MOST_SIMILAR: usize = 8;
const LEAST_SIMILARITY: f32 = 0.65;

/// Words, by the pairs of letters that they hold.
pub struct SpellingIndex {
    words: Vec<(u32, Vec<char>)>,
    postings: HashMap<[char; 2], Vec<u32>>,
    costs: EditCosts,
}

fn letters(stem: &str) -> Option<Vec<char>> {
    let letters: Vec<char> = stem.chars().collect();
    (SHORTEST..=40).contains(&letters.len()).then_some(letters).filter(|_| !stem.contains(char::is_numeric))
}

fn pairs(letters: &[char]) -> Vec<[char; 2]> {
    let mut pairs: Vec<_> = letters.array_windows().copied().chain([['<', letters[0]]]).collect();
    pairs.sort_unstable();
    pairs.dedup();
    pairs
}

/// From 0 to 1, by the edit distance. What only lengthens the end of a word costs less, as it is often an affix.
fn similarity(word: &[char], known: &[char], costs: &EditCosts) -> f32 {
    let (shorter, longer) = (word.len().min(known.len()), word.len().max(known.len()));
    let table = costs.table(word, known);
    let distance = table
        .distance(word.len(), known.len())
        .min(table.distance(shorter, shorter) + 0.5 * (longer - shorter) as f32);
    1.0 - distance / longer as f32
}

impl SpellingIndex {
    pub fn new(words: impl IntoIterator<Item = u32>, stems: &[String], costs: EditCosts) -> Self {
        let words: Vec<_> =
            words.into_iter().filter_map(|word| Some((word, letters(&stems[word as usize])?))).collect();
        let mut postings: HashMap<_, Vec<u32>> = HashMap::default();
        for (index, (_, letters)) in (0..).zip(&words) {
            pairs(letters).into_iter().for_each(|pair| postings.entry(pair).or_default().push(index));
        }
        Self { words, postings, costs }
    }

    /// The words most like `stem`, each with its similarity.
    pub fn similar(&self, stem: &str) -> Vec<(u32, f32)> {
        let Some(letters) = letters(stem) else { return Vec::new() };
        let mut shared = vec![0u8; self.words.len()];
        for &index in pairs(&letters).iter().filter_map(|pair| self.postings.get(pair)).flatten() {
            shared[index as usize] += 1;
        }
        let overlap =
            |index: usize| f32::from(shared[index]) / (letters.len() + self.words[index].1.len()) as f32;
        let mut close: Vec<_> = (0..shared.len())
            .filter(|&index| 3 * usize::from(shared[index]) >= letters.len())
            .map(|index| (overlap(index), index))
            .filter(|it| it.0 >= 0.17)
            .collect();
        if close.len() > COMPARED {
            close.select_nth_unstable_by(COMPARED, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
            close.truncate(COMPARED);
        }
        let scored = close
            .into_iter()
            .map(|(_, index)| (self.words[index].0, similarity(&letters, &self.words[index].1, &self.costs)));
        let mut similar: Vec<_> = scored.filter(|it| it.1 >= LEAST_SIMILARITY).collect();
        similar.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        similar.truncate(MOST_SIMILAR);
        similar
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cognates_and_misspellings_are_found_and_numbers_are_not() {
        let stems = ["hypertension", "hypotension", "nephritis", "b1234"].map(String::from);
        let index = SpellingIndex::new(0..4, &stems, EditCosts::default());
        let found = |stem: &str| index.similar(stem).into_iter().map(|(word, _)| word).collect::<Vec<_>>();
        assert_eq!(
            [found("hipertension"), found("nefritis"), found("b1235"), found("fracture")],
            [vec![0, 1], vec![2], vec![], vec![]]
        );
    }
}
