//! What a run asks of a task.

use std::{path::Path, sync::Arc};

use burn::tensor::Device;
use clinlab_data::{Corpus, Example, ExampleSchema, Provenance};
use clinlab_runs::{Cache, Profile, Size};
use clinlab_spec::{Kind, Result, Spec};
use clinlab_text::Vocabulary;
use clinlab_train::{RunContext, TrainOutput};

use crate::AnyPredictor;

/// The components that `[task]` can choose.
pub trait Task: Send + Sync {
    /// What each example must say.
    fn schema(&self) -> ExampleSchema;

    /// Takes the tables that it needs from `spec`, and reports those that do not fit together.
    fn assemble(&self, spec: &mut Spec) -> Option<Box<dyn Pipeline>>;
}

impl Kind for dyn Task {
    const NAME: &'static str = "task";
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

    /// The record of the notes that training reads, if those are not the training split.
    #[doc(hidden)]
    fn provenance(&self, _: &Corpus) -> Result<Option<Provenance>> {
        Ok(None)
    }

    /// Trains, and writes all that [`Pipeline::open`] needs into the folder `model`.
    fn train(&self, corpus: &Corpus, model: &Path, context: &mut RunContext) -> Result<TrainOutput>;

    /// Reads a trained model.
    fn open(self: Arc<Self>, model: &Path, device: &Device) -> Result<Box<dyn AnyPredictor>>;
}
