//! The part of a run that the ranks after the first take. They compute what rank 0 tells them to, and write nothing of it.

use std::path::{Path, PathBuf};

use clinlab_data::Prepared;
use clinlab_kernels::Compute;
use clinlab_ranks::ProcessGroup;
use clinlab_runs::{Events, History, RunRequest, Silent, nonce};
use clinlab_spec::{Error, Result};
use clinlab_train::RunContext;
use serde::{Deserialize, Serialize};

use super::{refit, trained_models::TrainedModels};
use crate::{Experiment, compute_on};

/// Work that all ranks do together.
#[derive(Serialize, Deserialize)]
pub(super) enum Stage {
    /// From any checkpoint in this run folder.
    Train(PathBuf),
    /// Opens and calibrates the model in this folder.
    Calibrate(PathBuf),
    /// Scores that model on each held-out set.
    Evaluate,
}

/// Does `work` as rank 0, while any other ranks do the same `stage`.
pub(super) fn with_ranks<T>(
    group: Option<&ProcessGroup>,
    stage: Stage,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let Some(group) = group else { return work() };
    group.broadcast(Some(stage))?;
    group.together(work)
}

impl Experiment {
    /// Takes part in the run that rank 0 of `group` is making, until some rank ends it. Gives the error that ended it, which
    /// is an interruption if all went well.
    pub fn assist(&self, request: &RunRequest, group: &ProcessGroup, compute: &Compute) -> Error {
        let assisted: Result<()> = compute_on(compute, || {
            let (mut loaded, mut models) = (None, None);
            while let Some(stage) = group.broadcast(None)? {
                let data = match &loaded {
                    Some(data) => data,
                    None => loaded.insert(self.load(&request.plan, &request.runs.cache(), &Silent)?),
                };
                group.together(|| match stage {
                    Stage::Train(dir) => self.assist_training(request, data, &dir, compute),
                    Stage::Calibrate(model) => {
                        models = Some(TrainedModels::open(self, data, &model, compute.device(), &Silent)?.0);
                        Ok(())
                    }
                    Stage::Evaluate => data.held_out().try_for_each(|(name, examples)| {
                        models
                            .iter()
                            .try_for_each(|models| models.evaluate(name, examples, &Silent).map(drop))
                    }),
                })?;
            }
            Ok(())
        });
        assisted.err().unwrap_or_else(Error::interrupted)
    }

    fn assist_training(
        &self,
        request: &RunRequest,
        data: &Prepared,
        dir: &Path,
        compute: &Compute,
    ) -> Result<()> {
        let mut context = RunContext {
            seed: request.plan.seed,
            device: compute.device(),
            cache: &request.runs.cache(),
            observer: &Silent,
            events: &mut Events::discarding(),
            last_epoch: request.last_epoch,
            history: &mut History::default(),
            checkpoint_every: request.checkpoint_every,
            run: &request.plan.id,
            dir,
            folder: None,
            chosen_epochs: None,
        };
        // A pipeline reads back the model that it saves. This copy goes with its lease, or with `clean` after a kill.
        let subject = context.cache.folder().join(format!("rank-{}", nonce()));
        let lease = request.runs.leases(&subject).acquire(&subject, "a folder", &Silent)?;
        let merged = self.refits.then(|| refit::merged(&data.corpus));
        refit::train(
            &*self.pipeline,
            &data.corpus,
            merged.as_ref(),
            &lease.work_folder()?.join("model"),
            &mut context,
        )
        .map(drop)
    }
}
