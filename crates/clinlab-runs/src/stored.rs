//! Files of JSON that say which version of their format they have.

use std::{
    fs::{self},
    io::{self},
    path::Path,
};

use clinlab_spec::{AtPath, Error, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{files::TEMPORARY, nonce, write_atomically};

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

/// A JSON object that is stored with the version of its format, under the key `format`.
pub trait Stored: Serialize + DeserializeOwned {
    /// The version that this build writes.
    const FORMAT: u32;
    /// Whether the file is laid out for people to read.
    const IS_INDENTED: bool = true;

    /// The text to store.
    fn to_json(&self) -> String {
        let write = if Self::IS_INDENTED { serde_json::to_string_pretty } else { serde_json::to_string };
        write(&Versioned { format: Self::FORMAT, content: self }).expect("keys are strings") + "\n"
    }

    /// Reads text that came from `path`.
    fn from_json(text: &str, path: &Path) -> Result<Self> {
        let Header { format } = serde_json::from_str(text).map_err(|cause| damaged(path, cause))?;
        if format == 0 {
            return Err(damaged(path, "no release wrote format 0"));
        }
        if format != Self::FORMAT {
            let message =
                format!("{} has format {format}, and this build reads {}", path.display(), Self::FORMAT);
            let help = if format > Self::FORMAT { "upgrade clinlab" } else { "restore it from a copy" };
            return Err(Error::input(message).help(help));
        }
        let mut fields: serde_json::Map<_, _> =
            serde_json::from_str(text).map_err(|cause| damaged(path, cause))?;
        fields.shift_remove("format");
        serde_json::from_value(fields.into()).map_err(|cause| damaged(path, cause))
    }

    /// Writes the file at `path`.
    fn save(&self, path: &Path) -> Result<()> {
        write_atomically(path, self.to_json())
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
