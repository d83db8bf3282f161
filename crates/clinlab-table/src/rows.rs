//! Divides CSV into rows and cells, without copying them.
//!
//! The `csv` crate is not used for this. It forgives a broken quote by joining rows, which would lose
//! examples unseen; it buffers a cell of any size; and it is several times slower on long notes.

use std::{
    borrow::Cow,
    io::{self, Read},
    ops::Range,
};

use clinlab_spec::Result;
use memchr::{memchr, memchr_iter, memchr3};

use crate::{LARGEST_ROW, Place, Quotes, SetIn, quotes::or_literal_quotes};

const BLOCK: usize = 1 << 18;

/// Where a cell's content is in its row.
struct Span {
    range: Range<usize>,
    has_doubled_quotes: bool,
}

/// Why some bytes do not begin with a whole row.
enum Stop {
    /// The row is incomplete, and more bytes may complete it.
    Unfinished,
    Broken(&'static str),
}

/// The end of the quoted cell whose content begins at `start`, and whether it has doubled quotes.
fn closing_quote(bytes: &[u8], start: usize) -> Option<(usize, bool)> {
    let mut from = start;
    loop {
        let quote = from + memchr(b'"', &bytes[from..])?;
        if bytes.get(quote + 1) != Some(&b'"') {
            return Some((quote, from != start));
        }
        from = quote + 2;
    }
}

/// Fills `cells` from the first row of `bytes`, and gives its length with its line ending.
fn split(
    bytes: &[u8],
    delimiter: u8,
    quotes: Quotes,
    is_all: bool,
    cells: &mut Vec<Span>,
) -> Result<usize, Stop> {
    cells.clear();
    let mut at = 0;
    loop {
        if quotes == Quotes::Standard && bytes.get(at) == Some(&b'"') {
            let unclosed = if is_all { Stop::Broken("a quote is never closed") } else { Stop::Unfinished };
            let (end, has_doubled_quotes) = closing_quote(bytes, at + 1).ok_or(unclosed)?;
            cells.push(Span { range: at + 1..end, has_doubled_quotes });
            at = end + 1 + bytes[end + 1..].iter().take_while(|&&byte| byte == b' ').count();
        } else {
            let end =
                memchr3(delimiter, b'\n', b'\r', &bytes[at..]).map_or(bytes.len(), |length| at + length);
            cells.push(Span { range: at..end, has_doubled_quotes: false });
            at = end;
        }
        match bytes[at..] {
            [] | [b'\r'] if !is_all => return Err(Stop::Unfinished),
            [] => return Ok(at),
            [b'\r', b'\n', ..] => return Ok(at + 2),
            [b'\r' | b'\n', ..] => return Ok(at + 1),
            [byte, ..] if byte == delimiter => at += 1,
            _ => return Err(Stop::Broken("text follows the quote that ends a cell")),
        }
    }
}

/// A reader that stands at one row.
pub(crate) struct Rows<R> {
    text: R,
    delimiter: u8,
    quotes: Quotes,
    buffer: Vec<u8>,
    /// The present row's bytes in `buffer`.
    row: Range<usize>,
    cells: Vec<Span>,
    /// Where the next row begins.
    next: Place,
    /// How the text ended, once it has.
    end: Option<io::Result<()>>,
    /// Whether the reader takes only the bytes that have come, and waits for no more than a row needs.
    pub is_live: bool,
}

impl<R: Read> Rows<R> {
    /// `text` begins at `first`.
    pub fn new(text: R, delimiter: u8, quotes: Quotes, first: Place) -> Self {
        Self {
            text,
            delimiter,
            quotes,
            buffer: Vec::new(),
            row: 0..0,
            cells: Vec::new(),
            next: first,
            end: None,
            is_live: false,
        }
    }

