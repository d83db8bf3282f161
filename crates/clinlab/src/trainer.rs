//! What joins the sweep engine to the code that trains.

use std::sync::Mutex;

use clinlab_spec::{Catalog, Entries, Result, Spec, data_folder};
use clinlab_sweep::{Checked, Task, Trainer};
use clinlab_train::Experiment;

use crate::{Registry, terminal::Terminal};

pub struct Experiments<'a> {
    registry: &'a Registry,
    /// Where downloads are shown, if missing data may be fetched. Runs take turns at it.
    fetcher: Option<Mutex<&'a Terminal>>,
}

impl<'a> Experiments<'a> {
    pub fn new(registry: &'a Registry) -> Self {
        Self { registry, fetcher: None }
    }

    /// Also fetches the open data that a card lists, if an input is missing.
    pub fn fetching(self, terminal: &'a Terminal) -> Self {
        Self { fetcher: Some(terminal.into()), ..self }
    }

    pub fn experiment(&self, task: &Task) -> Result<Experiment> {
        Experiment::check(self.registry.parse(&task.name, &task.text, &task.flags)?)
    }
}

impl Trainer for Experiments<'_> {
    fn registry(&self) -> (&Catalog, &Entries) {
        (&self.registry.catalog, &self.registry.entries)
    }

    fn check(&self, spec: Spec) -> Result<Checked> {
        let experiment = Experiment::check(spec)?;
        Ok(Checked { profile: experiment.profile(), resolved: experiment.into_parts().1 })
    }

    fn gather(&self, spec: Spec) -> Result<()> {
        if let Some(terminal) = self.fetcher.as_ref().and_then(|turn| turn.lock().ok()) {
            for download in &Experiment::check(spec.clone())?.into_parts().0.card.downloads {
                if download.fetch(&data_folder(), *terminal)? {
                    terminal.say(format_args!("fetched {}", download.to));
                }
            }
        }
        let (dataset, resolved) = Experiment::check(spec)?.into_parts();
        dataset.find_inputs(&resolved)
    }
}
