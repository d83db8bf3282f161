//! What a run asks of a task.

use std::{collections::BTreeMap, path::Path, time::Duration};

use burn::tensor::Device;
use clinlab_data::{Answer, Corpus, Example, Seen, Vocabulary};
use clinlab_runs::{
    Cache, Events, History, Observer, PrPoint, Profile, Projection, RunFolder, Sample, Signatures, Size,
    Tensors,
};
use clinlab_spec::{Error, Kind, Result, Spec};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{Explanation, Scores, language::Language};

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
pub struct Context<'a> {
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
    pub(crate) folder: &'a RunFolder,
}

impl Context<'_> {
    const CHECKPOINT: &'static str = "checkpoint/state.safetensors";

    /// What was last saved, if anything was.
    pub fn checkpoint<Record: DeserializeOwned>(&self) -> Result<Option<(Tensors, Record)>> {
        let path = self.folder.path().join(Self::CHECKPOINT);
        path.exists().then(|| Tensors::load(&path)).transpose()
    }

    /// Saves all that training needs to resume.
    pub fn save_checkpoint(&self, tensors: &Tensors, record: &impl Serialize) -> Result<()> {
        self.events.sync()?;
        self.folder.put(Self::CHECKPOINT, |path| tensors.save(path, record))
    }
}

/// How training ended, once it has a model to show.
#[derive(Default)]
#[non_exhaustive]
pub struct Trained {
    /// For the manifest. Final results are logged at the count named `steps`.
    pub counts: BTreeMap<String, u64>,
    /// What cut it short, if anything did.
    pub failure: Option<Error>,
    /// The notes that it was pretrained on, if it was.
    pub seen: Seen,
    /// The most memory that it held on a GPU.
    pub peak_device_mib: Option<u64>,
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
    fn vet(&self, corpus: &Corpus, further: &[&[Example]]) -> Result<()>;

    /// Trains, and writes all that [`Pipeline::open`] needs into the folder `model`.
    fn train(&self, corpus: &Corpus, model: &Path, context: &mut Context) -> Result<Trained>;

    /// Reads a trained model.
    fn open(&self, model: &Path, device: &Device) -> Result<Box<dyn Predictor + '_>>;
}

/// How much a prediction says.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Detail {
    /// The scores of the predicted labels, and of this many of the best.
    Top(usize),
    /// Every score.
    All,
}

/// One JSON object for each example, made as it is asked for.
pub type Rows<'a> = Box<dyn Iterator<Item = Map<String, Value>> + 'a>;

/// A model's results on labelled examples.
#[non_exhaustive]
pub struct Evaluation<'a> {
    /// The model's.
    pub metrics: Scores,
    /// Those of a guess that ignores the text. May be empty.
    pub baseline: Scores,
    /// How the metrics read the texts. May be empty.
    pub signatures: Signatures,
    /// For TensorBoard. May be empty.
    pub curve: Vec<PrPoint>,
    /// For TensorBoard's projector. May be empty.
    pub projection: Projection,
    /// What `labels/` keeps. May be empty.
    pub labels: Vec<Map<String, Value>>,
    /// What `statistics/` keeps, but for which examples it is of. May be empty.
    pub sample: Sample,
    /// What `predictions/` keeps.
    pub rows: Rows<'a>,
}

impl<'a> Evaluation<'a> {
    /// With no baseline, and nothing for TensorBoard but the metrics.
    pub fn new(metrics: Scores, rows: Rows<'a>) -> Self {
        Self {
            metrics,
            baseline: Scores::new(),
            signatures: Signatures::new(),
            curve: Vec::new(),
            projection: Vec::new(),
            labels: Vec::new(),
            sample: Sample::default(),
            rows,
        }
    }
}

/// The fields of a JSON object.
pub(crate) fn row(object: Value) -> Map<String, Value> {
    if let Value::Object(fields) = object { fields } else { Map::new() }
}

/// A trained model.
pub trait Predictor {
    /// Predicts for each example, in order.
    fn predict<'a>(
        &'a self,
        examples: &'a [Example],
        detail: Detail,
        observer: &dyn Observer,
    ) -> Result<Rows<'a>>;

    /// Scores labelled examples, which warnings call `name`.
    fn evaluate<'a>(
        &'a self,
        name: &str,
        examples: &'a [Example],
        observer: &dyn Observer,
    ) -> Result<Evaluation<'a>>;

    /// What lies behind its prediction for `example`. A classifier explains its predicted labels, and so many of the best.
    fn explain(&self, _example: &Example, _top: usize, _: &dyn Observer) -> Result<Explanation> {
        Err(Error::input("this model neither classifies nor generates, so it has no prediction to explain")
            .help("`clinlab attention` draws a transformer's attention"))
    }

    /// Its encoder, if that is a language model.
    fn language(&self) -> Option<Language<'_>> {
        None
    }
}
