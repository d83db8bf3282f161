use burn::tensor::activation::relu;
use clinlab_kernels::{Matrix, Windows, add_bias, cross_entropy};
use clinlab_nn::{
    Builder, Dense, Init, Parameter, Pass,
    layers::{Convolution, HiddenLayers},
    mean,
};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::titles::{OptionalProjection, mean_vectors};
use crate::{Head, HeadInput, HeadLayer, Logits, States, Subset};

/// LEAM: attention from label embeddings in the same space as the words. Each label's embedding is initialised from its
/// title. A note is pooled into one vector, in which a token's weight depends on how closely the phrase around it
/// resembles any label.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LeamConfig {
    /// The number of tokens in the phrase around each token that is compared with the labels.
    #[default(55)]
    #[schemars(range(min = 1, max = 256))]
    window: usize,
    /// Whether a phrase's cosine similarities to the labels go through a full convolution from labels to labels, as in
    /// the authors' code. If false, there is one weight for each position in the phrase.
    mix_labels: bool,
    /// The sizes of ReLU layers before the output layer.
    #[default(vec![300])]
    #[schemars(length(max = 16), inner(range(min = 1, max = 8192)))]
    hidden_layers: Vec<usize>,
    /// The dropout probability for the pooled vector and for each hidden layer's output.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: f64,
    /// The weight of an extra loss that classifies each label's own embedding as that label.
    #[default(1.0)]
    #[schemars(range(min = 0))]
    label_weight: f64,
}

impl Component for LeamConfig {
    const NAME: &'static str = "leam";
    const SOURCE: &'static str = "Wang et al. 2018, arXiv:1805.04174";
}

impl Head for LeamConfig {
    fn build(
        &self,
        input @ HeadInput { width, labels, .. }: HeadInput,
        builder: &mut Builder,
    ) -> Box<dyn HeadLayer> {
        let ((vectors, _), count) = (input.reader(), labels.count());
        let hidden = HiddenLayers::new(builder, vectors.shape[1], &self.hidden_layers, self.dropout);
        Box::new(Leam {
            options: self.clone(),
            bridge: OptionalProjection::new(builder, width, vectors.shape[1]),
            labels: builder.given("labels", mean_vectors(&labels.titles[..count], vectors), true),
            phrases: match self.mix_labels {
                true => {
                    PhraseLayer::Mixed(Convolution::new(builder, "phrases", [count; 2], self.window, None))
                }
                false => PhraseLayer::Apart(builder.weight(
                    "phrases.weight",
                    [1, self.window],
                    Init::fan_in(self.window),
                )),
            },
            bias: builder.bias("phrases.bias", count, Init::Constant(0.0)),
            output: Dense::new(builder, "output", hidden.width, count, Init::xavier(hidden.width, count)),
            hidden,
        })
    }

    fn reads_titles(&self) -> bool {
        true
    }
}

enum PhraseLayer {
    Mixed(Convolution),
    Apart(Parameter),
}

struct Leam {
    options: LeamConfig,
    bridge: OptionalProjection,
    labels: Parameter,
    phrases: PhraseLayer,
    bias: Parameter,
    hidden: HiddenLayers,
    output: Dense,
}

fn unit(rows: Matrix) -> Matrix {
    rows.clone() / (rows.square().sum_dim(1) + 1e-12).sqrt()
}

impl Leam {
    fn classify(&self, pass: &Pass, vectors: Matrix) -> Matrix {
        self.output.forward(pass, self.hidden.forward(pass, pass.dropout(vectors, self.options.dropout)))
    }
}

impl HeadLayer for Leam {
    fn forward(&self, pass: &Pass, States { values, spans, .. }: &States, labels: Subset) -> Logits {
        let words = States::new(self.bridge.forward(pass, values.clone()), spans.clone());
        let cosines = pass.product(unit(words.values.clone()), unit(pass.weight(self.labels)).transpose());
        let ([rows, count], window) = (cosines.dims(), self.options.window);
        let phrases = match &self.phrases {
            PhraseLayer::Mixed(convolution) => convolution.forward(pass, cosines, spans),
            PhraseLayer::Apart(weights) => {
                let windows = Windows::centred(spans, window).unfold(cosines);
                let weighted =
                    windows.reshape([rows, window, count]) * pass.weight(*weights).reshape([1, window, 1]);
                weighted.sum_dim(1).reshape([rows, count])
            }
        };
        let scores = relu(add_bias(phrases, pass.weight(self.bias)).max_dim(1));
        labels.columns(self.classify(pass, words.weighted(pass, scores))).into()
    }

    fn penalty(&self, pass: &Pass, _: &[&[usize]]) -> Option<Matrix> {
        (self.options.label_weight > 0.0).then(|| {
            let logits = self.classify(pass, pass.weight(self.labels));
            let own = Vec::from_iter(0..logits.dims()[0] as u32);
            mean(cross_entropy(logits, &own)) * self.options.label_weight
        })
    }
}
