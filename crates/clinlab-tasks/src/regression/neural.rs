//! A network with one output as a regressor.

use std::path::Path;

use burn::tensor::Device;
use clinlab_data::{Corpus, Example};
use clinlab_kernels::{Matrix, matrix};
use clinlab_models::Outputs;
use clinlab_nn::mean;
use clinlab_runs::{Cache, Observer, Size};
use clinlab_spec::{Choice, Result, Spec};
use clinlab_train::{RunContext, TrainConfig, TrainOutput, Validation};

use super::{
    learner::{RegressionData, RegressionEstimator, RegressionLearner, Regressor},
    losses::RegressionLoss,
    metrics::{RegressionMetric, Rmse, measure},
    targets::Scaling,
};
use crate::{
    Exported, Language, NoteNetwork, NoteNetworkConfig, NoteObjective,
    documents::{FeaturizerConfig, GradientConfig},
};

const OUTPUTS: usize = 1;

impl RegressionLearner for GradientConfig {
    fn assemble(&self, spec: &mut Spec) -> Option<Box<dyn RegressionEstimator>> {
        let network = NoteNetworkConfig::assemble_with_padding(spec, self.padding);
        let loss = spec.component_or::<dyn RegressionLoss>("mse")?;
        let chosen = spec.settings::<TrainConfig>("train").select_by;
        let choice = chosen.map_or_else(|| Choice::named(loss.default_metric()), Choice::cast);
        let select_by = spec.choice("train.select_by", &choice)?;
        Some(Box::new(NeuralRegression { network: network?, loss, select_by }))
    }
}

struct NeuralRegression {
    network: NoteNetworkConfig,
    loss: Box<dyn RegressionLoss>,
    select_by: Box<dyn RegressionMetric>,
}

impl RegressionEstimator for NeuralRegression {
    fn fit(&self, data: &RegressionData, model: &Path, context: &mut RunContext) -> Result<TrainOutput> {
        self.network.train(
            OUTPUTS,
            &RegressionObjective { estimator: self, data },
            data.corpus,
            model,
            context,
        )
    }

    fn open(&self, model: &Path, device: &Device) -> Result<Box<dyn Regressor>> {
        Ok(Box::new(self.network.open(OUTPUTS, model, device)?))
    }

    fn featurizer(&self) -> Option<&FeaturizerConfig> {
        Some(&self.network.featurizer)
    }

    fn size(&self, corpus: &Corpus, cache: &Cache, device: &Device) -> Result<Size> {
        self.network.size(OUTPUTS, corpus, cache, device)
    }

    fn scaling(&self) -> Scaling {
        self.loss.scaling()
    }

    fn selects_by(&self) -> Option<&dyn RegressionMetric> {
        Some(&*self.select_by)
    }
}

struct RegressionObjective<'a> {
    estimator: &'a NeuralRegression,
    data: &'a RegressionData<'a>,
}

impl NoteObjective for RegressionObjective<'_> {
    fn loss(&self, outputs: Matrix, examples: &[&Example]) -> Matrix {
        let scale = self.data.scale;
        let targets = examples.iter().map(|example| scale.standardize(example) as f32).collect();
        let targets = matrix(targets, [examples.len(), OUTPUTS], &outputs.device().without_autodiff());
        mean(self.estimator.loss.of_errors(outputs - targets, scale))
    }

    fn validate(&self, outputs: &[Vec<f64>], examples: &[Example]) -> Validation {
        let select_by = &self.estimator.select_by;
        let predictions: Vec<f64> = outputs.iter().map(|row| self.data.scale.restore(row[0])).collect();
        let metrics = measure([select_by].into_iter().chain(self.data.metrics), &predictions, examples);
        // Spearman's correlation can tie, and the error then decides.
        let loss = Rmse {}.statistics(&predictions, examples).value();
        Validation { loss, ..Validation::new(&select_by.monitored(), metrics) }
    }

    fn outputs(&self) -> Option<Outputs<'_>> {
        Some(self.data.scale.outputs())
    }
}

impl Regressor for NoteNetwork {
    fn outputs(&self, set: Option<&str>, examples: &[Example], observer: &dyn Observer) -> Result<Vec<f64>> {
        Ok(NoteNetwork::outputs(self, set, examples, observer)?.concat())
    }

    fn language(&self) -> Option<Language<'_>> {
        Some(NoteNetwork::language(self))
    }

    fn export(&self, outputs: Outputs, folder: &Path) -> Result<Exported> {
        NoteNetwork::export(self, outputs, folder)
    }
}
