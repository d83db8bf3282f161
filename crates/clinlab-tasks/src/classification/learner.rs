//! The components that `[learner]` can choose.

use std::path::Path;

use burn::tensor::Device;
use clinlab_data::{CodeSystem, Corpus, LabelTitles};
use clinlab_metrics::{Metric, Target};
use clinlab_models::{BackboneConfig, EmbeddingContext, Outputs, Weighting};
use clinlab_runs::Size;
use clinlab_spec::{Kind, Result, Spec};
use clinlab_text::{Vocabulary, outline::Outline};
use clinlab_train::{RunContext, TrainOutput};

use super::{classifier::Classifier, validation::ValidationSet};

/// A way to fit a classifier of token sequences.
pub trait Learner: Send + Sync {
    /// Takes the further tables that it needs from `spec`.
    fn assemble(&self, spec: &mut Spec, target: Target) -> Option<Box<dyn Estimator>>;
}

impl Kind for dyn Learner {
    const NAME: &'static str = "learner";
}

/// What a classifier maps from and to.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Classes<'a> {
    /// The form of an answer.
    pub target: Target,
    /// The labels, one for each column of scores.
    pub labels: &'a [String],
    /// The code system, which gives the labels their hierarchy.
    pub code_system: CodeSystem,
    /// The number of training notes that have each.
    pub counts: &'a [usize],
    /// The labels' titles, if the learner [reads those](Estimator::reads_titles).
    pub label_titles: &'a LabelTitles,
    /// The tokens.
    pub vocabulary: &'a dyn Vocabulary,
}

/// What a learner is given.
#[non_exhaustive]
pub struct TrainingData<'a> {
    /// The tokens and the labels.
    pub classes: Classes<'a>,
    /// What the model's outputs stand for.
    pub outputs: Outputs<'a>,
    /// The texts, for word vectors.
    pub corpus: &'a Corpus,
    /// The tokens of each training note, or of each chunk of one. None is empty.
    pub documents: &'a [Vec<u32>],
    /// The labels of each of those.
    pub truth: &'a [Vec<usize>],
    /// The validation split.
    pub validation: &'a ValidationSet<'a>,
}

/// A learner with its components.
pub trait Estimator: Send + Sync {
    /// Learns, resuming from the context's checkpoint if there is one, and saves into the folder `model`.
    fn fit(&self, data: &TrainingData, model: &Path, context: &mut RunContext) -> Result<TrainOutput>;

    /// Opens the classifier that training saved in a folder.
    fn open(&self, model: &Path, classes: Classes, device: &Device) -> Result<Box<dyn Classifier>>;

    /// The weights that the estimator gives to the classes.
    fn weighting(&self) -> Weighting;

    /// The estimator's encoder, if that reads token ids.
    fn backbone(&self) -> Option<&dyn BackboneConfig> {
        None
    }

    /// How a note must be marked, if it reads one level by level.
    fn outline(&self) -> Option<Outline> {
        None
    }

    /// Whether the estimator reads the labels' titles.
    fn reads_titles(&self) -> bool {
        false
    }

    /// Whether the estimator needs the labels' hierarchy, and so their code system.
    fn needs_hierarchy(&self) -> bool {
        false
    }

    /// The disk that the estimator's weights, events and checkpoint would take.
    fn size(&self, embedding_context: EmbeddingContext, classes: Classes, device: &Device) -> Result<Size>;

    /// Whether a GPU would be of use.
    fn uses_device(&self) -> bool {
        false
    }

    /// The validation metric that the estimator chooses by, if it chooses.
    fn selects_by(&self) -> Option<&dyn Metric> {
        None
    }
}
