//! A store, a failure log and a resolver that train nothing and write nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Mutex,
    time::Duration,
};

use clinlab_runs::{Manifest, MonitoredMetric, Profile, Results, RunRequest, Runs, Status};
use clinlab_spec::{Catalog, Entries, InputPath, Result, Selection, Spec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::{
    CheckedSpec, CheckedSweep, Failure, Scheduler, SchedulerOptions, SpecResolver, SweepPlan,
    failure::FailureLog,
    planner::{InputDigests, Planner},
    scheduler::store::{FolderState, RunStore},
    search::Proposal,
};

const EPOCHS: usize = 9;

/// A model whose validation accuracy is highest at `x = 0.3`.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Model {
    x: f64,
    weights: Option<InputPath>,
}

struct Resolver(Catalog, Entries);

impl SpecResolver for Resolver {
    fn registry(&self) -> (&Catalog, &Entries) {
        (&self.0, &self.1)
    }

    fn check(&self, mut spec: Spec) -> Result<CheckedSpec> {
        let parts: (u64, Model) = (spec.settings("seed"), spec.settings("model"));
        let profile = Profile::of_network(vec![MonitoredMetric::higher_is_better("accuracy")]);
        Ok(CheckedSpec { resolved: spec.finish(Some(parts))?.1, profile })
    }

    fn fetch_inputs(&self, _: Spec) -> Result<()> {
        Ok(())
    }
}

#[derive(Default)]
pub struct MemoryStore {
    runs: Mutex<BTreeMap<PathBuf, FolderState>>,
    pub leased: Mutex<BTreeSet<PathBuf>>,
    proposals: Mutex<BTreeMap<PathBuf, Proposal>>,
    failures: Mutex<BTreeMap<PathBuf, Failure>>,
}

impl RunStore for MemoryStore {
    fn read(&self, request: &RunRequest) -> FolderState {
        self.runs.lock().unwrap().get(&request.dir).cloned().unwrap_or_default()
    }

    fn is_leased(&self, request: &RunRequest) -> bool {
        self.leased.lock().unwrap().contains(&request.dir)
    }

    fn proposal(&self, path: &Path) -> Result<Option<Proposal>> {
        Ok(self.proposals.lock().unwrap().get(path).cloned())
    }

    fn propose(&self, path: &Path, proposal: Proposal) -> Result<Proposal> {
        Ok(self.proposals.lock().unwrap().entry(path.into()).or_insert(proposal).clone())
    }
}

impl FailureLog for MemoryStore {
    fn record_failure(&self, request: &RunRequest, failure: &Failure) -> Result<()> {
        self.failures.lock().unwrap().insert(request.dir.clone(), failure.clone());
        Ok(())
    }

    fn failure_of(&self, request: &RunRequest) -> Option<Failure> {
        self.failures.lock().unwrap().get(&request.dir).cloned()
    }
}

/// A checked sweep, whose schedulers share one store as processes share a runs folder.
pub struct Fixture {
    folder: TempDir,
    resolver: Resolver,
    sweep_plan: SweepPlan,
    pub store: MemoryStore,
}

impl Fixture {
    /// `spec` may name `stage.toml` as a stage.
    pub fn new(spec: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("sweep.toml");
        std::fs::write(&path, spec).unwrap();
        std::fs::write(folder.path().join("stage.toml"), "model.x = 0.5").unwrap();
        let mut catalog = Catalog::default();
        catalog.key::<u64>("seed");
        catalog.key::<Model>("model");
        clinlab_spec::register_sweep(&mut catalog);
        let resolver = Resolver(catalog, Entries::default());
        let sweep_plan = CheckedSweep::freeze(&path, &Selection::default(), &resolver).unwrap().sweep_plan;
        Self { folder, resolver, sweep_plan, store: MemoryStore::default() }
    }

    pub fn scheduler(&self) -> Scheduler<'_> {
        let options = SchedulerOptions {
            ranks: None,
            runs: Runs::at(&self.folder.path().join("runs")).unwrap(),
            force: None,
            reuse_earlier: false,
            checkpoint_every: Duration::MAX,
        };
        let planner = Planner::new(&self.resolver, &options, InputDigests::new());
        Scheduler::over_store(&self.sweep_plan, planner, options, &self.store).unwrap()
    }

    /// The `model.x` of a job.
    pub fn x(&self, scheduler: &Scheduler, job: usize) -> f64 {
        let resolved = self.resolver.check(scheduler.task(job).spec.load(&self.resolver.0)).unwrap().resolved;
        resolved.value("model.x").unwrap().as_f64().unwrap()
    }

    /// Stores what a worker would for a job that `scheduler` has handed out, and hands the job back.
    pub fn train(&self, scheduler: &mut Scheduler, job: usize) {
        let request = scheduler.task(job).request;
        let epochs = request.last_epoch.unwrap_or(EPOCHS).min(EPOCHS);
        let (accuracy, is_done) = (1.0 - (self.x(scheduler, job) - 0.3).abs(), epochs == EPOCHS);
        let manifest = Manifest {
            status: if is_done { Status::Finished } else { Status::Pruned },
            selection_scores: vec![accuracy; epochs],
            ..Manifest::default()
        };
        let mut results = Results::default();
        results.sets.entry("valid".into()).or_default().insert("accuracy".into(), accuracy.into());
        let state = FolderState { manifest: Some(manifest), results, damage: None, is_done };
        self.store.runs.lock().unwrap().insert(request.dir, state);
        scheduler.take_back(job, true, &self.store);
    }

    /// Runs the sweep with this many workers, of which the last to start always ends first.
    pub fn finish(&self, workers: usize) -> Scheduler<'_> {
        let (mut scheduler, mut running) = (self.scheduler(), Vec::new());
        loop {
            while running.len() < workers
                && let Some(job) = scheduler.take_next(&self.store).unwrap()
            {
                running.push(job);
            }
            let Some(job) = running.pop() else { return scheduler };
            self.train(&mut scheduler, job);
        }
    }

    pub fn has_written_files(&self) -> bool {
        self.folder.path().join("runs").exists()
    }
}
