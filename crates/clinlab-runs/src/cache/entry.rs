//! The file of one cached value, which ends in its own checksum.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
};

use clinlab_spec::Result;
use serde::{Serialize, de::DeserializeOwned};

use crate::{SharedObserver, files::replace, observed::Observed, read_ahead};

const BUFFER: usize = 1 << 18;

/// A writer that hashes what passes through it.
struct Summing<'a>(&'a mut dyn Write, blake3::Hasher);

impl Write for Summing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.update(bytes);
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// The entry is not synced, since its checksum would show what a crash did to it.
pub fn write_entry(path: &Path, value: &impl Serialize, observer: Option<&SharedObserver>) -> Result<()> {
    replace(path, false, |file| {
        let file = &mut Observed::writing(file, observer);
        let mut content = io::BufWriter::with_capacity(BUFFER, Summing(file, blake3::Hasher::new()));
        rmp_serde::encode::write_named(&mut content, value).map_err(io::Error::other)?;
        let Summing(file, sum) = content.into_inner().map_err(|failed| failed.into_error())?;
        file.write_all(sum.finalize().as_bytes())
    })
}

/// A reader that fails at its end unless what it gave has the expected checksum.
struct Checking<R>(R, blake3::Hasher, [u8; blake3::OUT_LEN]);

impl<R: Read> Read for Checking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.update(&buffer[..length]);
        let is_damaged = length == 0 && !buffer.is_empty() && self.1.finalize() != self.2;
        if is_damaged { Err(io::ErrorKind::InvalidData.into()) } else { Ok(length) }
    }
}

/// Nothing if the entry is missing or damaged, so that it is made again.
pub fn read_entry<T: DeserializeOwned>(path: &Path, observer: Option<&SharedObserver>) -> Option<T> {
    let (mut file, mut sum) = (File::open(path).ok()?, [0; blake3::OUT_LEN]);
    let length = file.seek(SeekFrom::End(-(sum.len() as i64))).ok()?;
    file.read_exact(&mut sum).and_then(|()| file.rewind()).ok()?;
    Observed::reading(file.take(length), length, "reading the cache", observer, |file| {
        let mut content = read_ahead(Checking(file, blake3::Hasher::new(), sum), length);
        let value = rmp_serde::from_read(&mut content).ok()?;
        io::copy(&mut content, &mut io::sink()).ok().map(|_| value)
    })
}
