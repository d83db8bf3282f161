//! What joins the sweep engine to the code that trains.

use std::{collections::BTreeMap, path::Path, sync::Mutex};

use clinlab_data::{fetch_model, pin_model};
use clinlab_experiment::Experiment;
use clinlab_spec::{Catalog, Entries, Error, HubModel, Resolved, Result, Selection, Spec, data_folder};
use clinlab_sweep::{CheckedSpec, CheckedSweep, SpecResolver, WorkerTask};

use crate::{Registry, terminal::Terminal};

/// What may be downloaded if it is missing.
#[derive(Clone, Copy, PartialEq)]
pub enum Fetching {
    Models,
    /// And the open data that a card lists.
    ModelsAndData,
}

pub struct ExperimentResolver<'a> {
    registry: &'a Registry,
    /// With where downloads are shown. Runs take turns at it.
    fetcher: Option<(Fetching, Mutex<&'a Terminal>)>,
    /// The models that specs have named by a branch or a tag whose commit is not known.
    unpinned: Mutex<BTreeMap<String, HubModel>>,
}

fn hub_models(resolved: &Resolved) -> impl Iterator<Item = HubModel> {
    resolved.inputs.iter().filter_map(|input| HubModel::at(&input.path))
}

impl<'a> ExperimentResolver<'a> {
    pub fn new(registry: &'a Registry) -> Self {
        Self { registry, fetcher: None, unpinned: Mutex::default() }
    }

    pub fn fetching(self, what: Fetching, terminal: &'a Terminal) -> Self {
        Self { fetcher: Some((what, terminal.into())), ..self }
    }

    /// [`CheckedSweep::freeze`], with every model at a commit if it may ask the Hub for those.
    pub fn freeze(&self, spec: &Path, selection: &Selection) -> Result<CheckedSweep> {
        let review = CheckedSweep::freeze(spec, selection, self)?;
        let unpinned =
            self.unpinned.lock().map(|mut models| std::mem::take(&mut *models)).unwrap_or_default();
        let Some((_, terminal)) = self.fetcher.as_ref().filter(|_| !unpinned.is_empty()) else {
            return Ok(review);
        };
        for model in unpinned.values() {
            let pinned = pin_model(model)?;
            _ = terminal
                .lock()
                .map(|it| it.say(format_args!("{model} is pinned to {} from now on", pinned.revision)));
        }
        CheckedSweep::freeze(spec, selection, self)
    }

    pub fn resolve(&self, task: &WorkerTask) -> Result<Resolved> {
        Ok(self.experiment(task)?.into_parts().1)
    }

    pub fn experiment(&self, task: &WorkerTask) -> Result<Experiment> {
        Experiment::check(self.registry.parse(&task.name, &task.text, &task.flags)?)
    }
}

impl SpecResolver for ExperimentResolver<'_> {
    fn registry(&self) -> (&Catalog, &Entries) {
        (&self.registry.catalog, &self.registry.entries)
    }

    fn check(&self, spec: Spec) -> Result<CheckedSpec> {
        let experiment = Experiment::check(spec)?;
        let (profile, (_, resolved)) = (experiment.profile(), experiment.into_parts());
        for model in hub_models(&resolved).filter(|model| !model.is_pinned()) {
            _ = self.unpinned.lock().map(|mut models| models.insert(model.to_string(), model));
        }
        Ok(CheckedSpec { profile, resolved })
    }

    fn fetch_inputs(&self, spec: Spec) -> Result<()> {
        let fetcher = self.fetcher.as_ref().and_then(|(what, turn)| Some((*what, turn.lock().ok()?)));
        if let Some((Fetching::ModelsAndData, terminal)) = &fetcher {
            for download in &Experiment::check(spec.clone())?.into_parts().0.card.downloads {
                if download.fetch(&data_folder(), **terminal)? {
                    terminal.say(format_args!("fetched {}", download.to));
                }
            }
        }
        let (dataset, resolved) = Experiment::check(spec)?.into_parts();
        dataset.find_inputs(&resolved)?;
        for model in hub_models(&resolved).filter(|model| !model.folder().exists()) {
            let (_, terminal) = fetcher.as_ref().ok_or_else(|| {
                Error::input(format!(
                    "{model} has not been downloaded, so the runs that use it have no id yet"
                ))
                .help("`clinlab run` downloads it, without `--dry-run`")
            })?;
            fetch_model(&model, **terminal)?;
            terminal.say(format_args!("fetched {model}"));
        }
        Ok(())
    }
}
