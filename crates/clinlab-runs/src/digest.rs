//! Content fingerprints.

use std::{
    fmt,
    fs::File,
    io::{self, BufRead},
    path::Path,
};

use clinlab_spec::{AtPath, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::{SharedObserver, observed::Observed, read_ahead};

fn hash(mut bytes: impl BufRead) -> io::Result<blake3::Hash> {
    let mut hasher = blake3::Hasher::new();
    while let block @ [_, ..] = bytes.fill_buf()? {
        let length = block.len();
        hasher.update(block);
        bytes.consume(length);
    }
    Ok(hasher.finalize())
}

/// A BLAKE3 hash, in hexadecimal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest(String);

impl Digest {
    /// The digest of these pieces, where it matters how they are divided.
    pub fn of_parts(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self::from_bytes(Self::bytes_of_parts(parts))
    }

    /// [`Digest::of_parts`] as bytes, which sort in the same order and take less memory.
    pub fn bytes_of_parts(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> [u8; 32] {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.as_ref().len() as u64).to_le_bytes()).update(part.as_ref());
        }
        hasher.finalize().into()
    }

    /// The digest that [`Digest::bytes_of_parts`] gave.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(blake3::Hash::from_bytes(bytes).to_string())
    }

    /// The digest of a value's JSON.
    pub fn of_value(value: &impl Serialize) -> Self {
        // serde writes a few bytes at a time, and BLAKE3 is fast only on many.
        let mut hasher = io::BufWriter::with_capacity(1 << 14, blake3::Hasher::new());
        serde_json::to_writer(&mut hasher, value).expect("keys are strings");
        Self(hasher.into_inner().expect("hashing cannot fail").finalize().to_string())
    }

    /// The digest of many texts, in order.
    pub fn of_texts(texts: &[&str]) -> Self {
        let each: Vec<[u8; 32]> = texts.par_iter().map(|text| blake3::hash(text.as_bytes()).into()).collect();
        Self::of_parts([each.as_flattened()])
    }

    /// The digest of a file.
    pub fn of_file(path: &Path) -> Result<Self> {
        Self::of_observed_file(path, None)
    }

    /// The digest of a file, with progress shown if the file is large.
    pub(crate) fn of_observed_file(path: &Path, observer: Option<&SharedObserver>) -> Result<Self> {
        let file = File::open(path).reading(path)?;
        let size = file.metadata().reading(path)?.len();
        let work = format!("hashing {}", path.file_name().unwrap_or_default().display());
        let hash = Observed::reading(file, size, &work, observer, |file| hash(read_ahead(file, size)));
        Ok(Self(hash.reading(path)?.to_string()))
    }

    /// The digest of a file, or of the names and contents of a folder's visible files.
    pub(crate) fn of_tree(path: &Path, of_file: &dyn Fn(&Path) -> Result<Self>) -> Result<Self> {
        if !path.is_dir() {
            return of_file(path);
        }
        let mut files = Vec::new();
        let walk = WalkDir::new(path).follow_links(true).min_depth(1).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            let entry = entry.reading(path)?;
            if entry.file_type().is_file() {
                let name = entry.path().strip_prefix(path).unwrap_or(entry.path());
                files.push((name.to_string_lossy().replace('\\', "/"), of_file(entry.path())?));
            }
        }
        Ok(Self::of_value(&files))
    }

    /// The first 48 bits, which name a run.
    pub fn short(&self) -> &str {
        self.0.get(..12).unwrap_or(&self.0)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
