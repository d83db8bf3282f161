//! The components that `[loss]` can choose.

mod asymmetric;
mod bce;
mod cross_entropy;
mod focal;
mod joint;
mod weighting;

pub(crate) use asymmetric::Asymmetric;
pub(crate) use bce::Bce;
use clinlab_kernels::{Matrix, matrix};
use clinlab_spec::Kind;
pub(crate) use cross_entropy::CrossEntropy;
pub(crate) use focal::Focal;
pub(crate) use joint::Joint;
pub use weighting::{ClassWeights, Weighting};

use crate::Logits;

/// The answers for a batch.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Truth<'a> {
    /// The columns of each document's true labels.
    pub labels: &'a [&'a [usize]],
    /// Whether each document has exactly one, so that the scores are read through a softmax.
    pub exclusive: bool,
    /// The weight of each column, if the loss has a [`Weighting`] with class weights.
    class_weights: Option<&'a [f32]>,
}

impl<'a> Truth<'a> {
    /// Pairs the answers with how they are read.
    pub fn new(labels: &'a [&'a [usize]], exclusive: bool) -> Self {
        Self { labels, exclusive, class_weights: None }
    }

    pub(crate) fn with_class_weights(self, class_weights: Option<&'a [f32]>) -> Self {
        Self { class_weights, ..self }
    }

    /// The class weights as one row, on the device of `logits`.
    fn class_weights_beside(&self, logits: &Matrix) -> Option<Matrix> {
        let weights = self.class_weights?;
        Some(matrix(weights.into(), [1, weights.len()], &logits.device().without_autodiff()))
    }

    /// Ones at the true labels and zeros elsewhere, in the shape of `logits`.
    pub fn indicators(&self, logits: &Matrix) -> Matrix {
        self.mapped_indicators(logits, |label| label)
    }

    fn mapped_indicators(&self, logits: &Matrix, column: impl Fn(usize) -> usize) -> Matrix {
        let [rows, columns] = logits.dims();
        let mut values = vec![0.0; rows * columns];
        for (row, labels) in self.labels.iter().enumerate() {
            for &label in labels.iter() {
                values[row * columns + column(label)] = 1.0;
            }
        }
        matrix(values, [rows, columns], &logits.device().without_autodiff())
    }
}

/// What training lowers.
pub trait Loss: Send + Sync {
    /// The mean over the documents, as `[1, 1]`.
    fn value(&self, logits: Logits, truth: Truth) -> Matrix;

    /// Whether the loss can train a task with this value of [`Truth::exclusive`].
    fn suits(&self, exclusive: bool) -> bool;

    /// Whether the loss is a mean of one term for each label, so that labels can be trained in blocks.
    fn separates_by_label(&self, _exclusive: bool) -> bool {
        false
    }

    /// The weights that the loss's options give to the classes.
    #[doc(hidden)]
    fn weighting(&self) -> Weighting {
        Weighting::default()
    }

    /// Whether the loss reads [`Logits::parents`].
    #[doc(hidden)]
    fn needs_parents(&self) -> bool {
        false
    }
}

impl Kind for dyn Loss {
    const NAME: &'static str = "loss";
}
