//! Writes notes with their spans as brat's files or CoNLL's columns.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    fmt::Write,
    ops::Range,
    path::{Component, Path},
};

use clinlab_runs::{Observer, Report, write_atomically};
use clinlab_spec::Result;
use clinlab_text::{is_unspaced, segments::sentences};
use unicode_normalization::char::is_combining_mark;

use super::conll::DOCUMENT_START;
use crate::{Example, Span, span::Characters};

/// What a format could not hold as it was.
#[derive(Default)]
pub struct Unwritten {
    overlapping: usize,
    split: usize,
    renamed: BTreeSet<String>,
}

impl Unwritten {
    /// Neither format allows a space in a label.
    fn label(&mut self, label: &str) -> String {
        if label.contains(char::is_whitespace) {
            self.renamed.insert(label.into());
        }
        label.replace(char::is_whitespace, "_")
    }

    /// Warns of each kind.
    pub fn warn(&self, observer: &dyn Observer) {
        let kinds = [
            (
                self.overlapping,
                "spans are left out because they contain no token, or overlap a longer span (a token can \
                 have only one tag)",
            ),
            (
                self.split,
                "discontinuous spans are written as one span, from their first offset to their last",
            ),
            (self.renamed.len(), "labels have `_` in place of their spaces"),
        ];
        for (count, what) in kinds.into_iter().filter(|&(count, _)| count > 0) {
            observer.report(Report::Warning(&format!("{count} {what}")));
        }
    }
}

/// The parts of a span, cut at line breaks, which an .ann file cannot quote.
fn parts_within_lines(span: &Span, letters: &[char]) -> Vec<Range<usize>> {
    let mut parts: Vec<Range<usize>> = Vec::new();
    for part in span.parts() {
        let before = parts.len();
        for at in part.filter(|&at| !matches!(letters[at], '\r' | '\n')) {
            match parts[before..].last_mut().filter(|last| last.end == at) {
                Some(last) => last.end += 1,
                None => parts.push(at..at + 1),
            }
        }
    }
    parts
}

/// Writes the .txt and the .ann file of `example`, with these `spans`, into `folder`.
pub fn write_brat(folder: &Path, example: &Example, spans: &[Span], unwritten: &mut Unwritten) -> Result<()> {
    let is_plain = |step: Component| matches!(step, Component::Normal(name) if !name.as_encoded_bytes().starts_with(b"."));
    let [text_file, ann_file] =
        ["txt", "ann"].map(|extension| folder.join(format!("{}.{extension}", example.id)));
    if example.id.is_empty() || !Path::new(&example.id).components().all(is_plain) || text_file.exists() {
        let help = "give each note an id of its own, with no part that starts with a dot or a slash";
        return Err(example.place.error("the id cannot be used as the name of a new file", help));
    }
    let text = example.given_text();
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
    let (letters, mut lines) = (Vec::from_iter(text.chars()), String::new());
    for (number, span) in (1..).zip(spans) {
        let parts = parts_within_lines(span, &letters);
        let offsets: Vec<_> = parts.iter().map(|part| format!("{} {}", part.start, part.end)).collect();
        let quoted: Vec<String> = parts.into_iter().map(|part| letters[part].iter().collect()).collect();
        _ = writeln!(
            lines,
            "T{number}\t{} {}\t{}",
            unwritten.label(&span.label),
            offsets.join(";"),
            quoted.join(" ")
        );
    }
    write_atomically(&text_file, text)?;
    write_atomically(&ann_file, lines)
}

/// Writes notes one after another as IOB2, with tabs.
#[derive(Default)]
pub struct ConllWriter {
    /// What could not be written as it was.
    pub unwritten: Unwritten,
}

/// The characters of each word and punctuation mark. A token also ends at each of the `cuts`.
fn tokens(letters: &[char], cuts: &BTreeSet<usize>) -> Vec<Range<usize>> {
    let is_spaced =
        |letter: char| (letter.is_alphanumeric() && !is_unspaced(letter)) || is_combining_mark(letter);
    let mut all: Vec<Range<usize>> = Vec::new();
    for (at, &letter) in letters.iter().enumerate().filter(|(_, letter)| !letter.is_whitespace()) {
        let goes_on = |last: &&mut Range<usize>| {
            last.end == at && is_spaced(letters[at - 1]) && is_spaced(letter) && !cuts.contains(&at)
        };
        match all.last_mut().filter(goes_on) {
            Some(last) => last.end += 1,
            None => all.push(at..at + 1),
        }
    }
    all
}

impl ConllWriter {
    /// The lines of `example`, with these `spans`.
    pub fn document(&mut self, example: &Example, spans: &[Span]) -> String {
        let text = example.given_text();
        let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
        let (letters, characters) = (Vec::from_iter(text.chars()), Characters::of(text));
        let tokens = tokens(&letters, &spans.iter().flat_map(|span| [span.start, span.end]).collect());
        let mut tags: Vec<Option<String>> = vec![None; tokens.len()];
        let mut spans = Vec::from_iter(spans);
        spans.sort_by_key(|span| (!span.fragments.is_empty(), Reverse(span.end - span.start)));
        for span in spans {
            let [first, end] =
                [span.start, span.end].map(|offset| tokens.partition_point(|token| token.start < offset));
            if first == end || tags[first..end].iter().any(Option::is_some) {
                self.unwritten.overlapping += 1;
                continue;
            }
            self.unwritten.split += usize::from(!span.fragments.is_empty());
            let label = self.unwritten.label(&span.label);
            tags[first..end].fill(Some(format!("I-{label}")));
            tags[first] = Some(format!("B-{label}"));
        }
        let start_of = |sentence: &str| characters.characters(clinlab_text::bytes_of(sentence, text)).start;
        let starts: BTreeSet<usize> = sentences(text, 1).into_iter().map(start_of).collect();
        let mut lines = format!("{DOCUMENT_START}\tO\n");
        for (index, (token, tag)) in tokens.into_iter().zip(tags).enumerate() {
            let tag = tag.as_deref().unwrap_or("O");
            if index == 0 || (starts.contains(&token.start) && !tag.starts_with('I')) {
                lines.push('\n');
            }
            _ = writeln!(lines, "{}\t{tag}", String::from_iter(&letters[token]));
        }
        lines
    }
}
