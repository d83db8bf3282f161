//! An edit distance whose costs are learnt, so that regular differences of spelling, such as "f" for "ph", count for little.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// Stands before a word's first letter and after its last.
const EDGE: char = ' ';
/// An edit's share of its context is counted as if that had occurred so many more times without it.
const PRIOR_COUNT: f32 = 10.0;
/// An edit with a lower share is no rule, and costs 1.
const LEAST_SHARE: f32 = 0.1;
const LEAST_COST: f32 = 0.15;

/// Two adjacent letters of the target word.
type Context = [char; 2];

/// What a word does to a [`Context`] of its target.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
enum Change {
    ReplaceFirst(char),
    DropFirst,
    DropSecond,
    Insert(char),
}

type Edit = (Context, Change);

/// The edits that cost less than 1, sorted.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct EditCosts(Vec<(Edit, f32)>);

/// The pair of letters around the gap before `target[at]`.
fn context(target: &[char], at: usize) -> Context {
    [at.wrapping_sub(1), at].map(|at| target.get(at).copied().unwrap_or(EDGE))
}

#[derive(Clone, Copy)]
enum Step {
    Drop,
    Align,
    Insert,
}

/// The distance between each start of a word and each start of its target, with the last step of the cheapest way.
pub struct EditTable {
    cells: Vec<(f32, Step)>,
    columns: usize,
}

impl EditTable {
    pub fn distance(&self, word_letters: usize, target_letters: usize) -> f32 {
        self.cells[word_letters * self.columns + target_letters].0
    }

    /// The edits of the cheapest way. A dropped letter counts in both of its contexts.
    fn edits(&self, word: &[char], target: &[char]) -> Vec<Edit> {
        let (mut row, mut column, mut all) = (word.len(), target.len(), Vec::new());
        while row + column > 0 {
            let here = context(target, column);
            match self.cells[row * self.columns + column].1 {
                Step::Drop => {
                    column -= 1;
                    all.extend([(here, Change::DropFirst), (context(target, column), Change::DropSecond)]);
                }
                Step::Align => {
                    (row, column) = (row - 1, column - 1);
                    all.extend(
                        (word[row] != target[column]).then_some((here, Change::ReplaceFirst(word[row]))),
                    );
                }
                Step::Insert => {
                    row -= 1;
                    all.push((here, Change::Insert(word[row])));
                }
            }
        }
        all
    }
}

impl EditCosts {
    /// Learns from pairs of a word and a target that are probably the same word.
    pub fn fit(pairs: &[[Vec<char>; 2]]) -> Self {
        let mut costs = Self::default();
        // The second round aligns the letters by the costs of the first.
        for _ in 0..2 {
            let (mut contexts, mut edits) =
                (HashMap::<Context, f32>::default(), HashMap::<Edit, f32>::default());
            for [word, target] in pairs {
                for at in 0..=target.len() {
                    *contexts.entry(context(target, at)).or_default() += 1.0;
                }
                for edit in costs.table(word, target).edits(word, target) {
                    *edits.entry(edit).or_default() += 1.0;
                }
            }
            let cost = |(edit, count): (Edit, f32)| {
                let share = (count / (contexts[&edit.0] + PRIOR_COUNT)).min(1.0);
                (share > LEAST_SHARE).then_some((edit, (1.0 - share).powi(2).max(LEAST_COST)))
            };
            costs.0 = edits.into_iter().filter_map(cost).collect();
            costs.0.sort_by_key(|(edit, _)| *edit);
        }
        costs
    }

    fn rules_of(&self, context: Context) -> &[(Edit, f32)] {
        let rest = &self.0[self.0.partition_point(|(edit, _)| edit.0 < context)..];
        &rest[..rest.iter().take_while(|(edit, _)| edit.0 == context).count()]
    }

    pub fn table(&self, word: &[char], target: &[char]) -> EditTable {
        let columns = target.len() + 1;
        let rules: Vec<_> = (0..columns).map(|at| self.rules_of(context(target, at))).collect();
        let cost = |column: usize, change: Change| {
            rules[column].iter().find(|(edit, _)| edit.1 == change).map_or(1.0, |(_, cost)| *cost)
        };
        let mut cells = vec![(0.0, Step::Align); (word.len() + 1) * columns];
        for row in 0..=word.len() {
            for column in usize::from(row == 0)..columns {
                let (at, mut best) = (row * columns + column, (f32::INFINITY, Step::Align));
                let mut consider = |from: usize, cost: f32, step: Step| {
                    if cells[from].0 + cost < best.0 {
                        best = (cells[from].0 + cost, step);
                    }
                };
                if column > 0 {
                    consider(
                        at - 1,
                        cost(column, Change::DropFirst).min(cost(column - 1, Change::DropSecond)),
                        Step::Drop,
                    );
                }
                if row > 0 && column > 0 {
                    let is_equal = word[row - 1] == target[column - 1];
                    consider(
                        at - columns - 1,
                        if is_equal { 0.0 } else { cost(column, Change::ReplaceFirst(word[row - 1])) },
                        Step::Align,
                    );
                }
                if row > 0 {
                    consider(at - columns, cost(column, Change::Insert(word[row - 1])), Step::Insert);
                }
                cells[at] = best;
            }
        }
        EditTable { cells, columns }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_regular_difference_costs_little_and_any_other_a_whole_edit() {
        let letters = |word: &str| Vec::from_iter(word.chars());
        let pairs: Vec<_> = ('a'..='e')
            .flat_map(|a| {
                ('i'..='o').map(move |b| [format!("{a}f{b}r"), format!("{a}ph{b}r")].map(|it| letters(&it)))
            })
            .collect();
        let distance = |costs: &EditCosts, word: &str, target: &str| {
            costs.table(&letters(word), &letters(target)).distance(word.len(), target.len())
        };
        let learnt = EditCosts::fit(&pairs);
        assert_eq!(distance(&EditCosts::default(), "nefritis", "nephritis"), 2.0);
        assert!(distance(&learnt, "nefritis", "nephritis") < 0.5);
        assert_eq!(distance(&learnt, "neuritis", "neurosis"), 2.0);
    }
}
