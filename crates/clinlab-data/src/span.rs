//! A labelled stretch of a note.

use std::{iter, ops::Range};

use clinlab_spec::Result;
use clinlab_table::Place;
use serde::{Deserialize, Serialize};

/// A stretch of a note with its label. Offsets count the Unicode characters of the text as it was given, less a
/// byte-order mark.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Span {
    /// The offset of the first character.
    pub start: usize,
    /// The offset after the last character.
    pub end: usize,
    /// The kind of entity, or the label that the span is evidence for.
    pub label: String,
    /// The start and the end of each part of a split span. Empty for any other.
    #[serde(default)]
    pub fragments: Vec<[usize; 2]>,
}

impl Span {
    /// A span in one piece.
    pub fn new(characters: Range<usize>, label: String) -> Self {
        Self { start: characters.start, end: characters.end, label, fragments: Vec::new() }
    }

    /// The characters of each part.
    pub fn parts(&self) -> impl Iterator<Item = Range<usize>> {
        let whole = self.fragments.is_empty().then_some([self.start, self.end]);
        self.fragments.iter().copied().chain(whole).map(|[start, end]| start..end)
    }

    /// Moves the span so many characters to the right.
    pub(crate) fn shift(&mut self, by: usize) {
        for offset in [&mut self.start, &mut self.end].into_iter().chain(self.fragments.as_flattened_mut()) {
            *offset += by;
        }
    }
}

/// A text whose characters can be found by their offsets.
pub(crate) struct Characters {
    /// The byte at which each character starts, and then the text's length.
    starts: Vec<usize>,
}

impl Characters {
    pub fn of(text: &str) -> Self {
        let starts = text.char_indices().map(|(at, _)| at).skip(text.starts_with('\u{feff}').into());
        Self { starts: starts.chain(iter::once(text.len())).collect() }
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn bytes(&self, characters: Range<usize>) -> Range<usize> {
        self.starts[characters.start]..self.starts[characters.end]
    }

    pub fn characters(&self, bytes: Range<usize>) -> Range<usize> {
        let offset = |byte: usize| self.starts.partition_point(|&start| start < byte);
        offset(bytes.start)..offset(bytes.end)
    }
}

/// How closely a span must match the text that its file quotes.
#[derive(Clone, Copy)]
pub(crate) enum Quoting {
    /// Any space may stand for any other, since a quotation is one line.
    Exact,
    /// Only the letters and digits count, in any case.
    Letters,
}

/// Makes the spans of one text, and checks them against it.
pub(crate) struct SpanChecker<'a> {
    text: &'a str,
    characters: Characters,
    quoting: Quoting,
}

impl<'a> SpanChecker<'a> {
    pub fn new(text: &'a str, quoting: Quoting) -> Self {
        Self { text, characters: Characters::of(text), quoting }
    }

    fn comparable(&self, text: &str) -> String {
        match self.quoting {
            Quoting::Exact => text.trim_end().replace("\r\n", "\n").replace(char::is_whitespace, " "),
            Quoting::Letters => {
                text.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
            }
        }
    }

    /// What else the offsets may have counted.
    fn remedy(&self) -> String {
        let cause = if self.text.contains("\r\n") {
            "; the note's lines end in CRLF, which counts as two characters"
        } else if self.text.chars().any(|letter| letter.len_utf16() > 1) {
            "; an emoji counts as one character, though it is two in UTF-16"
        } else if !self.text.is_ascii() {
            ", and not its bytes"
        } else {
            ""
        };
        format!("count the note's Unicode characters from 0, with the end excluded{cause}")
    }

    /// The span with these parts. `name` is what an error at `place` calls it.
    pub fn span(
        &self,
        mut parts: Vec<[usize; 2]>,
        label: &str,
        quoted: Option<&str>,
        name: &str,
        place: &Place,
    ) -> Result<Span> {
        let length = self.characters.count();
        if let Some([start, end]) = parts.iter().find(|[start, end]| start > end || *end > length) {
            let cause = format!("{name} runs from {start} to {end}, and its note has {length} characters");
            return Err(place.error(cause, self.remedy()));
        }
        parts.retain(|[start, end]| start < end);
        if parts.is_empty() {
            return Err(
                place.error(format!("{name} is empty"), "give it an end after its start, or remove it")
            );
        }
        if label.trim().is_empty() {
            return Err(place.error(format!("{name} has no label"), "give it one"));
        }
        let slice = |[start, end]: [usize; 2]| &self.text[self.characters.bytes(start..end)];
        let (start, end) =
            parts.iter().fold((length, 0), |(start, end), part| (start.min(part[0]), end.max(part[1])));
        let joined = parts.iter().copied().map(slice).collect::<Vec<_>>().join(" ");
        if quoted.is_some_and(|quoted| self.comparable(quoted) != self.comparable(&joined)) {
            let cause =
                format!("{name} quotes a text that differs from the note's text from {start} to {end}");
            return Err(place.error(cause, self.remedy()));
        }
        let fragments = if parts.len() > 1 { parts } else { Vec::new() };
        Ok(Span { start, end, label: label.trim().into(), fragments })
    }
}

/// Reads offsets such as `307 316;348 361`.
pub(crate) fn parse_parts(text: &str) -> Option<Vec<[usize; 2]>> {
    let part = |part: &str| {
        let (start, end) = part.trim().split_once(' ')?;
        Some([start.parse().ok()?, end.trim().parse().ok()?])
    };
    text.split(';').map(part).collect()
}
