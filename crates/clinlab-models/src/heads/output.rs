//! The output network of the label attention heads.

use clinlab_kernels::Matrix;

use crate::{Builder, Dense, Init, Pass, Subset, layers::HiddenLayers};

/// Hidden layers that all labels share, then each label's own weights and bias.
pub struct PerLabel {
    hidden: HiddenLayers,
    output: Dense,
}

impl PerLabel {
    pub fn new(builder: &mut Builder, width: usize, hidden: &[usize], labels: usize, init: Init) -> Self {
        let hidden = HiddenLayers::new(builder, width, hidden, 0.0);
        Self { output: Dense::new(builder, "output", hidden.width, labels, init), hidden }
    }

    /// The weights of `labels`, a row for each, and their biases in one row.
    pub fn parts(&self, pass: &Pass, labels: Subset) -> [Matrix; 2] {
        [labels.rows(pass.weight(self.output.weight)), labels.columns(pass.weight(self.output.bias))]
    }

    /// From `[documents * labels, width]` to `[documents, labels]`.
    pub fn forward(&self, pass: &Pass, vectors: Matrix, labels: Subset) -> Matrix {
        score_each(self.hidden.forward(pass, vectors), self.parts(pass, labels))
    }
}

/// Scores each label's vector of each document with that label's own [parts](PerLabel::parts).
pub fn score_each(vectors: Matrix, [weight, bias]: [Matrix; 2]) -> Matrix {
    let [count, width] = weight.dims();
    let documents = vectors.dims()[0] / count;
    let products = (vectors.reshape([documents, count, width]) * weight.unsqueeze::<3>()).sum_dim(2);
    products.reshape([documents, count]) + bias
}
