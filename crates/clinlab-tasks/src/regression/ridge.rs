//! The `ridge` learner.

use std::path::Path;

use burn::tensor::Device;
use clinlab_data::{Corpus, Example};
use clinlab_models::WEIGHTS_FILE;
use clinlab_runs::{Array, Cache, Observer, Phase, Report, Size, Tensors, map_with_progress};
use clinlab_spec::{Component, Error, Problem, Result, Spec};
use clinlab_train::{RunContext, TrainOutput};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{
    learner::{RegressionData, RegressionEstimator, RegressionLearner, Regressor},
    least_squares::{Convergence, LeastSquares, sparse_dot},
    losses::RegressionLoss,
    metrics::{RegressionMetric, Rmse},
    targets::TargetScale,
};
use crate::documents::{Document, Encoded, Featurizer, FeaturizerConfig, Vectorizer, WordFeatures};

/// One row: a weight for each token and feature, and then the intercept.
const WEIGHTS: &str = "weights";

/// The search ends after this many values of `alpha` that are no better than the best, since a small one is slow.
const PATIENCE: usize = 3;

/// L2-regularised least squares on a bag of words, for regression. It is solved to convergence on the CPU.
#[derive(Clone, Copy, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Ridge {
    /// The feature value of each word in the bag of words.
    features: WordFeatures,
    /// The strength of the regulariser: scikit-learn's alpha. If unset, two values for each power of ten are tried,
    /// from 1e7 down to 1e-3, and the value with the lowest validation `rmse` is kept.
    #[schemars(range(min = 1e-12, max = 1e12))]
    alpha: Option<f64>,
    /// The solver stops when the gradient has shrunk by this factor.
    #[default(1e-6)]
    #[schemars(range(min = 1e-12, max = 1))]
    tolerance: f64,
    /// The maximum number of conjugate gradient steps for each value of `alpha`.
    #[default(5000)]
    #[schemars(range(min = 1, max = 1_000_000))]
    iterations: usize,
}

impl Component for Ridge {
    const NAME: &'static str = "ridge";
    const SOURCE: &'static str = "Hoerl and Kennard 1970, doi:10.1080/00401706.1970.10488634";
}

impl RegressionLearner for Ridge {
    fn assemble(&self, spec: &mut Spec) -> Option<Box<dyn RegressionEstimator>> {
        if spec.sets("loss")
            && spec.component_or::<dyn RegressionLoss>("mse").is_some()
            && spec.type_of::<dyn RegressionLoss>() != "mse"
        {
            let help = "remove [loss], or choose the `gradient` learner";
            spec.report(Problem::new(
                "loss.type",
                "the `ridge` learner always minimises the squared error",
                help,
            ));
        }
        Some(Box::new(RidgeEstimator {
            options: *self,
            featurizer: FeaturizerConfig::assemble(spec, None, None)?,
        }))
    }
}

struct RidgeEstimator {
    options: Ridge,
    featurizer: FeaturizerConfig,
}

/// The solution for one `alpha`.
struct Candidate {
    alpha: f64,
    linear: LinearModel,
    has_converged: bool,
    valid_rmse: f64,
}

impl RidgeEstimator {
    /// Solves for each alpha from the strongest down, starting each from the last one's weights.
    fn best_candidate(
        &self,
        problem: &LeastSquares,
        valid: &Encoded,
        inputs: usize,
        vectorizer: &Vectorizer,
        scale: TargetScale,
        observer: &dyn Observer,
    ) -> Result<Candidate> {
        let Ridge { alpha, tolerance, iterations, .. } = self.options;
        let alphas: Vec<f64> = match alpha {
            Some(alpha) => vec![alpha],
            None => (-6..=14).rev().map(|half_decades| 10f64.powf(f64::from(half_decades) / 2.0)).collect(),
        };
        let phase = Phase::begin(observer, "training", "values of alpha", alphas.len());
        let mut weights = vec![0.0; inputs];
        let mut best: Option<Candidate> = None;
        let mut since_best = 0;
        for alpha in alphas {
            let has_converged =
                problem.solve(&mut weights, alpha, Convergence { tolerance, iterations }, observer)?;
            let linear = LinearModel {
                vectorizer: vectorizer.clone(),
                weights: weights.clone(),
                intercept: problem.intercept(&weights),
            };
            let predictions: Vec<f64> =
                linear.outputs(valid).into_iter().map(|output| scale.restore(output)).collect();
            let valid_rmse =
                Rmse {}.statistics(&predictions, valid.examples).value().unwrap_or(f64::INFINITY);
            phase.advance(1)?;
            if best.as_ref().is_none_or(|best| valid_rmse < best.valid_rmse) {
                best = Some(Candidate { alpha, linear, has_converged, valid_rmse });
                since_best = 0;
            } else {
                since_best += 1;
            }
            // A strong regulariser leaves only the commonest words, which may say nothing though rarer ones do.
            if since_best >= PATIENCE && alpha <= 1.0 {
                break;
            }
        }
        Ok(best.expect("there is at least one alpha"))
    }
}

