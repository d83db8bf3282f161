//! A run's `model/` folder, which is all that prediction needs.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use burn::tensor::Device;
use clinlab_data::{Dataset, Example, ExampleSchema, LabelTitles, Layout, Linker, Provenance};
use clinlab_runs::{Digest, Observer, RunFolder, Stored, entries, write_atomically};
use clinlab_spec::{Catalog, Entries, Error, Result, Spec};
use clinlab_tasks::{AnyPredictor, Pipeline, Task};
use serde::{Deserialize, Serialize};

use crate::{Experiment, versions};

const CARD: &str = "model.json";
const SPEC: &str = "spec.toml";

/// What holds for a model of any task.
#[derive(Serialize, Deserialize)]
struct ModelCard {
    /// The run that trained the model.
    run: String,
    synthetic: bool,
    components: BTreeMap<String, u32>,
    /// How the model's training notes were read.
    layout: Layout,
    /// The digest of each file that training wrote, since a copy of the folder has no manifest.
    files: BTreeMap<String, Digest>,
}

impl Stored for ModelCard {
    const FORMAT: u32 = 1;
}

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
        experiment: &Experiment,
        run: &str,
        synthetic: bool,
        folder: &RunFolder,
    ) -> Result<()> {
        let (resolved, layout, [card, spec]) =
            (&experiment.resolved, experiment.dataset.layout(), Self::DESCRIPTION);
        let text = resolved.to_toml(&[&Dataset::TABLES[..], &["eval.sets"]].concat());
        folder.put(spec, |path| write_atomically(path, text))?;
        let written = entries(&folder.path().join(RunFolder::MODEL)).into_iter().filter_map(|path| {
            let name = path.file_name()?.to_str().filter(|name| ![CARD, SPEC].contains(name))?;
            Some(Digest::of_file(&path).map(|digest| (name.into(), digest)))
        });
        let (components, files) = (resolved.components.clone(), written.collect::<Result<_>>()?);
        folder
            .put(card, |path| ModelCard { run: run.into(), synthetic, components, layout, files }.save(path))
    }

    /// Finds the model in a run's folder or in a copy of its `model/`. `flags` change its spec.
    pub fn find(path: &Path, flags: &[String], catalog: &Catalog) -> Result<Self> {
        let Some(folder) =
            [path.join("model"), path.into()].into_iter().find(|folder| folder.join(CARD).exists())
        else {
            return Err(Error::input(format!("{} holds no trained model", path.display()))
                .help("name the folder that `clinlab run` printed, or its `model` folder"));
        };
        let card = ModelCard::load(&folder.join(CARD))?;
        let mut spec = Spec::load_stored(&folder.join(SPEC), flags, catalog, &Entries::default())?;
        let task = spec.component::<dyn Task>();
        let built = task.and_then(|task| Some((task.schema(), task.pipeline(&mut spec)?)));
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
        self.check_file(Linker::FILE)?;
        Linker::open(&self.folder.join(Linker::FILE))?.link(examples, observer)
    }

    fn check_file(&self, name: &str) -> Result<()> {
        let path = self.folder.join(name);
        if Digest::of_file(&path)? == self.card.files[name] {
            return Ok(());
        }
        Err(Error::input(format!("{} is damaged: it has changed since training", path.display()))
            .help("restore it from a copy, or train again with `clinlab run --force`"))
    }

    /// Reads the model's weights.
    pub fn open(&self, device: &Device) -> Result<Box<dyn AnyPredictor>> {
        for name in self.card.files.keys() {
            self.check_file(name)?;
        }
        self.pipeline.clone().open(&self.folder, device)
    }
}
