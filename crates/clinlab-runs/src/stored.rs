//! Files of JSON that say which version of their format they have.

use std::{
    fs::{self},
    io::{self},
    path::Path,
};

use clinlab_spec::{AtPath, Error, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{files::TEMPORARY, nonce, write_atomically, write_with};

#[derive(Serialize)]
struct Versioned<'a, T> {
    format: u32,
    #[serde(flatten)]
    content: &'a T,
}

#[derive(Deserialize)]
struct Header {
    format: u32,
}

fn check_format(text: &str, ours: u32, path: &Path) -> Result<()> {
    let Header { format } = serde_json::from_str(text).map_err(|cause| damaged(path, cause))?;
    if format == 0 {
        return Err(damaged(path, "no release wrote format 0"));
    }
    if format != ours {
        let message = format!("{} has format {format}, and this build reads {ours}", path.display());
        let help = if format > ours { "upgrade clinlab" } else { "restore it from a copy" };
        return Err(Error::input(message).help(help));
    }
    Ok(())
}

/// A JSON object that is stored with the version of its format, under the key `format`.
pub trait Stored: Serialize + DeserializeOwned {
    /// The version that this build writes.
    const FORMAT: u32;
    /// Whether the file is laid out for people to read.
    const IS_INDENTED: bool = true;

    /// Whether the file may be too large to hold twice. It is then not indented, and its type must ignore the key `format`.
    const IS_LARGE: bool = false;

    /// The text to store.
    fn to_json(&self) -> String {
        let write = if Self::IS_INDENTED { serde_json::to_string_pretty } else { serde_json::to_string };
        write(&Versioned { format: Self::FORMAT, content: self }).expect("keys are strings") + "\n"
    }

    /// Reads text that came from `path`.
    fn from_json(text: &str, path: &Path) -> Result<Self> {
        check_format(text, Self::FORMAT, path)?;
        if Self::IS_LARGE {
            return serde_json::from_str(text).map_err(|cause| damaged(path, cause));
        }
        let mut fields: serde_json::Map<_, _> =
            serde_json::from_str(text).map_err(|cause| damaged(path, cause))?;
        fields.shift_remove("format");
        serde_json::from_value(fields.into()).map_err(|cause| damaged(path, cause))
    }

    /// Writes the file at `path`.
    fn save(&self, path: &Path) -> Result<()> {
        if !Self::IS_LARGE {
            return write_atomically(path, self.to_json());
        }
        write_with(path, |file| {
            serde_json::to_writer(&mut *file, &Versioned { format: Self::FORMAT, content: self })?;
            writeln!(file)
        })
    }

    /// Reads the file at `path`.
    fn load(path: &Path) -> Result<Self> {
        Self::from_json(&fs::read_to_string(path).reading(path)?, path)
    }

    /// Reads the file at `path`, if there is one.
    fn load_if_any(path: &Path) -> Result<Option<Self>> {
        match fs::read_to_string(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => Err(damaged(path, cause)),
            text => Self::from_json(&text.reading(path)?, path).map(Some),
        }
    }

    /// Writes the file at `path` unless another process has, and gives what it then holds.
    fn save_first(&self, path: &Path) -> Result<Self> {
        let temporary = path.with_file_name(format!("{TEMPORARY}{}", nonce()));
        self.save(&temporary)?;
        // Unlike a rename, a link never replaces a file, on NFS either.
        let linked = fs::hard_link(&temporary, path);
        fs::remove_file(&temporary).writing(&temporary)?;
        if path.exists() { Ok(()) } else { linked.writing(path) }?;
        Self::load(path)
    }
}

pub(crate) fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    // serde quotes a string that it did not expect, and the file may turn out to hold notes.
    let mut cause = cause.to_string();
    if let Some((start, end)) = cause.find(" \"").zip(cause.rfind('"')) {
        cause.replace_range(start..=end, "");
    }
    Error::damage(format!("{} is damaged: {cause}", path.display()))
        .help("restore it from a copy, or make it again with `clinlab run --force`")
}