impl RegressionEstimator for RidgeEstimator {
    fn fit(&self, data: &RegressionData, model: &Path, context: &mut RunContext) -> Result<TrainOutput> {
        let (corpus, observer) = (data.corpus, context.observer);
        let featurizer = self.featurizer.fit(corpus, model, context)?;
        let vocabulary = &*featurizer.vocabulary;
        let train = featurizer.encode_training(&corpus.train, context.cache, observer)?;
        let (documents, targets) =
            train.with_truth(corpus.train.iter().map(|it| data.scale.standardize(it)).collect());
        let vectorizer = self.options.features.fit(&documents.tokens, vocabulary);
        let row = |document: &Document| vectorizer.row(*document);
        let rows = map_with_progress(&documents.all(), "counting words", "texts", observer, row)?;
        let problem = LeastSquares::new(rows, featurizer.inputs(), &targets);

        let valid = featurizer.encode(&corpus.valid, observer)?;
        let Candidate { alpha, linear, has_converged, .. } =
            self.best_candidate(&problem, &valid, featurizer.inputs(), &vectorizer, data.scale, observer)?;
        if self.options.alpha.is_none() {
            observer.report(Report::Note(&format!("alpha = {alpha:.3e} has the lowest validation rmse")));
        }
        if !has_converged {
            observer.report(Report::Warning("the weights did not converge; raise `learner.iterations`"));
        }
        context.events.scalar("train/alpha", 0, alpha)?;

        let values: Vec<f32> =
            linear.weights.iter().chain([&linear.intercept]).map(|&weight| weight as f32).collect();
        let mut output = TrainOutput::default();
        output.count(featurizer.counts(corpus));
        output.count([("train_sequences", documents.len()), ("parameters", values.len())]);
        let weights = Array { shape: [1, values.len()], values };
        let mut stored = Tensors([(WEIGHTS.into(), weights)].into());
        vectorizer.store(&mut stored);
        stored.save(&model.join(WEIGHTS_FILE), &RidgeRecord { alpha })?;
        Ok(output)
    }

    fn open(&self, model: &Path, _: &Device) -> Result<Box<dyn Regressor>> {
        let featurizer = self.featurizer.open(model)?;
        let inputs = featurizer.inputs();
        let (mut stored, RidgeRecord { .. }) = Tensors::load(&model.join(WEIGHTS_FILE))?;
        let vectorizer = self.options.features.restore(&mut stored, &*featurizer.vocabulary)?;
        let Some(Array { values, .. }) =
            stored.0.get(WEIGHTS).filter(|weights| weights.shape == [1, inputs + 1])
        else {
            return Err(Error::input("the stored weights do not fit the vocabulary")
                .help("train again with `--force`"));
        };
        let linear = LinearModel {
            vectorizer,
            weights: values[..inputs].iter().map(|&weight| weight.into()).collect(),
            intercept: values[inputs].into(),
        };
        Ok(Box::new(RidgeRegressor { featurizer, linear }))
    }

    fn uses_seed(&self) -> bool {
        false
    }

    fn featurizer(&self) -> Option<&FeaturizerConfig> {
        Some(&self.featurizer)
    }

    fn size(&self, corpus: &Corpus, cache: &Cache, _: &Device) -> Result<Size> {
        let tokens = self.featurizer.vocabulary(corpus, cache)?.tokens().len();
        Ok(Size { kept: (tokens * size_of::<f32>()) as u64, checkpoint: 0 })
    }
}

/// What the weights' file records beside them.
#[derive(Serialize, Deserialize)]
struct RidgeRecord {
    alpha: f64,
}

struct LinearModel {
    vectorizer: Vectorizer,
    weights: Vec<f64>,
    intercept: f64,
}

impl LinearModel {
    /// The standardized prediction for each note.
    fn outputs(&self, notes: &Encoded) -> Vec<f64> {
        let output = |document: Document| {
            vec![self.intercept + sparse_dot(&self.vectorizer.row(document), &self.weights)]
        };
        notes.pool_outputs(notes.documents().all().into_par_iter().map(output).collect()).concat()
    }
}

struct RidgeRegressor {
    featurizer: Featurizer,
    linear: LinearModel,
}

impl Regressor for RidgeRegressor {
    fn outputs(&self, set: Option<&str>, examples: &[Example], observer: &dyn Observer) -> Result<Vec<f64>> {
        let notes = self.featurizer.encode(examples, observer)?;
        notes.warn_of_unread_text(set, observer);
        Ok(self.linear.outputs(&notes))
    }
}
