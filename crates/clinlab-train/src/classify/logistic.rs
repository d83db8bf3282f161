//! Logistic regression on a bag of words as a learner.

use std::{array::from_fn, path::Path, time::Instant};

use burn::tensor::Device;
use clinlab_metrics::Target;
use clinlab_models::{
    Materials, WEIGHTS_FILE,
    logistic::{LANES, Solver, SparseRow, sigmoid},
};
use clinlab_runs::{Array, Observer, Report, Tensors};
use clinlab_spec::{Component, Error, Result, Spec};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{Classes, Classifier, Fit, Learner, Lesson, learner::softmax};
use crate::{Context, Size, Trained};

/// A row for each label: a weight for each token, then the intercept.
const WEIGHTS: &str = "weights";

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Features {
    /// How often each word occurs.
    #[default]
    Counts,
    /// Whether it occurs.
    Presence,
}

impl Features {
    fn of(self, document: &[u32], unknown: u32) -> SparseRow {
        let mut known: Vec<u32> = document.iter().copied().filter(|&token| token != unknown).collect();
        known.sort_unstable();
        let value = |count: usize| if matches!(self, Self::Counts) { count as f32 } else { 1.0 };
        known.chunk_by(|a, b| a == b).map(|run| (run[0], value(run.len()))).collect()
    }
}

/// One L2-regularised logistic regression for each label on a bag of words, solved to convergence on the CPU.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Logistic {
    /// What a word contributes.
    features: Features,
    /// The inverse strength of the regulariser: scikit-learn's C.
    #[default(1.0)]
    #[schemars(range(min = 1e-12, max = 1e12))]
    c: f64,
    /// A label is solved when its gradient has shrunk by this factor.
    #[default(1e-6)]
    #[schemars(range(min = 1e-12, max = 1))]
    tolerance: f64,
    /// The most Newton steps for one label.
    #[default(100)]
    #[schemars(range(min = 1, max = 100_000))]
    iterations: usize,
}

impl Component for Logistic {
    const NAME: &'static str = "logistic";
}

impl Learner for Logistic {
    fn assemble(&self, _: &mut Spec, _: Target) -> Option<Box<dyn Fit>> {
        Some(Box::new(self.clone()))
    }
}

/// How many labels a checkpoint has dealt with.
#[derive(Default, Serialize, Deserialize)]
struct Position {
    solved: usize,
    unconverged: usize,
}

fn take_weights(mut stored: Tensors, shape: [usize; 2]) -> Result<Array> {
    stored.0.remove(WEIGHTS).filter(|weights| weights.shape == shape).ok_or_else(|| {
        Error::input("the stored weights do not fit the vocabulary and the labels")
            .help("train again with `--force`")
    })
}

impl Fit for Logistic {
    fn fit(&self, lesson: &Lesson, model: &Path, context: &mut Context) -> Result<Trained> {
        let (labels, features) = (lesson.classes.labels.len(), lesson.classes.vocabulary.tokens().len());
        let (shape, observer) = ([labels, features + 1], context.observer);
        let (mut weights, mut position) = match context.checkpoint()? {
            Some((stored, position)) => (take_weights(stored, shape)?, position),
            None => (Array::zeros(shape), Position::default()),
        };
        let unknown = lesson.classes.vocabulary.unknown();
        let rows: Vec<_> =
            lesson.documents.par_iter().map(|document| self.features.of(document, unknown)).collect();
        let solver = Solver {
            rows: &rows,
            features,
            c: self.c,
            tolerance: self.tolerance,
            iterations: self.iterations,
        };
        let solve = |&first: &usize| {
            // Spare lanes repeat the last label, so that they cost no further steps.
            let has = |truth: &Vec<usize>| from_fn(|lane| truth.contains(&(first + lane).min(labels - 1)));
            solver.solve(&lesson.truth.iter().map(has).collect::<Vec<_>>())
        };
        let stored = |weights: Array| Tensors([(WEIGHTS.into(), weights)].into());

        observer.report(Report::Began {
            work: "training",
            unit: "labels",
            done: position.solved as u64,
            total: labels as u64,
        });
        let blocks: Vec<usize> = (position.solved..labels).step_by(LANES).collect();
        let mut saved = Instant::now();
        for round in blocks.chunks(rayon::current_num_threads()) {
            if observer.stop_requested() || saved.elapsed() >= context.checkpoint_every {
                context.save_checkpoint(&stored(weights.clone()), &position)?;
                saved = Instant::now();
                observer.proceed()?;
            }
            let solutions: Vec<_> = round.par_iter().map(solve).collect();
            for solution in solutions.into_iter().flatten().take(labels - position.solved) {
                weights.row_mut(position.solved).copy_from_slice(&solution.weights);
                position.solved += 1;
                position.unconverged += usize::from(!solution.converged);
                observer.report(Report::Advanced(1));
            }
        }
        observer.report(Report::Ended);
        if position.unconverged > 0 {
            let warning = format!(
                "{} of {labels} labels did not converge; raise `learner.iterations`",
                position.unconverged
            );
            observer.report(Report::Warning(&warning));
        }
        context.events.histogram("weights/weights", 0, &weights.values)?;
        let counts = [("parameters".into(), weights.values.len() as u64)].into();
        stored(weights).save(&model.join(WEIGHTS_FILE), &())?;
        Ok(Trained { counts, ..Trained::default() })
    }

    fn size(&self, materials: Materials, labels: &[String], _: &Device) -> Result<Size> {
        let bytes = (labels.len() * (materials.vocabulary.tokens().len() + 1) * size_of::<f32>()) as u64;
        Ok(Size { kept: bytes, checkpoint: bytes })
    }

    fn open(&self, model: &Path, classes: Classes, _: &Device) -> Result<Box<dyn Classifier>> {
        let (weights, ()) = Tensors::load(&model.join(WEIGHTS_FILE))?;
        let weights = take_weights(weights, [classes.labels.len(), classes.vocabulary.tokens().len() + 1])?;
        Ok(Box::new(Regression {
            features: self.features,
            unknown: classes.vocabulary.unknown(),
            weights,
            exclusive: classes.target == Target::Multiclass,
        }))
    }
}

struct Regression {
    features: Features,
    unknown: u32,
    weights: Array,
    exclusive: bool,
}

impl Classifier for Regression {
    fn probabilities(&self, documents: &[Vec<u32>], _: &dyn Observer) -> Result<Vec<f64>> {
        let score = |document: &Vec<u32>| {
            let row = self.features.of(document, self.unknown);
            let probability = |weights: &[f32]| {
                let terms =
                    row.iter().map(|&(token, value)| f64::from(weights[token as usize]) * f64::from(value));
                sigmoid(terms.sum::<f64>() + f64::from(weights[weights.len() - 1]))
            };
            let mut scores: Vec<f64> =
                self.weights.values.chunks(self.weights.shape[1]).map(probability).collect();
            if self.exclusive {
                // One against the rest, scaled to sum to one, as in scikit-learn.
                scores.iter_mut().for_each(|score| *score = score.max(f64::MIN_POSITIVE).ln());
                softmax(&mut scores);
            }
            scores
        };
        Ok(documents.par_iter().flat_map_iter(score).collect())
    }
}
