//! Everything that a spec can name.

use std::path::Path;

use clinlab_experiment::ExperimentResolver;
use clinlab_spec::{Catalog, Component, Entries, Result, Spec, register};
use clinlab_text::CountedTokenizer;
use include_dir::{Dir, include_dir};

use crate::{Encoder, Head, Loss, Metric, Optimizer, Source, Task, Tokenizer};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/registry");

/// The components, and the entries that `extends` can name. The default holds the built-in ones.
///
/// Adding a component panics if its kind has one of that name, or if it is no struct with named fields.
pub struct Registry {
    pub(crate) catalog: Catalog,
    pub(crate) entries: Entries,
    /// The plug-in's name and version.
    pub(crate) plugin: Option<[&'static str; 2]>,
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
        Self { catalog: clinlab_experiment::catalog(), entries, plugin: None }
    }
}

impl Registry {
    /// The built-in ones, for the program of this name and version, which its runs and packs record.
    pub fn for_plugin(name: &'static str, version: &'static str) -> Self {
        Self { plugin: Some([name, version]), ..Self::default() }
    }

    /// Adds a choice for `[task]`.
    pub fn add_task<C: Component + Task>(&mut self) -> &mut Self {
        register!(self.catalog, dyn Task: C);
        self
    }

    /// Adds a choice for `[data]`.
    pub fn add_source<C: Component + Source>(&mut self) -> &mut Self {
        register!(self.catalog, dyn Source: C);
        self
    }

    /// Adds a choice for `[tokenizer]`.
    pub fn add_tokenizer<C: Component + Tokenizer>(&mut self) -> &mut Self {
        register!(self.catalog, dyn clinlab_text::Tokenizer: CountedTokenizer<C>);
        self
    }

    /// Adds a choice for `[encoder]`.
    pub fn add_encoder<C: Component + Encoder>(&mut self) -> &mut Self {
        register!(self.catalog, dyn clinlab_models::Encoder: C);
        self
    }

    /// Adds a choice for `[head]`.
    pub fn add_head<C: Component + Head>(&mut self) -> &mut Self {
        register!(self.catalog, dyn Head: C);
        self
    }

    /// Adds a choice for `[loss]`.
    pub fn add_loss<C: Component + Loss>(&mut self) -> &mut Self {
        register!(self.catalog, dyn Loss: C);
        self
    }

    /// Adds a choice for `[optimizer]`.
    pub fn add_optimizer<C: Component + Optimizer>(&mut self) -> &mut Self {
        register!(self.catalog, dyn Optimizer: C);
        self
    }

    /// Adds a choice for `eval.metrics` and `train.select_by`.
    pub fn add_metric<C: Component + Metric>(&mut self) -> &mut Self {
        register!(self.catalog, dyn Metric: C);
        self
    }

    /// Adds a piece of spec that `extends` can name, such as `models/mine`.
    pub fn add_entry(&mut self, name: &str, toml: &'static str) -> &mut Self {
        self.entries.add(name, toml);
        self
    }

    /// The conformance kit, for tests. `spec` is TOML that chooses a small neural classifier, and needs no data.
    ///
    /// The model must give each trainable parameter a gradient, overfit six notes, score a note alike in any batch
    /// and a label alike in any subset, and be unchanged by storing. The error says which of these failed.
    pub fn conform(&self, spec: &str) -> Result<()> {
        clinlab_tasks::conform(self.parse("the spec", spec, &[])?)
    }

    pub(crate) fn resolver(&self) -> ExperimentResolver<'_> {
        ExperimentResolver::new(&self.catalog, &self.entries)
    }

    pub(crate) fn parse(&self, name: &str, text: &str, flags: &[String]) -> Result<Spec<'_>> {
        Spec::parse(name, text, flags, &self.catalog, &self.entries)
    }

    /// The spec of the run in the folder `run`.
    pub(crate) fn of_run(&self, run: &Path) -> Result<Spec<'_>> {
        Spec::load_stored(&run.join("spec.toml"), &[], &self.catalog, &self.entries)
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
