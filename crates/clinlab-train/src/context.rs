//! What a run lends to training, and what training gives back.

use std::{collections::BTreeMap, path::Path, time::Duration};

use burn::tensor::Device;
use clinlab_runs::{
    Cache, Epoch, Events, History, Observer, Report, RunFolder, Tensors,
    shutdown::{self, Saving},
};
use clinlab_spec::{Error, Result};
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

/// What a run lends to training.
pub struct RunContext<'a> {
    /// The source of every random draw.
    pub seed: u64,
    /// Where to compute.
    pub device: &'a Device,
    /// What runs share.
    #[doc(hidden)]
    pub cache: &'a Cache,
    /// Who is told of progress, and may ask for a stop.
    pub observer: &'a dyn Observer,
    /// The TensorBoard log.
    #[doc(hidden)]
    pub events: &'a mut Events,
    /// The epoch after which to stop with [`ErrorKind::Pruned`](clinlab_spec::ErrorKind), if training would go on.
    #[doc(hidden)]
    pub last_epoch: Option<usize>,
    /// The epochs so far, which training keeps up to date.
    #[doc(hidden)]
    pub history: &'a mut History,
    /// The longest stretch of work that a crash may lose.
    #[doc(hidden)]
    pub checkpoint_every: Duration,
    /// The run's id, which its checkpoints record.
    #[doc(hidden)]
    pub run: &'a str,
    /// Where the run's folder is.
    #[doc(hidden)]
    pub dir: &'a Path,
    /// That folder, to write to. Of several ranks, only rank 0 has it.
    #[doc(hidden)]
    pub folder: Option<&'a RunFolder>,
    /// In a refit, the first training's epochs up to the one that was kept. Their scores stand in for validation, so that
    /// the schedule and the number of epochs are as they were chosen.
    #[doc(hidden)]
    pub chosen_epochs: Option<&'a [Epoch]>,
}

/// A checkpoint's record.
#[derive(Serialize, serde::Deserialize)]
struct CheckpointRecord<Record> {
    run: String,
    position: Record,
}

/// Whether the run has a checkpoint to resume from. A damaged one is removed, so that the run starts again.
pub fn has_sound_checkpoint(folder: &RunFolder, observer: &dyn Observer) -> Result<bool> {
    let path = folder.path().join(RunFolder::CHECKPOINT_FILE);
    if !path.exists() {
        return Ok(false);
    }
    let refit = Some(folder.path().join(RunFolder::REFIT_CHECKPOINT_FILE)).filter(|path| path.exists());
    match [path].into_iter().chain(refit).try_for_each(|path| Tensors::load::<IgnoredAny>(&path).map(drop)) {
        Ok(()) => Ok(true),
        Err(error) if error.is_damage() => {
            observer.report(Report::Notice(&format!("{}, so this run starts again", error.message())));
            folder.discard(RunFolder::CHECKPOINT).map(|()| false)
        }
        Err(error) => Err(error),
    }
}

impl RunContext<'_> {
    fn checkpoint_file(&self) -> &'static str {
        if self.chosen_epochs.is_some() {
            RunFolder::REFIT_CHECKPOINT_FILE
        } else {
            RunFolder::CHECKPOINT_FILE
        }
    }

    /// What was last saved, if anything was. The caller saves a checkpoint when it is asked to stop, so from now on a
    /// stop waits for the step in hand.
    #[doc(hidden)]
    pub fn checkpoint<Record: DeserializeOwned>(&self) -> Result<Option<(Tensors, Record)>> {
        shutdown::set_resumable(true);
        let path = self.dir.join(self.checkpoint_file());
        let Some((tensors, CheckpointRecord { run, position })) =
            path.exists().then(|| Tensors::load(&path)).transpose()?
        else {
            return Ok(None);
        };
        if run != self.run {
            return Err(Error::input(format!("{} is a checkpoint of another run, {run}", path.display()))
                .help("remove it, and this run starts again"));
        }
        Ok(Some((tensors, position)))
    }

    /// Saves all that training needs to resume.
    #[doc(hidden)]
    pub fn save_checkpoint(&self, tensors: &Tensors, record: &impl Serialize) -> Result<()> {
        let Some(folder) = self.folder else { return Ok(()) };
        let _saving = Saving::begin();
        self.events.sync()?;
        folder.put(self.checkpoint_file(), |path| {
            tensors.save(path, &CheckpointRecord { run: self.run.into(), position: record })
        })
    }
}

/// How training ended, once it has a model to show.
#[derive(Default)]
pub struct TrainOutput {
    /// For the manifest. Final results are logged at the count named `steps`.
    #[doc(hidden)]
    pub counts: BTreeMap<String, u64>,
    /// The error that cut training short, if any did.
    #[doc(hidden)]
    pub failure: Option<Error>,

    /// The most memory that training held on a GPU.
    #[doc(hidden)]
    pub peak_device_mib: Option<u64>,
}

impl TrainOutput {
    /// Adds to the counts that the manifest records.
    pub fn count(&mut self, counts: impl IntoIterator<Item = (&'static str, usize)>) {
        self.counts.extend(counts.into_iter().map(|(name, count)| (name.into(), count as u64)));
    }
}
