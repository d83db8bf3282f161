//! Registry entries: named pieces of spec, such as recipes and data cards.

use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::{AtPath, Error, Result, diagnostic::SourceFile};

const LARGEST_SPEC: u64 = 1 << 20;

#[derive(Clone)]
enum Entry {
    BuiltIn(&'static str),
    File(PathBuf),
}

/// The entries that `extends` can name, such as `models/laat`.
#[derive(Clone, Default)]
pub struct Entries {
    entries: BTreeMap<String, Entry>,
    /// Built-in entries that a project's file of the same name hides.
    hidden: BTreeMap<String, &'static str>,
}

impl Entries {
    /// Adds an entry that is compiled into the program.
    pub fn add(&mut self, name: &str, text: &'static str) {
        self.entries.insert(name.into(), Entry::BuiltIn(text));
    }

    /// These entries, and those in the nearest `registry` folder in or above `folder`.
    pub fn with_project(&self, folder: &Path) -> Result<Self> {
        let mut all = self.clone();
        let folder = fs::canonicalize(folder).reading(folder)?;
        let Some(root) = folder.ancestors().map(|above| above.join("registry")).find(|path| path.is_dir())
        else {
            return Ok(all);
        };
        for found in WalkDir::new(&root).follow_links(true).max_depth(3) {
            let path = found.reading(&root)?.into_path();
            let name = path.strip_prefix(&root).unwrap_or(&path).to_string_lossy().replace('\\', "/");
            if let Some(name) = name.strip_suffix(".toml")
                && let Some(Entry::BuiltIn(text)) = all.entries.insert(name.into(), Entry::File(path.clone()))
            {
                all.hidden.insert(name.into(), text);
            }
        }
        Ok(all)
    }

    /// These entries, and those of the project that the spec at `path` is in.
    pub(crate) fn around(&self, path: &Path) -> Result<Self> {
        self.with_project(path.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new(".")))
    }

    /// Every name, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// The TOML of one entry.
    pub fn text(&self, name: &str) -> Result<String> {
        Ok(self.source(name)?.text)
    }

    pub(crate) fn source(&self, name: &str) -> Result<SourceFile> {
        match self.entries.get(name) {
            Some(Entry::BuiltIn(text)) => {
                Ok(SourceFile { name: name.into(), text: (*text).into(), folder: ".".into() })
            }
            Some(Entry::File(path)) => read_source(path),
            None => {
                let help = crate::suggestion(name, self.names()) + " (a path must end in `.toml`)";
                Err(Error::input(format!("the registry has no entry `{name}`")).help(help))
            }
        }
    }

    /// Whether `text` takes the place of a built-in entry that says something else.
    pub(crate) fn replaces(&self, name: &str, text: &str) -> bool {
        self.hidden.get(name).is_some_and(|built_in| !built_in.lines().eq(text.lines()))
    }
}

pub(crate) fn read_source(path: &Path) -> Result<SourceFile> {
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(LARGEST_SPEC + 1).read_to_end(&mut bytes))
        .reading(path)?;
    let name = path.display().to_string();
    if bytes.len() as u64 > LARGEST_SPEC {
        return Err(
            Error::input(format!("{name} is over 1 MiB, the limit for a spec")).help("name a TOML spec")
        );
    }
    let text = String::from_utf8(bytes)
        .map_err(|cause| Error::input(format!("{name} is not UTF-8: {cause}")).help("save it as UTF-8"))?;
    Ok(SourceFile { name, text, folder: path.parent().unwrap_or(Path::new("")).into() })
}
