//! Warnings that count what a model did not read, or predicted too often.
//!
//! Each is a fixed sentence filled with numbers, so a pack can hold it without holding a path or a word of a note.

use std::fmt::{self, Display};

const FIRST_AT: &str = ", first at ";

/// The sentence of a counted warning, with `#` for each number.
#[derive(Clone, Copy, PartialEq)]
pub struct CountedWarning(&'static str);

macro_rules! counts {
    ($($name:ident = $sentence:literal;)*) => {
        impl CountedWarning {
            $(#[doc = $sentence] pub const $name: Self = Self($sentence);)*

            const SENTENCES: &[&str] = &[$($sentence),*];
        }
    };
}

counts! {
    CUT_TO_TOKENS = "`tokenizer.max_tokens` cuts # of # notes to # tokens";
    CHUNK_CUT_TO_TOKENS = "`tokenizer.max_tokens` cuts a chunk in # of # notes to # tokens";
    CUT_TO_WORDS = "`tokenizer.max_words` cuts # of # notes to # words";
    LAST_CHUNK_DROPPED = "`chunks.min_words` leaves out the end of # of # notes";
    REFERENCES_CUT = "`tokenizer.max_tokens` cuts # of the # texts to # tokens";
    INPUTS_CUT = "`encoder.length` cuts # of # inputs to # tokens";
    TARGETS_CUT = "`encoder.reference_length` cuts a reference in # of # examples to # tokens";
    UNKNOWN_CHARACTERS = "# of # examples hold characters that the tokenizer lacks, which the model reads and writes as <unk>";
    GENERATED_TEXTS_CUT = "`decode.max_tokens` cuts # of # texts short";
    TOKENIZER_DROPS_NUMBERS = "the tokenizer drops numbers from # of # notes, # in all";
    CLEANING_DROPS_NUMBERS = "`data.cleaning` drops or alters numbers in # of # notes, # in all";
    TASK_DROPS_NUMBERS = "`task.drop_digits` drops numbers from # of # notes, # in all";
    NO_WORD = "no word is found in # of # notes";
    NO_KNOWN_WORD = "# of # notes have no known word, as the vocabulary lacks all of theirs";
    UNKNOWN_CATEGORY = "# of # notes have a feature whose category no training note has, which then counts as no category";
    NO_VECTOR = "# of # terms have no vector, as a word of theirs is unknown";
    NEARLY_EVERY_LABEL = "the model predicts nearly every label: # of # labels for each note on average, where a training note has about #";
    NEARLY_ALWAYS_YES = "the model predicts yes for # of # notes, where #% of the training notes are positive";
}

/// A counted warning with its numbers.
#[derive(Clone)]
pub struct Counts {
    pub(crate) warning: CountedWarning,
    pub(crate) numbers: Vec<usize>,
    pub(crate) set: Option<String>,
    pub(crate) first: Option<String>,
}

impl Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fill = |sentence: String, number: &usize| sentence.replacen('#', &number.to_string(), 1);
        self.set.iter().try_for_each(|set| write!(f, "{set}: "))?;
        f.write_str(&self.numbers.iter().fold(self.warning.0.to_owned(), fill))?;
        self.first.iter().try_for_each(|first| write!(f, "{FIRST_AT}{first}"))
    }
}

/// Adds up the counted warnings of one batch after another, to give those of all the batches.
#[derive(Default)]
pub struct CountTotals {
    /// Each warning's totals, with the number of examples in the batches that drew it.
    totals: Vec<(Counts, usize)>,
    examples: usize,
}

impl CountTotals {
    /// Adds the `warnings` of a batch of so many `examples`.
    pub fn add(&mut self, warnings: Vec<Counts>, examples: usize) {
        self.examples += examples;
        for counts in warnings {
            let Some((total, among)) =
                self.totals.iter_mut().find(|(total, _)| total.warning == counts.warning)
            else {
                self.totals.push((counts, examples));
                continue;
            };
            // The other numbers are limits and means.
            let summed = match counts.warning {
                CountedWarning::NEARLY_EVERY_LABEL => 0,
                CountedWarning::TOKENIZER_DROPS_NUMBERS
                | CountedWarning::CLEANING_DROPS_NUMBERS
                | CountedWarning::TASK_DROPS_NUMBERS => 3,
                _ => 2,
            };
            total
                .numbers
                .iter_mut()
                .zip(counts.numbers)
                .take(summed)
                .for_each(|(total, more)| *total += more);
            *among += examples;
        }
    }

    /// The warnings of all the examples so far.
    pub fn warnings(&self) -> impl Iterator<Item = Counts> {
        self.totals.iter().filter_map(|(total, among)| {
            let mut total = total.clone();
            if [CountedWarning::NEARLY_EVERY_LABEL, CountedWarning::NEARLY_ALWAYS_YES]
                .contains(&total.warning)
            {
                // One batch may be so by chance.
                return (2 * among > self.examples).then_some(total);
            }
            total.numbers[1] = total.numbers[1] * self.examples / among;
            Some(total)
        })
    }
}

impl CountedWarning {
    /// A run's counted warning without the place of its first note. Any other warning gives nothing.
    pub fn without_place(warning: &str) -> Option<&str> {
        let counted = warning.split_once(FIRST_AT).map_or(warning, |(counted, _)| counted);
        let (set, sentence) = counted.split_once(": ")?;
        let is_set_name = set.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
        let words = || sentence.chars().filter(|letter| !letter.is_ascii_digit());
        let is_counted = Self::SENTENCES.iter().any(|known| known.replace('#', "").chars().eq(words()));
        (is_set_name && is_counted).then_some(counted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Observer, Report, Silent, WarningRecorder};

    #[test]
    fn the_totals_of_batches_are_those_of_all_their_notes() {
        let counts =
            |warning, numbers: &[usize]| Counts { warning, numbers: numbers.into(), set: None, first: None };
        let mut totals = CountTotals::default();
        totals.add(vec![counts(CountedWarning::NEARLY_ALWAYS_YES, &[10, 10, 20])], 10);
        for cut in [1, 2] {
            let dropped = counts(CountedWarning::TOKENIZER_DROPS_NUMBERS, &[4, 20, 9]);
            totals.add(vec![counts(CountedWarning::CUT_TO_TOKENS, &[cut, 20, 500]), dropped], 20);
        }
        let expected = [
            "`tokenizer.max_tokens` cuts 3 of 50 notes to 500 tokens",
            "the tokenizer drops numbers from 8 of 50 notes, 18 in all",
        ];
        assert_eq!(Vec::from_iter(totals.warnings().map(|counts| counts.to_string())), expected);
    }

    #[test]
    fn only_a_counted_warning_is_kept_and_it_loses_its_place() {
        let recorder = WarningRecorder::new(&Silent);
        CountedWarning::CUT_TO_TOKENS.warn(
            &[3, 40, 500],
            Some("test"),
            Some(&"ward 7.csv, line 2"),
            &recorder,
        );
        CountedWarning::NO_WORD.warn(&[1, 2], Some("/home/notes.csv"), None, &recorder);
        recorder.report(Report::Warning("test: notes.csv has 3 blank cells"));
        let warnings = recorder.take_warnings();
        assert!(warnings[0].ends_with("tokens, first at ward 7.csv, line 2"));
        let kept: Vec<_> = warnings.iter().map(|warning| CountedWarning::without_place(warning)).collect();
        assert_eq!(kept, [Some("test: `tokenizer.max_tokens` cuts 3 of 40 notes to 500 tokens"), None, None]);
    }
}
