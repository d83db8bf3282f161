//! Warnings that count the notes which a model does not read as they were written.

use clinlab_data::Example;
use clinlab_runs::{CountedWarning, Observer, Report};
use clinlab_text::{Vocabulary, outline::unmarked};

/// Whether any of `tokens` is a word or a part of one that the vocabulary has. Known punctuation does not count.
pub fn has_known_word(tokens: &[u32], vocabulary: &dyn Vocabulary) -> bool {
    let (unknown, spellings) = (vocabulary.unknown(), vocabulary.tokens());
    let mut ids = tokens.iter().map(|&token| unmarked(token));
    ids.any(|id| id != unknown && spellings[id as usize].contains(char::is_alphanumeric))
}

/// Passes on every report but warnings, for notes that are warned of when they are scored again.
pub struct WithoutWarnings<'a>(pub &'a dyn Observer);

impl Observer for WithoutWarnings<'_> {
    fn report(&self, report: Report) {
        if !matches!(report, Report::Warning(_)) {
            self.0.report(report);
        }
    }

    fn stop_requested(&self) -> bool {
        self.0.stop_requested()
    }
}

/// One set of notes to warn about.
pub struct NoteWarnings<'a> {
    set: Option<&'a str>,
    notes: Vec<&'a Example>,
    observer: &'a dyn Observer,
}

impl<'a> NoteWarnings<'a> {
    /// `set` is the name of the notes' set. The notes given to `predict` have none.
    pub fn new(
        set: Option<&'a str>,
        notes: impl IntoIterator<Item = &'a Example>,
        observer: &'a dyn Observer,
    ) -> Self {
        Self { set, notes: notes.into_iter().collect(), observer }
    }

    /// Warns if any note is affected, by its index. The sentence takes their number, that of all notes, and any `detail`.
    pub fn count(
        &self,
        sentence: CountedWarning,
        detail: Option<usize>,
        is_affected: impl Fn(usize) -> bool,
    ) {
        let mut affected = (0..self.notes.len()).filter(|&note| is_affected(note));
        let Some(first) = affected.next() else { return };
        let mut numbers = vec![affected.count() + 1, self.notes.len()];
        numbers.extend(detail);
        sentence.warn(&numbers, self.set, Some(&self.notes[first].place), self.observer);
    }

    /// Warns of the numbers that each note has lost, by its index.
    pub fn count_numbers(&self, sentence: CountedWarning, dropped: impl Fn(usize) -> usize) {
        let each: Vec<usize> = (0..self.notes.len()).map(dropped).collect();
        self.count(sentence, Some(each.iter().sum()), |note| each[note] > 0);
    }

    /// Warns of the numbers that cleaning took out when the notes were read.
    pub fn count_cleaned_numbers(&self) {
        self.count_numbers(CountedWarning::CLEANING_DROPS_NUMBERS, |note| {
            self.notes[note].numbers_dropped_by_cleaning()
        });
    }
}