    /// Moves to the next row, and gives its place.
    pub fn advance(&mut self, set_in: &SetIn) -> Result<Option<Place>> {
        loop {
            let (rest, is_all) = (&self.buffer[self.row.end..], matches!(self.end, Some(Ok(()))));
            if rest.is_empty() && is_all {
                return Ok(None);
            }
            match (split(rest, self.delimiter, self.quotes, is_all, &mut self.cells), &self.end) {
                (Ok(length), _) if length <= LARGEST_ROW => {
                    let lines =
                        memchr_iter(if rest[length - 1] == b'\r' { b'\r' } else { b'\n' }, &rest[..length]);
                    let following = self.next.at(self.next.row() + 1, self.next.line() + lines.count());
                    self.row = self.row.end..self.row.end + length;
                    return Ok(Some(std::mem::replace(&mut self.next, following)));
                }
                (Err(Stop::Broken(cause)), _) => {
                    let help = or_literal_quotes(
                        "close the quoted cell, and write a quote inside one twice, as \"\"",
                        set_in,
                    );
                    return Err(self.next.error(cause, help));
                }
                _ if rest.len() > LARGEST_ROW => return Err(self.next.too_large()),
                (_, Some(Err(cause))) => return Err(self.next.unreadable(cause)),
                _ => self.read_more(),
            }
        }
    }

    /// At least doubles what is left, since an unfinished row is scanned again.
    fn read_more(&mut self) {
        self.buffer.drain(..std::mem::take(&mut self.row).end);
        let wanted = self.buffer.len().max(BLOCK);
        if self.is_live {
            let mut block = [0; 1 << 16];
            match self.text.read(&mut block) {
                Ok(length @ 1..) => self.buffer.extend_from_slice(&block[..length]),
                ended => self.end = Some(ended.map(drop)),
            }
            return;
        }
        self.buffer.reserve(wanted);
        match (&mut self.text).take(wanted as u64).read_to_end(&mut self.buffer) {
            Ok(length) if length == wanted => {}
            ended => self.end = Some(ended.map(drop)),
        }
    }

    /// The present row as it is written, with its line ending.
    pub fn written(&self) -> &[u8] {
        &self.buffer[self.row.clone()]
    }

    /// The present row's cells as they are written, less their outer quotes.
    pub fn raw(&self) -> impl DoubleEndedIterator<Item = &[u8]> + ExactSizeIterator {
        self.cells.iter().map(|cell| &self.buffer[self.row.start..][cell.range.clone()])
    }

    /// One of the row's cells, unless that is not UTF-8.
    pub fn text(&self, index: usize) -> Option<Cow<'_, str>> {
        let cell = &self.cells[index];
        let text = str::from_utf8(&self.buffer[self.row.start..][cell.range.clone()]).ok()?;
        if !cell.has_doubled_quotes {
            return Some(text.into());
        }
        let (mut plain, mut from) = (String::with_capacity(text.len()), 0);
        for quote in memchr_iter(b'"', text.as_bytes()).step_by(2) {
            plain += &text[from..quote];
            from = quote + 1;
        }
        Some((plain + &text[from..]).into())
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, seq::IndexedRandom};

    use super::*;

    #[test]
    fn what_the_csv_crate_writes_is_read_back_across_blocks() {
        let rng = &mut clinlab_runs::random(0, "cells", 0);
        for terminator in [csv::Terminator::CRLF, csv::Terminator::Any(b'\n'), csv::Terminator::Any(b'\r')] {
            let mut cell = |_| {
                let length = if rng.random_bool(1e-4) { 2 * BLOCK } else { rng.random_range(0..6) };
                (0..length)
                    .map(|_| *['a', 'é', ' ', ',', '"', '\r', '\n'].choose(rng).unwrap())
                    .collect::<String>()
            };
            let table: Vec<[String; 3]> = (0..30_000).map(|_| std::array::from_fn(&mut cell)).collect();
            let mut writer = csv::WriterBuilder::new().terminator(terminator).from_writer(Vec::new());
            for row in table.iter() {
                writer.write_record(row).unwrap();
            }
            let mut rows = Rows::new(
                io::Cursor::new(writer.into_inner().unwrap()),
                b',',
                Quotes::Standard,
                Place::default().at(1, 1),
            );
            for (index, expected) in table.iter().enumerate() {
                assert_eq!(
                    (rows.advance(&SetIn::Nowhere).unwrap().unwrap().row(), rows.raw().len()),
                    (index + 1, 3)
                );
                assert_eq!(&[0, 1, 2].map(|cell| rows.text(cell).unwrap()), expected);
            }
            assert!(rows.advance(&SetIn::Nowhere).unwrap().is_none());
        }
    }
}
