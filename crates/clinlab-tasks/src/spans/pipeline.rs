//! From examples to a stored tagger.

use std::{path::Path, sync::Arc};

use burn::tensor::Device;
use clinlab_data::{Corpus, Example};
use clinlab_runs::{Cache, Profile, Size, Stored};
use clinlab_spec::{Result, Spec};
use clinlab_text::Vocabulary;
use clinlab_train::{RunContext, TrainOutput};

use super::{
    metrics::{DEFAULT_METRICS, SpanMetric},
    predictor::SpansPredictor,
    tagger::{TaggingData, TaggingEstimator},
    tags::TagSet,
};
use crate::{AnyPredictor, EvalConfig, Pipeline, class_weights};

/// About the bytes that a held-out span takes in `predictions/`, with the one that is predicted for it.
const BYTES_PER_SPAN: usize = 130;

pub struct SpansPipeline {
    estimator: Box<dyn TaggingEstimator>,
    metrics: Arc<[Box<dyn SpanMetric>]>,
}

impl SpansPipeline {
    /// The pipeline of an `estimator`, of which there is none if it has a mistake.
    pub fn around(
        estimator: Option<impl TaggingEstimator + 'static>,
        spec: &mut Spec,
    ) -> Option<Box<dyn Pipeline>> {
        EvalConfig::refuse_label_options(spec);
        class_weights::refuse_any(spec);
        let metrics = EvalConfig::build_metrics(spec, &DEFAULT_METRICS, |spec, key, choice| {
            let metric = spec.choice::<dyn SpanMetric>(key, &choice.cast())?;
            Some((metric.monitored().metric, metric))
        });
        Some(Box::new(Self { estimator: Box::new(estimator?), metrics: metrics?.into() }))
    }
}

impl Pipeline for SpansPipeline {
    fn profile(&self) -> Profile {
        let selects_by = self.estimator.selects_by().map(SpanMetric::monitored);
        Profile {
            metrics: self.metrics.iter().map(|metric| metric.monitored()).collect(),
            uses_device: selects_by.is_some(),
            selects_by,
        }
    }

    fn vocabulary(&self, corpus: &Corpus, cache: &Cache) -> Result<Option<Box<dyn Vocabulary>>> {
        self.estimator.vocabulary(corpus, cache)
    }

    fn size(&self, corpus: &Corpus, cache: &Cache, device: &Device) -> Result<Size> {
        let mut size = self.estimator.size(
            TaggingData { corpus, tags: &TagSet::learn(corpus)?, metrics: &self.metrics },
            cache,
            device,
        )?;
        size.kept += corpus
            .valid
            .iter()
            .chain(&corpus.test)
            .map(|note| ((2 + note.spans.len()) * BYTES_PER_SPAN) as u64)
            .sum::<u64>();
        Ok(size)
    }

    fn validate(&self, corpus: &Corpus, _: &[&[Example]]) -> Result<()> {
        TagSet::learn(corpus).map(drop)
    }

    fn train(&self, corpus: &Corpus, model: &Path, context: &mut RunContext) -> Result<TrainOutput> {
        let tags = TagSet::learn(corpus)?;
        tags.save(&model.join(TagSet::FILE))?;
        let mut output = self.estimator.fit(
            TaggingData { corpus, tags: &tags, metrics: &self.metrics },
            model,
            context,
        )?;
        output.count([
            ("train_examples", corpus.train.len()),
            ("valid_examples", corpus.valid.len()),
            ("labels", tags.labels.len()),
            ("spans", tags.counts.iter().sum()),
        ]);
        Ok(output)
    }

    fn open(self: Arc<Self>, model: &Path, device: &Device) -> Result<Box<dyn AnyPredictor>> {
        let tags = TagSet::load(&model.join(TagSet::FILE))?;
        Ok(Box::new(SpansPredictor {
            tagger: self.estimator.open(model, &tags, device)?,
            tags,
            metrics: self.metrics.clone(),
        }))
    }
}
