//! A `.json` file: an array of rows, an object of rows by their ids, or one row after another.

use std::{
    cell::Cell as Shared,
    fmt,
    io::{self, BufRead, BufReader, Read},
};

use clinlab_spec::{Error, Result};
use serde::{Deserializer, de};
use serde_json::value::{RawValue, to_raw_value};

use super::Members;
use crate::{
    LARGEST_ROW, Place,
    request::{Request, Visit},
    text::LARGEST_FILE,
};

/// How far the parser has read.
#[derive(Default)]
struct Position {
    newlines: Shared<usize>,
    /// The bytes since the end of the last whole row or member.
    row_bytes: Shared<usize>,
}

/// Tells a [`Position`] what passes, and fails within a row that is over the limit.
struct Counted<'a, R> {
    text: R,
    position: &'a Position,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let (length, Position { newlines, row_bytes }) = (self.text.read(bytes)?, self.position);
        newlines.update(|count| count + bytes[..length].iter().filter(|&&byte| byte == b'\n').count());
        row_bytes.update(|count| count + length);
        if row_bytes.get() > LARGEST_ROW { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(length) }
    }
}

struct RowReader<'a, 'v> {
    request: &'a Request<'a>,
    visit: Visit<'v>,
    position: &'a Position,
    rows: usize,
    /// The error that stopped the parser, if it was not the parser's own.
    failure: Option<Error>,
}

impl RowReader<'_, '_> {
    /// The line on which `json` begins, which the parser has just read.
    fn line_of(&self, json: &RawValue) -> usize {
        self.position.row_bytes.set(0);
        self.position.newlines.get().saturating_sub(json.get().matches('\n').count()) + 1
    }

    fn next_place(&mut self, line: usize) -> Place {
        self.rows += 1;
        self.request.file.at(self.rows, line)
    }

    /// Reads one row, to which `id` belongs if it is the row's key.
    fn row(&mut self, json: &RawValue, id: Option<&RawValue>, line: usize) -> Result<()> {
        let place = self.next_place(line);
        let mut members: Members = serde_json::from_str(json.get())
            .map_err(|_| place.error("the row is not a JSON object", "write each row as {\"text\": ...}"))?;
        if let Some(id) = id.filter(|_| members.0.iter().all(|(name, _)| !name.eq_ignore_ascii_case("id"))) {
            members.0.push(("id".into(), id));
        }
        members.visit(self.request, place, self.visit)
    }

    /// Reads an object that stands in no array. If its members are all objects, they are the rows.
    fn outer_object(&mut self, members: &[(String, Box<RawValue>, usize)], line: usize) -> Result<()> {
        let is_column =
            |name: &str| self.request.columns.iter().any(|column| column.required && column.is_named(name));
        if !members.is_empty() && members.iter().all(|(_, json, _)| json.get().starts_with('{')) {
            if members.iter().any(|(name, ..)| is_column(name)) {
                let cause = "it holds an object for each column, and not for each row";
                return Err(self
                    .request
                    .file
                    .error(cause, "save it with pandas' to_json(orient=\"records\")"));
            }
            return members.iter().try_for_each(|(id, json, line)| {
                let read = self.row(json, Some(&to_raw_value(id).expect("a string is JSON")), *line);
                self.request.recover(read)
            });
        }
        let place = self.next_place(line);
        if members.iter().map(|(_, json, _)| json.get().len()).sum::<usize>() > LARGEST_ROW {
            return Err(place.too_large());
        }
        let members = Members(members.iter().map(|(name, json, _)| (name.clone(), &**json)).collect());
        self.request.recover(members.visit(self.request, place, self.visit))
    }

    fn stop<E: de::Error>(&mut self, error: Error) -> E {
        self.failure = Some(error);
        E::custom("stopped")
    }
}

impl<'de> de::Visitor<'de> for &mut RowReader<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        while let Some(json) = rows.next_element::<Box<RawValue>>()? {
            let read = self.row(&json, None, self.line_of(&json));
            self.request.recover(read).map_err(|error| self.stop::<A::Error>(error))?;
        }
        Ok(())
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (line, mut members, mut bytes) = (self.position.newlines.get() + 1, Vec::new(), 0);
        while let Some((name, json)) = map.next_entry::<String, Box<RawValue>>()? {
            bytes += self.position.row_bytes.get();
            if bytes > LARGEST_FILE {
                let cause = "its outer object is over 1 GiB, the limit";
                return Err(self.stop(self.request.file.error(cause, "convert it to JSON Lines")));
            }
            let line = self.line_of(&json);
            members.push((name, json, line));
        }
        self.outer_object(&members, line).map_err(|error| self.stop(error))
    }
}

/// Passes over white space, and tells whether anything follows it.
fn has_more(text: &mut Counted<impl BufRead>) -> io::Result<bool> {
    while let Some(byte) = text.text.fill_buf()?.first() {
        if !byte.is_ascii_whitespace() {
            return Ok(true);
        }
        text.read_exact(&mut [0])?;
    }
    Ok(false)
}

pub(crate) fn read_document(text: impl Read, request: &Request, visit: Visit) -> Result<()> {
    let position = Position::default();
    let mut text = Counted { text: BufReader::with_capacity(1 << 16, text), position: &position };
    let mut reader = RowReader { request, visit, position: &position, rows: 0, failure: None };
    while has_more(&mut text).map_err(|cause| request.file.unreadable(cause))? {
        let Err(cause) = serde_json::Deserializer::from_reader(&mut text).deserialize_any(&mut reader) else {
            continue;
        };
        let place = reader.next_place(position.newlines.get() + 1);
        return Err(reader.failure.unwrap_or_else(|| match cause.io_error_kind() {
            Some(io::ErrorKind::FileTooLarge) => place.too_large(),
            Some(_) => place.unreadable(cause),
            None if cause.is_eof() => place.unreadable("the JSON ends early"),
            None if cause.to_string().starts_with("invalid unicode") => place.not_utf8(),
            // serde's own message may quote the row.
            None => place
                .error("not a JSON object", "write an array of objects, or one on each line, with no NaN"),
        }));
    }
    Ok(())
}
