//! CoNLL's columns: a token and its tag on each line, and a blank line after each sentence.
//!
//! Tags are read as seqeval reads them, so IOB1, IOB2, BIOES and BILOU need not be told apart.

use std::io::Read;

use clinlab_spec::Result;
use clinlab_table::{LARGEST_ROW, Place};

use super::{AnnotatedNote, Entity, for_each_line};
use crate::Span;

pub const DOCUMENT_START: &str = "-DOCSTART-";
/// The label of a tag that names none, such as a bare `B`.
const UNTYPED: &str = "entity";

struct Tag<'a> {
    label: &'a str,
    opens: bool,
    closes: bool,
}

/// Nothing if `text` is no tag, and `Some(None)` if it is `O`.
fn tag(text: &str) -> Option<Option<Tag<'_>>> {
    let (prefix, label) = text.split_once(['-', '_']).unwrap_or((text, UNTYPED));
    let (opens, closes) = match prefix {
        "O" if text == "O" => return Some(None),
        _ if label.is_empty() => return None,
        "B" => (true, false),
        "I" | "M" => (false, false),
        "E" | "L" => (false, true),
        "S" | "U" => (true, true),
        _ => return None,
    };
    Some(Some(Tag { label, opens, closes }))
}

/// A sentence, with offsets from its own start.
struct Sentence {
    note: AnnotatedNote,
    characters: usize,
    starts_document: bool,
    /// Whether the last entity may go on.
    is_open: bool,
}

impl Sentence {
    fn new(place: Place, starts_document: bool) -> Self {
        let note = AnnotatedNote { id: String::new(), text: String::new(), entities: Vec::new(), place };
        Self { note, characters: 0, starts_document, is_open: false }
    }

    fn push(&mut self, token: &str, tag: Option<Tag>, place: Place) {
        let gap = if self.note.text.is_empty() { "" } else { " " };
        self.note.text.extend([gap, token]);
        let start = self.characters + gap.len();
        self.characters = start + token.chars().count();
        let was_open = std::mem::replace(&mut self.is_open, tag.as_ref().is_some_and(|tag| !tag.closes));
        let Some(Tag { label, opens, .. }) = tag else { return };
        match self.note.entities.last_mut().filter(|last| was_open && !opens && last.span.label == label) {
            Some(last) => last.span.end = self.characters,
            None => self.note.entities.push(Entity {
                span: Span::new(start..self.characters, label.into()),
                codes: Vec::new(),
                place,
            }),
        }
    }
}

fn read_sentences(text: impl Read, file: &Place, needs_tags: bool) -> Result<Vec<Sentence>> {
    let (mut sentences, mut is_inside, mut starts_document) = (Vec::<Sentence>::new(), false, false);
    for_each_line(text, file, |place, line| {
        let cells: Vec<&str> = match line.trim().contains('\t') {
            true => line.trim().split('\t').map(str::trim).collect(),
            false => line.split_ascii_whitespace().collect(),
        };
        let found = cells.last().filter(|_| cells.len() > 1).and_then(|last| tag(last));
        let is_comment = line.starts_with('#') && found.is_none() && !is_inside && cells.len() > 1;
        if line.trim().is_empty() || cells[0] == DOCUMENT_START || is_comment {
            starts_document |= cells.first() == Some(&DOCUMENT_START);
            is_inside = false;
            return Ok(());
        }
        if needs_tags && found.is_none() {
            let help = "give each line a token first and a tag last, such as O, B-Disease or I-Disease, and no header";
            return Err(place.error("the line does not end in a tag", help));
        }
        if !std::mem::replace(&mut is_inside, true) {
            sentences.push(Sentence::new(place.clone(), std::mem::take(&mut starts_document)));
        }
        sentences.last_mut().expect("one has begun").push(cells[0], found.flatten(), place);
        Ok(())
    })?;
    Ok(sentences)
}

/// Each document if the file marks any, and otherwise each sentence. Tokens are joined by spaces, and sentences by line breaks.
pub fn read(text: impl Read, file: &Place, needs_tags: bool) -> Result<Vec<AnnotatedNote>> {
    let sentences = read_sentences(text, file, needs_tags)?;
    let has_documents = sentences.iter().any(|sentence| sentence.starts_document);
    let (mut notes, mut length) = (Vec::<AnnotatedNote>::new(), 0);
    for Sentence { mut note, characters, starts_document, .. } in sentences {
        match notes.last_mut().filter(|_| has_documents && !starts_document) {
            Some(document) => {
                note.entities.iter_mut().for_each(|entity| entity.span.shift(length + 1));
                document.text.extend(["\n", &note.text]);
                document.entities.extend(note.entities);
                length += 1 + characters;
            }
            None => {
                notes.push(AnnotatedNote { id: (notes.len() + 1).to_string(), ..note });
                length = characters;
            }
        }
    }
    match notes.iter().find(|note| note.text.len() > LARGEST_ROW) {
        Some(note) => Err(note.place.too_large()),
        None => Ok(notes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scheme_gives_the_same_entities() {
        let schemes = ["I-x I-x B-x O I-y", "B-x I-x B-x O B-y", "B-x E-x S-x O S-y", "B-x L-x U-x O U-y"];
        for (tags, gap) in schemes.into_iter().zip([" ", "\t", " NN ", "\t_\t"]) {
            let lines: String = ["añ", "😀", "c", "#", "e"]
                .iter()
                .zip(tags.split(' '))
                .map(|(token, tag)| format!("{token}{gap}{tag}\r\n"))
                .collect();
            let notes = read(
                format!("-DOCSTART- O\n\nhi O\n\n# id = 2\n{lines}").as_bytes(),
                &Place::default(),
                true,
            )
            .unwrap();
            let spans: Vec<_> = notes[0]
                .entities
                .iter()
                .map(|it| (it.span.start, it.span.end, it.span.label.as_str()))
                .collect();
            assert_eq!((notes.len(), notes[0].text.as_str()), (1, "hi\nañ 😀 c # e"));
            assert_eq!(spans, [(3, 7, "x"), (8, 9, "x"), (12, 13, "y")], "{tags}");
        }
    }
}
