//! What joins the sweep engine to the code that trains.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Mutex, PoisonError},
};

use clinlab_data::{fetch_model, pin_model};
use clinlab_models::backbones::check_family;
use clinlab_runs::{Observer, Report};
use clinlab_spec::{Catalog, Entries, Error, HubModel, Resolved, Result, Selection, Spec, data_folder};
use clinlab_sweep::{CheckedSpec, CheckedSweep, SpecResolver, WorkerTask};
use serde_json::{Map, Value};

use crate::{EnsembleConfig, Experiment};

/// What may be downloaded if it is missing.
#[derive(Clone, Copy, PartialEq)]
pub enum Fetching {
    /// Pretrained models.
    Models,
    /// Those, and the open data that a card lists.
    ModelsAndData,
}

/// Checks the specs of a sweep as experiments.
pub struct ExperimentResolver<'a> {
    catalog: &'a Catalog,
    entries: &'a Entries,
    /// With where downloads are shown. Runs take turns at it.
    fetcher: Option<(Fetching, Mutex<&'a dyn Observer>)>,
    /// The models that specs have named by a branch or a tag whose commit is not known.
    unpinned: Mutex<BTreeMap<String, HubModel>>,
}

fn hub_models(resolved: &Resolved) -> impl Iterator<Item = HubModel> {
    resolved.inputs.iter().filter_map(|input| HubModel::at(&input.path))
}

/// Refuses the model that belongs at `path` if it is the encoder's, and its configuration in `folder` is not supported.
fn check_encoder(resolved: &Resolved, path: &Path, folder: &Path) -> Result<()> {
    let is_encoders =
        resolved.inputs.iter().any(|input| input.name == "encoder.weights" && input.path == path);
    match resolved.value("encoder.type").and_then(|name| name.as_str()).filter(|_| is_encoders) {
        Some(encoder_type) => check_family(encoder_type, folder),
        None => Ok(()),
    }
}

impl<'a> ExperimentResolver<'a> {
    /// A resolver that downloads nothing.
    pub fn new(catalog: &'a Catalog, entries: &'a Entries) -> Self {
        Self { catalog, entries, fetcher: None, unpinned: Mutex::default() }
    }

    /// The same resolver, which downloads `what` is missing and tells `observer`.
    #[must_use]
    pub fn fetching(self, what: Fetching, observer: &'a dyn Observer) -> Self {
        Self { fetcher: Some((what, observer.into())), ..self }
    }

    /// [`CheckedSweep::freeze`], with every model at a commit if it may ask the Hub for those.
    pub fn freeze(&self, spec: &Path, selection: &Selection) -> Result<CheckedSweep> {
        let checked = CheckedSweep::freeze(spec, selection, self)?;
        let unpinned =
            self.unpinned.lock().map(|mut models| std::mem::take(&mut *models)).unwrap_or_default();
        let Some((_, observer)) = self.fetcher.as_ref().filter(|_| !unpinned.is_empty()) else {
            return Ok(checked);
        };
        for model in unpinned.values() {
            let observer = observer.lock().unwrap_or_else(PoisonError::into_inner);
            let pinned = pin_model(model, *observer)?;
            observer.report(Report::Notice(&format!("{model} is pinned to {} from now on", pinned.revision)));
        }
        CheckedSweep::freeze(spec, selection, self)
    }

    /// The values in use in the run of `task`.
    pub fn resolve(&self, task: &WorkerTask) -> Result<Resolved> {
        Ok(self.experiment(task)?.into_parts().1)
    }

    /// The experiment that `task` asks for.
    pub fn experiment(&self, task: &WorkerTask) -> Result<Experiment> {
        Experiment::check(task.spec.load(self.catalog))
    }

    /// The values in use in the run that is stored in the folder `run`.
    pub fn resolve_stored(&self, run: &Path) -> Result<Resolved> {
        let spec = Spec::load_stored(&run.join("spec.toml"), &[], self.catalog, self.entries)?;
        Ok(Experiment::check(spec)?.into_parts().1)
    }
}

impl SpecResolver for ExperimentResolver<'_> {
    fn registry(&self) -> (&Catalog, &Entries) {
        (self.catalog, self.entries)
    }

    fn check(&self, spec: Spec) -> Result<CheckedSpec> {
        let experiment = Experiment::check(spec)?;
        let (profile, (_, resolved)) = (experiment.profile(), experiment.into_parts());
        for model in hub_models(&resolved).filter(|model| !model.is_pinned()) {
            if let Ok(mut models) = self.unpinned.lock() {
                models.insert(model.to_string(), model);
            }
        }
        for input in resolved.inputs.iter().filter(|input| input.name == "encoder.weights") {
            if input.path.join("config.json").exists() {
                check_encoder(&resolved, &input.path, &input.path)?;
            }
        }
        Ok(CheckedSpec { profile, resolved })
    }

    fn ensemble_tables(
        &self,
        tables: &Map<String, Value>,
        members: Map<String, Value>,
    ) -> Map<String, Value> {
        EnsembleConfig::tables(tables, members)
    }

    fn fetch_inputs(&self, spec: Spec) -> Result<()> {
        let fetcher = self.fetcher.as_ref().and_then(|(what, turn)| Some((*what, turn.lock().ok()?)));
        if let Some((Fetching::ModelsAndData, observer)) = &fetcher {
            for download in &Experiment::check(spec.clone())?.into_parts().0.card.downloads {
                if download.fetch(&data_folder(), **observer)? {
                    observer.report(Report::Notice(&format!("fetched {}", download.to)));
                }
            }
        }
        let (dataset, resolved) = Experiment::check(spec)?.into_parts();
        dataset.find_inputs(&resolved)?;
        for model in hub_models(&resolved).filter(|model| !model.folder().exists()) {
            let (_, observer) = fetcher.as_ref().ok_or_else(|| {
                Error::input(format!(
                    "{model} has not been downloaded, so the runs that use it have no id yet"
                ))
                .help("`clinlab run` downloads it, without `--dry-run`")
            })?;
            fetch_model(&model, &|folder| check_encoder(&resolved, &model.folder(), folder), **observer)?;
        }
        Ok(())
    }
}
