//! A run's `model/` folder, which is all that prediction needs.

mod calibrated;
mod card;
mod ensemble;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use burn::tensor::Device;
use card::{CARD, ModelCard, SPEC, files_in};
use clinlab_data::{Dataset, Example, ExampleSchema, Grouping, LabelTitles, Layout, Linker, Provenance};
use clinlab_runs::{Digest, Observer, RunFolder, Stored, write_atomically};
use clinlab_spec::{Catalog, Entries, Error, Resolved, Result, Spec};
use clinlab_tasks::{AnyPredictor, Decisions, EvalConfig, Pipeline, Task};
pub use ensemble::EnsembleConfig;

use crate::versions;

/// A stored model whose spec has been checked.
pub struct Model {
    folder: PathBuf,
    card: ModelCard,
    schema: ExampleSchema,
    by: Vec<Grouping>,
    resolved: Resolved,
    pipeline: Arc<dyn Pipeline>,
}

impl Model {
    /// The files that each evaluation writes again, by their path in a run.
    pub(crate) const DESCRIPTION: [&str; 3] = ["model/model.json", "model/spec.toml", "model/labels.json"];

    /// Adds the spec and the card to what a pipeline wrote.
    pub(crate) fn describe(
        resolved: &Resolved,
        layout: Layout,
        run: &str,
        synthetic: bool,
        folder: &RunFolder,
    ) -> Result<()> {
        let [card, spec, _] = Self::DESCRIPTION;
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
        let (mut card, folder) = ModelCard::find(path)?;
        // A model's spec has no data tables, by which a run's is known to be of the first release.
        let load = if card.components.contains_key("engine/data") { Spec::load } else { Spec::load_stored };
        let mut spec = load(&folder.join(SPEC), flags, catalog, &Entries::default())?;
        let by = spec.settings::<EvalConfig>("eval").by;
        Grouping::problems(&by, "eval.by").into_iter().for_each(|problem| spec.report(problem));
        for column in by.iter().map(Grouping::column) {
            if !card.layout.attributes.contains(column) {
                card.layout.attributes.push(column.clone());
            }
        }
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
        Ok(Self { folder, card, schema, by, resolved, pipeline: pipeline.into() })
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

    /// The ways in which `eval.by` divides examples into subgroups.
    pub fn groupings(&self) -> &[Grouping] {
        &self.by
    }

    /// A classifier's labels and threshold, as they were stored.
    pub fn decisions(&self) -> Result<Option<Decisions>> {
        let is_classifier = self.card.files.contains_key(Decisions::FILE);
        is_classifier
            .then(|| {
                self.card
                    .check_file(&self.folder, Decisions::FILE)
                    .and_then(|()| Decisions::open(&self.folder))
            })
            .transpose()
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

    /// What links keywords to the knowledge graph as training did, if it did.
    pub fn linker(&self) -> Result<Option<Linker>> {
        if !self.card.files.contains_key(Linker::FILE) {
            return Ok(None);
        }
        self.card.check_file(&self.folder, Linker::FILE)?;
        Linker::open(&self.folder.join(Linker::FILE)).map(Some)
    }

    /// Links the keywords of `examples` with that.
    pub fn link(&self, examples: &mut [Example], observer: &dyn Observer) -> Result<()> {
        self.linker()?.map_or(Ok(()), |linker| linker.link(examples, observer))
    }

    /// Whether a note's prediction depends on the other notes of its batch.
    pub fn depends_on_batch(&self, catalog: &Catalog) -> Result<bool> {
        for folder in ensemble::member_folders(&self.folder) {
            if Self::find(&folder, &[], catalog)?.depends_on_batch(catalog)? {
                return Ok(true);
            }
        }
        Ok(self.resolved.value("learner.pad_in_evaluation").is_some_and(|value| *value == true))
    }

    /// Reads the model's weights.
    pub fn open(&self, device: &Device) -> Result<Box<dyn AnyPredictor>> {
        for name in self.card.files.keys() {
            self.card.check_file(&self.folder, name)?;
        }
        self.pipeline.clone().open(&self.folder, device)
    }
}
