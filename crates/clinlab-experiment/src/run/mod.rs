//! One run, from wherever its folder shows that it has got to.

mod cohort;
mod evaluate;
mod ranks;
mod refit;
mod start;
mod trained_models;

use std::path::Path;

use clinlab_data::{Linker, Prepared, Provenance};
use clinlab_kernels::{Compute, LibraryInfo};
use clinlab_ranks::ProcessGroup;
use clinlab_runs::{
    Attempt, Events, Gpu, History, Lease, Manifest, Observer, Outcome, Report, Results, RunFolder,
    RunRequest, Status, Stored, WarningRecorder, shutdown, write_atomically,
};
use clinlab_spec::{Error, ErrorKind, Result};
use clinlab_train::{RunContext, TrainOutput, has_sound_checkpoint};
use ranks::{Stage, with_ranks};
use start::{Start, manifest_for, prepare, reuse};

use crate::{Experiment, Model, device::catch_device_failure};

impl Experiment {
    /// Reuses, evaluates again, resumes or starts the run that `lease` covers. An error means that no
    /// outcome was recorded. With a `group`, this is its rank 0, and the others are in [`Experiment::assist`].
    pub fn run(
        &self,
        request: &RunRequest,
        lease: Lease,
        compute: &Compute,
        group: Option<&ProcessGroup>,
        observer: &dyn Observer,
    ) -> Result<Outcome> {
        let observer = &lease.watch(observer);
        let mut folder = RunFolder::open(&request.dir, lease)?;
        if let Some(force) = &request.force {
            folder.start_afresh(force)?;
        }
        let start = prepare(request, &mut folder, observer)?;
        if start != Start::DamagedResults
            && let Some(outcome) = reuse(request, &mut folder, observer)?
        {
            return Ok(outcome);
        }
        let recorder = WarningRecorder::new(observer);
        compute.install(|| {
            let data = self.load(&request.plan, &request.runs.cache(), &recorder)?;
            let mut manifest = manifest_for(request, &data, &mut folder, observer)?;
            manifest.exclusions.clone_from(&data.exclusions);
            manifest.unknown_provenance.clone_from(&data.unknown_provenance);
            (manifest.flow, manifest.leaks) = (data.corpus.flow.clone(), data.leaks.clone());
            manifest.data_warnings = recorder.take_warnings();
            let uses_device = self.profile().uses_device;
            if group.is_some() && !uses_device {
                observer.report(Report::Notice(
                    "only a neural model can be trained over several ranks, so rank 0 trains this run alone",
                ));
            }
            let group = group.filter(|_| uses_device);
            manifest.attempts.push(Attempt { ranks: group.map(ProcessGroup::size), ..attempt_on(compute) });
            let events = folder.events(manifest.attempts.len())?;
            let (experiment, history) = (self, History::default());
            let mut work = RunAttempt {
                experiment,
                request,
                data: &data,
                compute,
                group,
                recorder: &recorder,
                folder,
                manifest,
                history,
                events,
            };
            if start == Start::Adopted && work.manifest.status == Status::Finished {
                work.log_hparams()?;
            }
            work.execute()
        })
    }
}

fn attempt_on(compute: &Compute) -> Attempt {
    let version = |library: &Option<LibraryInfo>| library.as_ref().map(|it| it.version.clone());
    let gpu = compute.gpu().map(|facts| Gpu {
        card: facts.card.clone().unwrap_or_default(),
        driver: facts.driver.clone(),
        nvrtc: version(&facts.nvrtc),
        cublas: version(&facts.cublas),
        kernels: if facts.is_plain { "plain" } else { "fused" }.into(),
    });
    Attempt { gpu, ..Attempt::begin(compute.choice().to_string(), compute.threads()) }
}

/// One attempt at a run.
struct RunAttempt<'a> {
    experiment: &'a Experiment,
    request: &'a RunRequest,
    data: &'a Prepared,
    compute: &'a Compute,
    group: Option<&'a ProcessGroup>,
    recorder: &'a WarningRecorder<'a>,
    folder: RunFolder,
    manifest: Manifest,
    history: History,
    events: Events,
}

