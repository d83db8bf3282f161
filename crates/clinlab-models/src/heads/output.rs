//! The output network of the label attention heads.

use clinlab_kernels::{LabelAttention, Matrix, score_each};
use clinlab_nn::{Builder, Dense, Init, Pass, layers::HiddenLayers};

use crate::{States, Subset};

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
        [labels.look_up(pass, self.output.weight), labels.columns(pass.weight(self.output.bias))]
    }

    /// From `[documents * labels, width]` to `[documents, labels]`.
    pub fn forward(&self, pass: &Pass, vectors: Matrix, labels: Subset) -> Matrix {
        let [weight, bias] = self.parts(pass, labels);
        score_each(self.hidden.forward(pass, vectors), weight, bias)
    }

    /// Whether the classifier has no hidden layers.
    pub fn is_linear(&self) -> bool {
        self.hidden.is_empty()
    }

    /// The classifier's last layer as one operation with the attention that feeds it.
    pub fn fuse_with_attention(
        &self,
        pass: &Pass,
        [queries, keys]: [Matrix; 2],
        states: &States,
        labels: Subset,
    ) -> LabelAttention {
        let ([outputs, bias], States { values, spans, .. }) = (self.parts(pass, labels), states.clone());
        LabelAttention { queries, keys, values, outputs, bias, spans, precision: pass.precision() }
    }
}
