//! What a run asks of a task.

use std::{collections::BTreeMap, path::Path, time::Duration};

use burn::tensor::Device;
use clinlab_data::{Answer, Corpus, Example, Provenance, Vocabulary};
use clinlab_runs::{
    Cache, Events, History, Observer, Profile, Report, RunFolder, Size, Tensors,
    shutdown::{self, Saving},
};
use clinlab_spec::{Error, Kind, Result, Spec};
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::Predictor;

/// The components that `[task]` can choose.
pub trait Task: Send + Sync {
    /// What each example must say.
    fn answer(&self) -> Answer;

    /// Takes the tables that it needs from `spec`, and reports those that do not fit together.
    fn assemble(&self, spec: &mut Spec) -> Option<Box<dyn Pipeline>>;
}

impl Kind for dyn Task {
    const NAME: &'static str = "task";
}

/// What a run lends to training.
#[non_exhaustive]
pub struct RunContext<'a> {
    /// The source of every random draw.
    pub seed: u64,
    /// Where to compute.
    pub device: &'a Device,
    /// What runs share.
    pub cache: &'a Cache,
    /// Who is told of progress, and may ask for a stop.
    pub observer: &'a dyn Observer,
    /// The TensorBoard log.
    pub events: &'a mut Events,
    /// The epoch after which to stop with [`ErrorKind::Pruned`](clinlab_spec::ErrorKind), if training would go on.
    pub last_epoch: Option<usize>,
    /// The epochs so far, which training keeps up to date.
    pub history: &'a mut History,
    /// The longest stretch of work that a crash may lose.
    pub checkpoint_every: Duration,
    pub(crate) run: &'a str,
    pub(crate) folder: &'a RunFolder,
}

/// A checkpoint's record.
#[derive(Serialize, serde::Deserialize)]
struct CheckpointRecord<Position> {
    run: String,
    position: Position,
}

/// Whether the run has a checkpoint to resume from. A damaged one is removed, so that the run starts again.
pub(crate) fn has_sound_checkpoint(folder: &RunFolder, observer: &dyn Observer) -> Result<bool> {
    let path = folder.path().join(RunFolder::CHECKPOINT_FILE);
    if !path.exists() {
        return Ok(false);
    }
    match Tensors::load::<IgnoredAny>(&path) {
        Ok(_) => Ok(true),
        Err(error) if error.is_damage() => {
            observer.report(Report::Notice(&format!("{}, so this run starts again", error.message())));
            folder.discard(RunFolder::CHECKPOINT).map(|()| false)
        }
        Err(error) => Err(error),
    }
}

impl RunContext<'_> {
    /// What was last saved, if anything was. The caller saves a checkpoint when it is asked to stop, so from now on a
    /// stop waits for the step in hand.
    pub fn checkpoint<Record: DeserializeOwned>(&self) -> Result<Option<(Tensors, Record)>> {
        shutdown::set_resumable(true);
        let path = self.folder.path().join(RunFolder::CHECKPOINT_FILE);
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
    pub fn save_checkpoint(&self, tensors: &Tensors, record: &impl Serialize) -> Result<()> {
        let _saving = Saving::begin();
        self.events.sync()?;
        self.folder.put(RunFolder::CHECKPOINT_FILE, |path| {
            tensors.save(path, &CheckpointRecord { run: self.run.into(), position: record })
        })
    }
}

/// How training ended, once it has a model to show.
#[derive(Default)]
#[non_exhaustive]
pub struct TrainOutput {
    /// For the manifest. Final results are logged at the count named `steps`.
    pub counts: BTreeMap<String, u64>,
    /// What cut it short, if anything did.
    pub failure: Option<Error>,
    /// The notes that it was trained on, if those are not the training split.
    pub provenance: Option<Provenance>,
    /// The most memory that it held on a GPU.
    pub peak_device_mib: Option<u64>,
}

impl TrainOutput {
    pub fn count(&mut self, counts: impl IntoIterator<Item = (&'static str, usize)>) {
        self.counts.extend(counts.into_iter().map(|(name, count)| (name.into(), count as u64)));
    }
}

/// A task with its components.
pub trait Pipeline: Send + Sync {
    /// What it reports and needs.
    fn profile(&self) -> Profile;

    /// Whether its model is given something of the reference texts, which the audit then reports.
    fn reads_references(&self) -> bool {
        false
    }

    /// Whether its model reads the labels' titles.
    fn reads_titles(&self) -> bool {
        false
    }

    /// The vocabulary that it would fit on `corpus`, if it has one.
    fn vocabulary(&self, _corpus: &Corpus, _: &Cache) -> Result<Option<Box<dyn Vocabulary>>> {
        Ok(None)
    }

    /// The disk that a run on `corpus` would take, found without training.
    fn size(&self, corpus: &Corpus, cache: &Cache, device: &Device) -> Result<Size>;

    /// Refuses data that it could not train on or score, before any work is spent.
    fn validate(&self, corpus: &Corpus, further: &[&[Example]]) -> Result<()>;

    /// Trains, and writes all that [`Pipeline::open`] needs into the folder `model`.
    fn train(&self, corpus: &Corpus, model: &Path, context: &mut RunContext) -> Result<TrainOutput>;

    /// Reads a trained model.
    fn open(&self, model: &Path, device: &Device) -> Result<Box<dyn Predictor + '_>>;
}
