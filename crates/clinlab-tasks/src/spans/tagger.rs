//! What the pipeline asks of a tagger.

use std::path::Path;

use burn::tensor::Device;
use clinlab_data::{Corpus, Example};
use clinlab_runs::{Cache, Observer, Size};
use clinlab_spec::Result;
use clinlab_text::Vocabulary;
use clinlab_train::{RunContext, TrainOutput};

use super::{metrics::SpanMetric, tags::TagSet};
use crate::{Exported, Language, export::not_a_transformer, found_span::ScoredSpan};

/// What a tagger is fitted on.
#[derive(Clone, Copy)]
pub struct TaggingData<'a> {
    pub corpus: &'a Corpus,
    pub tags: &'a TagSet,
    /// The metrics to log on the validation split.
    pub metrics: &'a [Box<dyn SpanMetric>],
}

/// A way to fit a tagger, with its components.
pub trait TaggingEstimator: Send + Sync {
    /// Learns, and saves the tagger in the folder `model`.
    fn fit(&self, data: TaggingData, model: &Path, context: &mut RunContext) -> Result<TrainOutput>;

    fn open(&self, model: &Path, tags: &TagSet, device: &Device) -> Result<Box<dyn Tagger>>;

    /// The disk that the model, its events and its checkpoint would take.
    fn size(&self, data: TaggingData, cache: &Cache, device: &Device) -> Result<Size>;

    fn vocabulary(&self, _: &Corpus, _: &Cache) -> Result<Option<Box<dyn Vocabulary>>> {
        Ok(None)
    }

    /// The validation metric that chooses the epoch, if the estimator trains a network.
    fn selects_by(&self) -> Option<&dyn SpanMetric> {
        None
    }
}

/// A fitted model.
pub trait Tagger: Send + Sync {
    /// The spans of each example, in order. None overlaps another. Warnings name the examples' `set`, if they have one.
    fn tag(
        &self,
        set: Option<&str>,
        examples: &[Example],
        observer: &dyn Observer,
    ) -> Result<Vec<Vec<ScoredSpan>>>;

    fn language(&self) -> Option<Language<'_>> {
        None
    }

    fn export(&self, _folder: &Path) -> Result<Exported> {
        Err(not_a_transformer())
    }
}
