//! From examples to a stored regressor.

use std::{path::Path, sync::Arc};

use burn::tensor::Device;
use clinlab_data::{Corpus, Example};
use clinlab_runs::{Cache, Profile, Report, Size, Stored};
use clinlab_spec::{Error, Result, Spec};
use clinlab_text::Vocabulary;
use clinlab_train::{RunContext, TrainOutput};

use super::{
    learner::{RegressionData, RegressionEstimator, RegressionLearner},
    metrics::{DEFAULT_METRICS, RegressionMetric},
    predictor::RegressionPredictor,
    targets::{TargetScale, target},
};
use crate::{AnyPredictor, EvalConfig, Pipeline, class_weights};

/// About the bytes that a held-out note takes in `predictions/` and `statistics/`.
const BYTES_PER_PREDICTION: usize = 300;

pub struct RegressionPipeline {
    estimator: Box<dyn RegressionEstimator>,
    metrics: Arc<[Box<dyn RegressionMetric>]>,
}

impl RegressionPipeline {
    pub fn assemble(spec: &mut Spec) -> Option<Self> {
        let learner = spec.component_or::<dyn RegressionLearner>("gradient");
        Self::around(learner.and_then(|learner| learner.assemble(spec)), spec)
    }

    /// The pipeline of an `estimator`, of which there is none if it has a mistake.
    pub fn around(estimator: Option<Box<dyn RegressionEstimator>>, spec: &mut Spec) -> Option<Self> {
        EvalConfig::refuse_label_options(spec);
        class_weights::refuse_any(spec);
        let metrics = EvalConfig::build_metrics(spec, &DEFAULT_METRICS, |spec, key, choice| {
            let metric = spec.choice::<dyn RegressionMetric>(key, &choice.cast())?;
            Some((metric.monitored().metric, metric))
        });
        Some(Self { estimator: estimator?, metrics: metrics?.into() })
    }
}

impl Pipeline for RegressionPipeline {
    fn profile(&self) -> Profile {
        let selects_by = self.estimator.selects_by().map(RegressionMetric::monitored);
        Profile {
            metrics: self.metrics.iter().map(|metric| metric.monitored()).collect(),
            uses_device: selects_by.is_some(),
            selects_by,
        }
    }

    fn uses_seed(&self) -> bool {
        self.estimator.uses_seed()
    }

    fn reads_features(&self) -> bool {
        true
    }

    fn vocabulary(&self, corpus: &Corpus, cache: &Cache) -> Result<Option<Box<dyn Vocabulary>>> {
        self.estimator.featurizer().map(|featurizer| featurizer.vocabulary(corpus, cache)).transpose()
    }

    fn size(&self, corpus: &Corpus, cache: &Cache, device: &Device) -> Result<Size> {
        let mut size = self.estimator.size(corpus, cache, device)?;
        size.kept += ((corpus.valid.len() + corpus.test.len()) * BYTES_PER_PREDICTION) as u64;
        Ok(size)
    }

    fn validate(&self, corpus: &Corpus, _: &[&[Example]]) -> Result<()> {
        TargetScale::fit(&corpus.train, self.estimator.scaling())?;
        let exact: Vec<f64> = corpus.valid.iter().map(target).collect();
        match self.estimator.selects_by() {
            Some(metric) if metric.statistics(&exact, &corpus.valid).value().is_none() => {
                let name = metric.monitored().metric;
                Err(Error::input(format!(
                    "`{name}` is undefined on the validation split, so it cannot select the best epoch"
                ))
                .help("give the validation split notes with different targets, or set `train.select_by` to `mae`"))
            }
            _ => Ok(()),
        }
    }

    fn train(&self, corpus: &Corpus, model: &Path, context: &mut RunContext) -> Result<TrainOutput> {
        let scale = TargetScale::fit(&corpus.train, self.estimator.scaling())?;
        let (train, valid) = (corpus.train.len(), corpus.valid.len());

        context.observer.report(Report::Note(&format!("notes: {train} training, {valid} validation")));
        scale.save(&model.join(TargetScale::FILE))?;
        self.estimator.fit(&RegressionData { corpus, scale, metrics: &self.metrics }, model, context)
    }

    fn open(self: Arc<Self>, model: &Path, device: &Device) -> Result<Box<dyn AnyPredictor>> {
        Ok(Box::new(RegressionPredictor {
            regressor: self.estimator.open(model, device)?,
            scale: TargetScale::load(&model.join(TargetScale::FILE))?,
            metrics: self.metrics.clone(),
        }))
    }
}
