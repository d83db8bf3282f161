//! A run's `model/` folder, which is all that prediction needs.

mod card;
mod ensemble;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use burn::tensor::Device;
use card::{CARD, ModelCard, SPEC, files_in};
use clinlab_data::{Dataset, Example, ExampleSchema, LabelTitles, Layout, Linker, Provenance};
use clinlab_runs::{Digest, Observer, RunFolder, Stored, write_atomically};
use clinlab_spec::{Catalog, Entries, Error, Resolved, Result, Spec};
use clinlab_tasks::{AnyPredictor, Pipeline, Task};
pub use ensemble::EnsembleConfig;

use crate::versions;

/// A stored model whose spec has been checked.
pub struct Model {
    folder: PathBuf,
    card: ModelCard,
    schema: ExampleSchema,
    pipeline: Arc<dyn Pipeline>,
}

impl Model {
    /// The files that [`Model::describe`] writes, by their path in a run.
    pub(crate) const DESCRIPTION: [&str; 2] = ["model/model.json", "model/spec.toml"];

    /// Adds the spec and the card to what a pipeline wrote.
    pub(crate) fn describe(
        resolved: &Resolved,
        layout: Layout,
        run: &str,
        synthetic: bool,
        folder: &RunFolder,
    ) -> Result<()> {
        let [card, spec] = Self::DESCRIPTION;
        let text = resolved.to_toml(&[&Dataset::TABLES[..], &["eval.sets", "refit"]].concat());
        folder.put(spec, |path| write_atomically(path, text))?;
        let model = folder.path().join(RunFolder::MODEL);
        // The model before a refit is of no use to a copy, and so may be left out of one.
        let is_needed = |name: &String| {
            ![CARD, SPEC].contains(&name.as_str()) && !Path::new(name).starts_with(RunFolder::BEFORE_REFIT)
        };
        let written = files_in(&model)?
            .into_iter()
            .filter(is_needed)
            .map(|name| Ok((name.clone(), Digest::of_file(&model.join(name))?)));
        let (components, files) = (resolved.components.clone(), written.collect::<Result<_>>()?);
        folder
            .put(card, |path| ModelCard { run: run.into(), synthetic, components, layout, files }.save(path))
    }

    /// Finds the model in a run's folder or in a copy of its `model/`. `flags` change its spec.
    pub fn find(path: &Path, flags: &[String], catalog: &Catalog) -> Result<Self> {
        let (card, folder) = ModelCard::find(path)?;
        let mut spec = Spec::load_stored(&folder.join(SPEC), flags, catalog, &Entries::default())?;
        let task = spec.component::<dyn Task>();
        let built =
            task.and_then(|task| Some((task.schema(), EnsembleConfig::pipeline_of(&*task, &mut spec)?)));
        let ((schema, pipeline), mut resolved) = spec.finish(built)?;
        versions::add_to(&mut resolved);
        let newer = |(name, version): &(&String, &u32)| {
            card.components.get(*name).is_some_and(|stored| stored > version)
        };
        if let Some((name, _)) = resolved.components.iter().find(newer) {
            let message = format!("{} was trained with a newer version of {name}", folder.display());
            return Err(Error::input(message).help("upgrade clinlab"));
        }
        Ok(Self { folder, card, schema, pipeline: pipeline.into() })
    }

    /// The folder that holds the model.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// What a labelled example must say.
    pub fn schema(&self) -> ExampleSchema {
        self.schema
    }

    /// How the notes that the model was trained on were read.
    pub fn layout(&self) -> &Layout {
        &self.card.layout
    }

    /// Whether the model was trained on simulated notes.
    pub fn is_synthetic(&self) -> bool {
        self.card.synthetic
    }

    /// The titles of the model's labels, if it reads those.
    pub fn label_titles(&self) -> Result<LabelTitles> {
        Ok(LabelTitles::load_if_any(&self.folder.join(LabelTitles::FILE))?.unwrap_or_default())
    }

    /// The record of what the model was trained on, which only a run's own folder holds.
    pub fn training_record(&self) -> Result<Option<Provenance>> {
        Provenance::of_model(&self.folder)
    }

    /// Links the keywords of `examples` to the knowledge graph as training did, if it did.
    pub fn link(&self, examples: &mut [Example], observer: &dyn Observer) -> Result<()> {
        if !self.card.files.contains_key(Linker::FILE) {
            return Ok(());
        }
        self.card.check_file(&self.folder, Linker::FILE)?;
        Linker::open(&self.folder.join(Linker::FILE))?.link(examples, observer)
    }

    /// Reads the model's weights.
    pub fn open(&self, device: &Device) -> Result<Box<dyn AnyPredictor>> {
        for name in self.card.files.keys() {
            self.card.check_file(&self.folder, name)?;
        }
        self.pipeline.clone().open(&self.folder, device)
    }
}
