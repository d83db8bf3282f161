//! The linear learners' options.

use clinlab_metrics::Target;
use clinlab_models::linear::{DualDescent, Newton, Solver, SparseRow, Tiles};
use clinlab_spec::{Component, Spec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{
    Learner,
    linear::{BagOfWords, LinearEstimator},
    note_classifier::NoteEstimator,
    tokens::TokenEstimator,
};
use crate::class_weights;

/// One L2-regularised logistic regression for each label, on a bag of words. It is solved to convergence on the CPU.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Logistic {
    #[serde(flatten)]
    bag: BagOfWords,
    /// The inverse strength of the regulariser: scikit-learn's C.
    #[default(1.0)]
    #[schemars(range(min = 1e-12, max = 1e12))]
    c: f64,
    /// The solver stops for a label when the gradient has shrunk by this factor.
    #[default(1e-7)]
    #[schemars(range(min = 1e-12, max = 1))]
    tolerance: f64,
    /// The maximum number of Newton steps for each label.
    #[default(100)]
    #[schemars(range(min = 1, max = 100_000))]
    iterations: usize,
}

impl Component for Logistic {
    const NAME: &'static str = "logistic";
}

impl Learner for Logistic {
    fn assemble(&self, spec: &mut Spec, target: Target) -> Option<Box<dyn NoteEstimator>> {
        let &Self { bag, c, tolerance, iterations } = self;
        let solver = move |rows: &[SparseRow]| {
            Box::new(Newton { tiles: Tiles::new(rows), c, tolerance, iterations }) as Box<dyn Solver>
        };
        let weighting = class_weights::for_linear_learner(spec, target);
        TokenEstimator::assemble(
            weighting.map(|weighting| LinearEstimator { bag, weighting, solver: Box::new(solver) }),
            spec,
            target,
        )
    }
}

/// One linear SVM for each label, on a bag of words. It uses the hinge loss, and is solved on the CPU. A label's score
/// is the sigmoid of the margin, which is useful for ranking but is not a calibrated probability.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Svm {
    #[serde(flatten)]
    bag: BagOfWords,
    /// The inverse strength of the regulariser. Defaults to 1 divided by the mean squared norm of the notes' feature
    /// vectors.
    #[schemars(range(min = 1e-12, max = 1e12))]
    c: Option<f64>,
    /// The solver stops for a label when the objective is within this fraction of its minimum.
    #[default(1e-3)]
    #[schemars(range(min = 1e-5, max = 1))]
    tolerance: f64,
    /// The maximum number of solver rounds for each label. A round is ten passes over the notes that have not yet
    /// converged.
    #[default(300)]
    #[schemars(range(min = 1, max = 100_000))]
    iterations: usize,
}

impl Component for Svm {
    const NAME: &'static str = "svm";
    const SOURCE: &'static str = "Perotte et al. 2014, doi:10.1136/amiajnl-2013-002159";
}

impl Learner for Svm {
    fn assemble(&self, spec: &mut Spec, target: Target) -> Option<Box<dyn NoteEstimator>> {
        let &Self { bag, c, tolerance, iterations } = self;
        let solver = move |rows: &[SparseRow]| {
            let squares: f64 = rows.iter().flatten().map(|&(_, value)| f64::from(value * value)).sum();
            let c = c.unwrap_or(rows.len() as f64 / squares.max(1.0));
            Box::new(DualDescent { c, tolerance, iterations }) as Box<dyn Solver>
        };
        let weighting = class_weights::for_linear_learner(spec, target);
        TokenEstimator::assemble(
            weighting.map(|weighting| LinearEstimator { bag, weighting, solver: Box::new(solver) }),
            spec,
            target,
        )
    }
}
