//! Everything that a spec can name.

use std::path::Path;

use clinlab_spec::{Catalog, Entries, Result, Spec};
use include_dir::{Dir, include_dir};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/registry");

/// The components, and the entries that `extends` can name. The default holds the built-in ones.
pub struct Registry {
    pub(crate) catalog: Catalog,
    pub(crate) entries: Entries,
}

impl Default for Registry {
    fn default() -> Self {
        let mut entries = Entries::default();
        for file in BUILT_IN.dirs().flat_map(Dir::files) {
            let path = file.path().to_string_lossy().replace('\\', "/");
            if let Some((name, text)) = path.strip_suffix(".toml").zip(file.contents_utf8()) {
                entries.add(name, text);
            }
        }
        Self { catalog: clinlab_train::catalog(), entries }
    }
}

impl Registry {
    pub(crate) fn parse(&self, name: &str, text: &str, flags: &[String]) -> Result<Spec<'_>> {
        Spec::parse(name, text, flags, &self.catalog, &self.entries)
    }

    /// The spec of the run in the folder `run`.
    pub(crate) fn of_run(&self, run: &Path) -> Result<Spec<'_>> {
        Spec::load(&run.join("spec.toml"), &[], &self.catalog, &self.entries)
    }

    /// A spec that only extends the entry `name`.
    pub(crate) fn entry(&self, name: &str, flags: &[String]) -> Result<Spec<'_>> {
        let entries = self.entries_here()?;
        entries.text(name)?;
        Spec::parse(name, &format!("extends = {}", serde_json::json!(name)), flags, &self.catalog, &entries)
    }

    /// The entries with those of the project around the working folder.
    pub(crate) fn entries_here(&self) -> Result<Entries> {
        self.entries.with_project(Path::new("."))
    }
}
