use clinlab_kernels::Matrix;
use clinlab_nn::{Builder, Dense, Init, Pass, layers::HiddenLayers};
use clinlab_spec::{Component, Problem};
use clinlab_text::Units;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Encoder, EncoderInput, Head, HeadInput, HeadLayer, Logits, States, Subset, Summary};

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Pooling {
    /// The maximum of each feature over the positions.
    #[default]
    Max,
    /// The mean of the hidden states over the positions.
    Mean,
    /// The final hidden state of each direction of a recurrent encoder.
    Last,
    /// A transformer's hidden state at its first token.
    Cls,
    /// The first token's hidden state, passed through BERT's pretrained pooler: a dense layer, tanh and dropout.
    Pooler,
    /// The pooling of the model's own sequence classifier in transformers, so that the head can be exported.
    Auto,
    /// The pooling that a sentence-transformers model was trained with.
    Sentence,
}

/// Pools a note's hidden states into one vector, and computes every label's logit from it.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PooledConfig {
    /// How the hidden states are pooled into one vector.
    pooling: Pooling,
    /// The sizes of ReLU layers before the output layer.
    #[schemars(length(max = 16), inner(range(min = 1, max = 8192)))]
    hidden_layers: Vec<usize>,
    /// The dropout probability for each hidden layer's output.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: f64,
}

impl Component for PooledConfig {
    const NAME: &'static str = "pooled";
}

impl Head for PooledConfig {
    fn build(&self, HeadInput { width, labels, .. }: HeadInput, builder: &mut Builder) -> Box<dyn HeadLayer> {
        let hidden = HiddenLayers::new(builder, width, &self.hidden_layers, self.dropout);
        let init = self.summary().map_or(Init::xavier(hidden.width, labels.count()), |_| Init::Normal(0.02));
        let output = Dense::new(builder, "output", hidden.width, labels.count(), init);
        Box::new(Pooled { pooling: self.pooling, hidden, output })
    }

    fn validate(&self, encoder: &dyn Encoder) -> Option<Problem> {
        let (lack, kind) = match (self.pooling, encoder.input()) {
            (Pooling::Max | Pooling::Mean, _) => return None,
            (Pooling::Last, _) if encoder.final_states().is_some() => return None,
            (Pooling::Last, _) => ("\"last\" pooling needs final hidden states", "recurrent"),
            (_, EncoderInput::Tokens(model)) if model.tokenizer().0 == Units::Pieces => return None,
            _ => ("this pooling needs a start token such as [CLS]", "transformer"),
        };
        let help = format!("pool with \"max\" or \"mean\", or choose a {kind} encoder");
        Some(Problem::new("head.pooling", format!("{lack}, and this encoder has none"), help))
    }

    fn reads_final_states(&self) -> bool {
        matches!(self.pooling, Pooling::Last)
    }

    fn summary(&self) -> Option<Summary> {
        match self.pooling {
            Pooling::Cls => Some(Summary::First),
            Pooling::Pooler => Some(Summary::Pooler),
            Pooling::Auto => Some(Summary::Classifier),
            Pooling::Sentence => Some(Summary::Sentence),
            Pooling::Max | Pooling::Mean | Pooling::Last => None,
        }
    }
}

struct Pooled {
    pooling: Pooling,
    hidden: HiddenLayers,
    output: Dense,
}

impl Pooled {
    fn pool(&self, pass: &Pass, states: States) -> Matrix {
        match self.pooling {
            Pooling::Max => states.maxima(pass),
            Pooling::Mean => states.means(pass),
            Pooling::Last => states.finals(),
            Pooling::Cls | Pooling::Pooler | Pooling::Auto | Pooling::Sentence => {
                states.summary.expect("a head is checked against its encoder")
            }
        }
    }
}

impl HeadLayer for Pooled {
    fn forward(&self, pass: &Pass, states: &States, labels: Subset) -> Logits {
        let pooled = self.hidden.forward(pass, self.pool(pass, states.clone()));
        let weight = labels.rows(pass.weight(self.output.weight));
        (pass.product(pooled, weight.transpose()) + labels.columns(pass.weight(self.output.bias))).into()
    }

    fn linear_output(&self) -> Option<&Dense> {
        self.hidden.is_empty().then_some(&self.output)
    }
}
