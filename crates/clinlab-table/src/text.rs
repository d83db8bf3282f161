//! From a file to its text, or to its lines.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use clinlab_runs::read_ahead;
use clinlab_spec::{AtPath, Error, Result};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::{Place, heading::is_among};

/// The most bytes in one row or note.
pub const LARGEST_ROW: usize = 16 << 20;

/// The most bytes in a file that cannot be read as a stream.
pub(crate) const LARGEST_FILE: usize = 1 << 30;

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

pub(crate) fn is_compressed(path: &Path) -> bool {
    ["gz", "zst", "zstd", "br"].iter().any(|extension| has_extension(path, extension))
}

/// The name of a file without the extension of its compression.
pub fn plain_name(path: &Path) -> &Path {
    Path::new(if is_compressed(path) { path.file_stem() } else { path.file_name() }.unwrap_or_default())
}

/// A file's extension before that of its compression, in lower case.
pub fn extension(path: &Path) -> String {
    plain_name(path).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub(crate) fn decompressed(file: File, path: &Path) -> Result<Box<dyn Read>> {
    const BUFFER: usize = 1 << 16;
    let size = file.metadata().map_or(0, |file| file.len());
    Ok(if has_extension(path, "gz") {
        read_ahead(MultiGzDecoder::new(BufReader::with_capacity(BUFFER, file)), size)
    } else if has_extension(path, "br") {
        read_ahead(brotli_decompressor::Decompressor::new(file, BUFFER), size)
    } else if is_compressed(path) {
        read_ahead(zstd::Decoder::new(file).reading(path)?, size)
    } else {
        read_ahead(file, size)
    })
}

/// Opens a file, and decompresses it if its name ends in `.gz`, `.zst` or `.br`.
pub fn open_bytes(path: &Path) -> Result<Box<dyn Read>> {
    decompressed(File::open(path).reading(path)?, path)
}

/// The encoding that an option names.
pub fn encoding_named(name: &Option<String>) -> Result<Option<&'static Encoding>> {
    let find = |name: &String| {
        Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
            Error::input(format!("unknown encoding `{name}`"))
                .help("write one such as windows-1252, latin1, utf-16le or gbk")
        })
    };
    name.as_ref().map(find).transpose()
}

/// Gives UTF-8 without a byte-order mark. What claims to be UTF-8 passes through unchecked.
pub fn decoded(bytes: impl Read, encoding: Option<&'static Encoding>) -> impl Read {
    let encoding = encoding.filter(|&encoding| encoding != encoding_rs::UTF_8);
    DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
}

/// The whole of `text`, or nothing if it has over `largest` bytes.
fn read_at_most(text: impl Read, file: &Place, largest: usize) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    text.take(largest as u64 + 1).read_to_end(&mut bytes).map_err(|cause| file.unreadable(cause))?;
    (bytes.len() <= largest).then(|| String::from_utf8(bytes).map_err(|_| file.not_utf8())).transpose()
}

/// The text of a file that is one note.
pub fn read_text(text: impl Read, file: &Place) -> Result<String> {
    read_at_most(text, file, LARGEST_ROW)?.ok_or_else(|| file.too_large())
}

/// The text of a file in a format that is parsed whole.
pub fn read_whole(path: &Path) -> Result<String> {
    let file = Place::file(path.display());
    read_at_most(decoded(open_bytes(path)?, None), &file, LARGEST_FILE)?.ok_or_else(|| {
        file.error("it is over 1 GiB, the limit for this format", "divide it, or convert it to JSON Lines")
    })
}

/// A JSON file of a published `shape`. The error quotes nothing.
pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path, shape: &str) -> Result<(T, Place)> {
    let (text, file) = (read_whole(path)?, Place::file(path.display()));
    let misshapen = |cause: serde_json::Error| {
        let place = file.at(cause.line(), cause.line());
        place.error(
            format!("not {shape}, from character {}", cause.column()),
            format!("name a file that holds {shape}"),
        )
    };
    Ok((serde_json::from_str(&text).map_err(misshapen)?, file))
}

/// [`read_lines`] for the file at `path`, in UTF-8.
pub fn read_file_lines(path: &Path, visit: impl FnMut(Place, &str) -> Result<()>) -> Result<()> {
    read_lines(decoded(open_bytes(path)?, None), &Place::file(path.display()), visit)
}

/// Calls `visit` with each line that is not blank, without its line ending.
pub fn read_lines(
    text: impl Read,
    file: &Place,
    mut visit: impl FnMut(Place, &str) -> Result<()>,
) -> Result<()> {
    read_all_lines(text, file, |place, line| if line.trim().is_empty() { Ok(()) } else { visit(place, line) })
}

/// [`read_lines`], with the blank lines too.
pub fn read_all_lines(
    text: impl Read,
    file: &Place,
    mut visit: impl FnMut(Place, &str) -> Result<()>,
) -> Result<()> {
    for_each_line(text, file, |line| line.and_then(|(place, line)| visit(place, line)))
}

/// Calls `visit` with each line, or with why it cannot be read.
pub(crate) fn for_each_line(
    text: impl Read,
    file: &Place,
    mut visit: impl FnMut(Result<(Place, &str)>) -> Result<()>,
) -> Result<()> {
    let (mut text, mut line) = (BufReader::with_capacity(1 << 16, text), Vec::new());
    for number in 1.. {
        let place = file.at(number, number);
        line.clear();
        match (&mut text).take(LARGEST_ROW as u64 + 1).read_until(b'\n', &mut line) {
            Ok(0) => break,
            Ok(length) if length > LARGEST_ROW => {
                visit(Err(place.too_large()))?;
                if !line.ends_with(b"\n") {
                    text.skip_until(b'\n').map_err(|cause| place.unreadable(cause))?;
                }
            }
            Ok(_) => visit(match str::from_utf8(&line) {
                Ok(line) => Ok((place, line.trim_end_matches(['\r', '\n']))),
                Err(_) => Err(place.not_utf8()),
            })?,
            Err(cause) => return Err(place.unreadable(cause)),
        }
    }
    Ok(())
}

/// Calls `visit` with each line of a list, trimmed and unquoted. The first may be one of these `headings`.
pub fn read_list(path: &Path, headings: &[&str], mut visit: impl FnMut(Place, &str)) -> Result<()> {
    let mut is_first = true;
    read_file_lines(path, |place, line| {
        for item in line.split('\r').map(|item| item.trim().trim_end_matches([',', ';']).trim_matches('"')) {
            let is_heading = !item.is_empty() && std::mem::take(&mut is_first) && is_among(item, headings);
            if !item.is_empty() && !is_heading {
                visit(place.clone(), item);
            }
        }
        Ok(())
    })
}
