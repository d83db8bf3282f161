//! The weighted mean of several regressors.

use std::{path::Path, sync::Arc};

use burn::tensor::Device;
use clinlab_data::{Corpus, Example};
use clinlab_runs::{Cache, Observer, Size, Stored};
use clinlab_spec::Result;
use clinlab_train::{RunContext, TrainOutput};

use super::{
    learner::{RegressionData, RegressionEstimator, Regressor},
    predictor::RegressionPredictor,
    targets::TargetScale,
};
use crate::{Members, documents::FeaturizerConfig};

pub struct Ensemble(pub Arc<dyn Members>);

impl RegressionEstimator for Ensemble {
    fn fit(&self, _: &RegressionData, model: &Path, _: &mut RunContext) -> Result<TrainOutput> {
        self.0.copy_into(model).map(|()| TrainOutput::default())
    }

    fn open(&self, model: &Path, device: &Device) -> Result<Box<dyn Regressor>> {
        Ok(Box::new(MeanRegressor {
            members: self.0.open_as(model, device)?,
            scale: TargetScale::load(&model.join(TargetScale::FILE))?,
        }))
    }

    fn featurizer(&self) -> Option<&FeaturizerConfig> {
        None
    }

    fn size(&self, _: &Corpus, _: &Cache, _: &Device) -> Result<Size> {
        Ok(Size { kept: self.0.bytes(), checkpoint: 0 })
    }
}

struct MeanRegressor {
    members: Vec<(f64, RegressionPredictor)>,
    scale: TargetScale,
}

impl Regressor for MeanRegressor {
    fn outputs(&self, set: Option<&str>, examples: &[Example], observer: &dyn Observer) -> Result<Vec<f64>> {
        let mut means = vec![0.0; examples.len()];
        for (weight, member) in &self.members {
            for (mean, value) in means.iter_mut().zip(member.values(set, examples, observer)?) {
                *mean += weight * value;
            }
        }
        let (center, spread) = (self.scale.restore(0.0), self.scale.restore(1.0) - self.scale.restore(0.0));
        Ok(means.into_iter().map(|mean| (mean - center) / spread).collect())
    }
}