impl RunAttempt<'_> {
    fn execute(mut self) -> Result<Outcome> {
        let reused = self.manifest.status == Status::Finished;
        let compute = self.compute;
        let trained = if reused {
            self.restore_selection_scores().map(|()| None)
        } else {
            self.begin(false).and_then(|()| catch_device_failure(compute, || self.train()))
        };
        for warning in self.recorder.take_warnings() {
            if !self.manifest.warnings.contains(&warning) {
                self.manifest.warnings.push(warning);
            }
        }
        let (results, error) = match trained {
            Ok(training_error) => match catch_device_failure(compute, || self.evaluate(reused)) {
                Ok(results) => (results, training_error),
                Err(error) => (Results::default(), Some(error)),
            },
            Err(error) => (Results::default(), Some(error)),
        };
        self.manifest.status = match error.as_ref().map(Error::kind) {
            None => Status::Finished,
            Some(
                ErrorKind::Interrupted | ErrorKind::DiskFull | ErrorKind::Replaced | ErrorKind::DeviceFailed,
            ) => Status::Interrupted,
            Some(ErrorKind::Pruned) => Status::Pruned,
            Some(_) => Status::Failed,
        };
        let failure = error.as_ref().filter(|_| self.manifest.status == Status::Failed);
        self.manifest.error = failure.map(|error| error.message().into());
        self.manifest.diverged = failure.is_some_and(|error| error.kind() == ErrorKind::Diverged);
        self.manifest.monitored_metric = self.experiment.profile().monitored_metric().cloned();
        self.manifest.score =
            self.manifest.monitored_metric.as_ref().and_then(|it| results.get("valid", &it.metric));
        // The record of a finished run stands, whatever happens to a later evaluation.
        if !reused || error.is_none() {
            // A full disk may refuse the record too, and its first error says more.
            self.end().map_err(|second| {
                error.clone().filter(|first| first.kind() == second.kind()).unwrap_or(second)
            })?;
        }
        Ok(Outcome { dir: self.folder.path().into(), manifest: self.manifest, reused, results, error })
    }

    /// Copies each epoch's score from the history again, in case the manifest's copy is what was damaged.
    fn restore_selection_scores(&mut self) -> Result<()> {
        self.manifest.selection_scores =
            self.manifest.load_file::<History>(self.folder.path(), History::FILE)?.selection_scores();
        Ok(())
    }

    fn begin(&mut self, trained: bool) -> Result<()> {
        let (manifest, plan, resolved) = (&mut self.manifest, &self.request.plan, &self.experiment.resolved);
        // The manifest vouches for no file that this attempt will write again.
        manifest.files.retain(|name, _| {
            trained && RunFolder::is_from_training(name) && !Model::DESCRIPTION.contains(&&**name)
        });
        *manifest = Manifest {
            id: plan.id.clone(),
            seed: plan.seed,
            status: if trained { Status::Finished } else { Status::Running },
            error: None,
            diverged: false,
            forced_by: self.request.force.clone().or(manifest.forced_by.take()),
            synthetic: self.data.corpus.synthetic,
            settings: plan.settings.clone(),
            evaluation: Default::default(),
            inputs: plan.inputs.clone(),
            ..std::mem::take(manifest)
        };
        // A run that an earlier version began keeps the versions and the spec by which it is found again.
        if plan.is_outdated() {
            return self.folder.record(manifest);
        }
        manifest.components.clone_from(&resolved.components);
        self.folder.record(manifest)?;
        self.folder.put("spec.toml", |path| write_atomically(path, resolved.to_toml(&[])))
    }

    /// Logs what the run is.
    fn log_hparams(&mut self) -> Result<()> {
        let resolved = &self.experiment.resolved;
        self.events.start_from(0)?;
        self.events.text("spec", 0, &resolved.to_toml(&[]))?;
        let facts = [
            ("synthetic", self.data.corpus.synthetic.into()),
            ("variant", self.request.variant.as_str().into()),
        ];
        self.events.hparams(&resolved.settings, &facts)
    }

    /// Gives what cut training short, if it still has a model to show.
    fn train(&mut self) -> Result<Option<Error>> {
        if !has_sound_checkpoint(&self.folder, self.recorder)? {
            self.log_hparams()?;
        }
        let mut context = RunContext {
            seed: self.request.plan.seed,
            device: self.compute.device(),
            cache: &self.request.runs.cache(),
            observer: self.recorder,
            events: &mut self.events,
            last_epoch: self.request.last_epoch,
            history: &mut self.history,
            checkpoint_every: self.request.checkpoint_every,
            run: &self.request.plan.id,
            dir: self.folder.path(),
            folder: Some(&self.folder),
            chosen_epochs: None,
        };
        let (Experiment { dataset, pipeline, resolved, refits }, data) = (self.experiment, self.data);
        let merged = refits.then(|| refit::merged(&data.corpus));
        let train = |model: &Path| {
            let trained = with_ranks(self.group, Stage::Train(self.folder.path().into()), || {
                refit::train(&**pipeline, &data.corpus, merged.as_ref(), model, &mut context)
            });
            shutdown::set_resumable(false);
            let trained = trained?;
            if let Some(linker) = &data.linker {
                linker.save(&model.join(Linker::FILE))?;
            }
            Ok(trained)
        };
        // The model is trained into a temporary folder, which is then renamed into place.
        let TrainOutput { counts, failure, peak_device_mib } =
            self.folder.put(RunFolder::MODEL, train).map_err(|error| resolved.name_sizes(error))?;
        let corpus = merged.as_ref().unwrap_or(&data.corpus);
        let provenance = pipeline
            .provenance(corpus)?
            .unwrap_or_else(|| Provenance::of_training(corpus, resolved, dataset.schema.has_graph()));
        let mut provenance = provenance.inherit(&resolved.inputs)?;
        provenance.record_audit(data);
        self.folder.put(RunFolder::SEEN, |path| provenance.save(path))?;
        self.manifest.counts = counts;
        if let Some(attempt) = self.manifest.attempts.last_mut() {
            attempt.peak_device_mib = peak_device_mib;
        }
        Ok(failure)
    }

    fn last_step(&self) -> u64 {
        self.manifest.counts.get("steps").copied().unwrap_or(0)
    }

    fn end(&mut self) -> Result<()> {
        let status = self.manifest.status;
        if matches!(status, Status::Finished | Status::Failed) {
            self.events.end(self.last_step(), status == Status::Finished)?;
        }
        self.events.sync()?;
        let manifest = &mut self.manifest;
        if !self.history.epochs.is_empty() {
            self.folder.put(History::FILE, |path| self.history.save(path))?;
            manifest.selection_scores = self.history.selection_scores();
        }
        manifest.evaluation = self.request.plan.evaluation.clone();
        manifest.files = self.folder.digests()?;
        if let Some(attempt) = manifest.attempts.last_mut() {
            attempt.end();
        }
        self.folder.record(manifest)?;
        if status == Status::Finished { self.folder.publish() } else { Ok(()) }
    }
}
