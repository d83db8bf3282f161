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

use super::{LARGEST_ROW, Place, column::is_among};

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// The name of a file without a last `.gz`.
pub(crate) fn plain_name(path: &Path) -> &Path {
    Path::new(if has_extension(path, "gz") { path.file_stem() } else { path.file_name() }.unwrap_or_default())
}

pub(super) fn unzipped(file: File, path: &Path) -> Box<dyn Read> {
    let size = file.metadata().map_or(0, |file| file.len());
    match has_extension(path, "gz") {
        true => read_ahead(MultiGzDecoder::new(BufReader::with_capacity(1 << 16, file)), size),
        false => read_ahead(file, size),
    }
}

/// Opens a file, through gzip if its name ends in `.gz`.
pub(crate) fn open_bytes(path: &Path) -> Result<Box<dyn Read>> {
    Ok(unzipped(File::open(path).reading(path)?, path))
}

/// The encoding that an option names.
pub(crate) fn encoding_named(name: &Option<String>) -> Result<Option<&'static Encoding>> {
    let find = |name: &String| {
        Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
            Error::input(format!("unknown encoding `{name}`"))
                .help("write one such as windows-1252, latin1, utf-16le or gbk")
        })
    };
    name.as_ref().map(find).transpose()
}

/// Gives UTF-8 without a byte-order mark. What claims to be UTF-8 passes through unchecked.
pub(crate) fn decoded(bytes: impl Read, encoding: Option<&'static Encoding>) -> impl Read {
    let encoding = encoding.filter(|&encoding| encoding != encoding_rs::UTF_8);
    DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
}

/// The text of a file of up to 256 MiB.
pub fn read_whole(path: &Path) -> Result<String> {
    const LARGEST: u64 = 256 << 20;
    if path.metadata().reading(path)?.len() > LARGEST {
        return Err(Place::file(path.display()).error("it is over 256 MiB, the limit", "name the right file"));
    }
    std::io::read_to_string(decoded(File::open(path).reading(path)?, None)).reading(path)
}

/// Calls `visit` with each line that is not blank, without its line ending.
pub(crate) fn read_lines(
    text: impl Read,
    file: &Place,
    mut visit: impl FnMut(Place, &str) -> Result<()>,
) -> Result<()> {
    let (mut text, mut line) = (BufReader::with_capacity(1 << 16, text), Vec::new());
    for number in 1.. {
        let place = file.at(number, number);
        line.clear();
        match (&mut text).take(LARGEST_ROW as u64 + 1).read_until(b'\n', &mut line) {
            Ok(0) => break,
            Ok(length) if length > LARGEST_ROW => return Err(place.too_large()),
            Ok(_) => {}
            Err(cause) => return Err(place.unreadable(cause)),
        }
        let line = str::from_utf8(&line).map_err(|_| place.not_utf8())?.trim_end_matches(['\r', '\n']);
        if !line.trim().is_empty() {
            visit(place, line)?;
        }
    }
    Ok(())
}

/// Calls `visit` with each line of a list, trimmed and unquoted. The first may be one of these `headings`.
pub(crate) fn read_list(path: &Path, headings: &[&str], mut visit: impl FnMut(Place, &str)) -> Result<()> {
    let mut is_first = true;
    read_lines(decoded(open_bytes(path)?, None), &Place::file(path.display()), |place, line| {
        for item in line.split('\r').map(|item| item.trim().trim_end_matches([',', ';']).trim_matches('"')) {
            let is_heading = !item.is_empty() && std::mem::take(&mut is_first) && is_among(item, headings);
            if !item.is_empty() && !is_heading {
                visit(place.clone(), item);
            }
        }
        Ok(())
    })
}
