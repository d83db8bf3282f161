//! Follows `extends`, to list a spec's layers from the lowest to the highest.

use std::path::{Path, PathBuf};

use crate::{
    Catalog, Entries, Error, Result,
    diagnostic::{Diagnostic, Location, SourceFile},
    entries::read_source,
    layer::{Layer, Rank},
    paths::expand_path,
    recognise::require_spec,
};

const DEEPEST: usize = 32;

#[derive(Clone)]
pub(crate) struct Stack<'a> {
    entries: &'a Entries,
    catalog: &'a Catalog,
    /// The layers being read, outermost first, each with its identity and its name.
    open: Vec<(PathBuf, String)>,
    /// A layer that two others extend applies once, below both.
    seen: Vec<(PathBuf, Rank)>,
    pub layers: Vec<Layer>,
    pub diagnostics: Vec<Diagnostic>,
}

impl<'a> Stack<'a> {
    pub fn new(entries: &'a Entries, catalog: &'a Catalog) -> Self {
        Self {
            entries,
            catalog,
            open: Vec::new(),
            seen: Vec::new(),
            layers: Vec::new(),
            diagnostics: Vec::new(),
        }
    }

    pub fn push_file(&mut self, path: &Path) -> Result<()> {
        self.push_once(self.read_spec(path)?, Rank::File)
    }

    fn read_spec(&self, path: &Path) -> Result<SourceFile> {
        let source = read_source(path)?;
        require_spec(&source, self.catalog)?;
        Ok(source)
    }

    /// Adds `KEY=VALUE`. A value that is not TOML is a string.
    pub fn push_flag(&mut self, flag: &str) -> Result<()> {
        let (key, value) = flag.split_once('=').ok_or_else(|| {
            Error::input(format!("`--set {flag}` has no value"))
                .help("write KEY=VALUE, as in `--set train.epochs=5`")
        })?;
        let value = value.trim();
        let is_toml = value.starts_with(['[', '{']) || value.parse::<toml::Value>().is_ok();
        let value = if is_toml { value.into() } else { toml::Value::from(value).to_string() };
        self.push(
            SourceFile {
                name: "--set".into(),
                text: format!("{} = {value}", key.trim()),
                folder: ".".into(),
            },
            Rank::Flag,
        );
        Ok(())
    }

    pub fn push(&mut self, source: SourceFile, rank: Rank) {
        let layer = Layer::parse(source, rank, &mut self.diagnostics);
        self.push_layer(layer);
    }

    /// Lets what comes next apply an entry again, above those that are here: a variant's recipe applies whole.
    pub fn forget_entries(&mut self) {
        self.seen.retain(|(_, rank)| *rank != Rank::Entry);
    }

    /// Adds what `layer` extends, and then itself.
    pub fn push_layer(&mut self, mut layer: Layer) {
        let rank = layer.rank;
        for (name, location) in layer.take_strings("extends", &mut self.diagnostics) {
            if let Err(error) = self.push_parent(&name, &location, rank) {
                self.diagnostics.push(Diagnostic::error(Some(location), error.message(), error.remedy()));
                layer.whole = false;
            }
        }
        self.layers.push(layer);
    }

    fn push_parent(&mut self, name: &str, location: &Location, rank: Rank) -> Result<()> {
        if self.open.len() >= DEEPEST {
            let message = format!("`extends` goes more than {DEEPEST} files deep");
            return Err(Error::input(message).help("merge some of the files"));
        }
        if name.ends_with(".toml") {
            let path = expand_path(name, &location.source.folder)?;
            return self.push_once(self.read_spec(&path)?, rank.min(Rank::File));
        }
        let source = self.entries.source(name)?;
        if self.entries.replaces(name, &source.text) {
            let message = format!("{} replaces the built-in `{name}`", source.name);
            let help = "rename it, so that readers of the spec are not misled";
            self.diagnostics.push(Diagnostic::warning(Some(location.clone()), message, help));
        }
        self.push_once(source, Rank::Entry)
    }

    fn push_once(&mut self, source: SourceFile, rank: Rank) -> Result<()> {
        let identity = std::fs::canonicalize(&source.name).unwrap_or_else(|_| source.name.clone().into());
        if let Some(first) = self.open.iter().position(|(open, _)| *open == identity) {
            let names: Vec<&str> = self.open[first..].iter().map(|(_, name)| name.as_str()).collect();
            let message = format!("`extends` forms a cycle: {} -> {}", names.join(" -> "), names[0]);
            return Err(Error::input(message).help("remove one of these links"));
        }
        if self.seen.iter().all(|(seen, _)| *seen != identity) {
            self.seen.push((identity.clone(), rank));
            self.open.push((identity, source.name.clone()));
            self.push(source, rank);
            self.open.pop();
        }
        Ok(())
    }
}
