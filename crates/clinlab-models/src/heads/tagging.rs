//! The heads that score each token's tags, for the `spans` task.

use clinlab_nn::{Builder, Dense, Init, Parameter, Pass};
use clinlab_spec::{Component, Kind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{Head, HeadInput, HeadLayer, Logits, States, Subset};

/// A head whose logits have a row for each hidden state, and a column for each tag.
pub trait TaggingHead: Head {
    /// The most labels that the head can be trained for.
    fn most_labels(&self) -> usize;
}

impl Kind for dyn TaggingHead {
    const NAME: &'static str = "head";
}

/// A linear layer that tags each word independently, as transformers' token classifiers do. It is for the `spans` task.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TokenClassifierConfig {
    /// The dropout probability for the encoder's hidden states.
    #[default(0.1)]
    #[schemars(range(min = 0, max = 0.99))]
    dropout: f64,
}

impl Component for TokenClassifierConfig {
    const NAME: &'static str = "token-classifier";
}

impl TokenClassifierConfig {
    fn layer(&self, input: HeadInput, builder: &mut Builder) -> TokenClassifier {
        let output = Dense::new(builder, "output", input.width, input.labels.count(), Init::Normal(0.02));
        TokenClassifier { dropout: self.dropout, output, transitions: None }
    }
}

impl Head for TokenClassifierConfig {
    fn build(&self, input: HeadInput, builder: &mut Builder) -> Box<dyn HeadLayer> {
        Box::new(self.layer(input, builder))
    }
}

impl TaggingHead for TokenClassifierConfig {
    fn most_labels(&self) -> usize {
        10_000
    }
}

/// A token classifier with a linear-chain conditional random field (CRF). The CRF also learns the transitions between
/// tags. This head is for the `spans` task.
#[derive(Deserialize, JsonSchema)]
pub struct CrfConfig {
    #[serde(flatten)]
    classifier: TokenClassifierConfig,
}

impl Component for CrfConfig {
    const NAME: &'static str = "crf";
    const SOURCE: &'static str = "Lample et al. 2016, arXiv:1603.01360";
}

impl Head for CrfConfig {
    fn build(&self, input: HeadInput, builder: &mut Builder) -> Box<dyn HeadLayer> {
        let transitions = builder.weight("transitions", [input.labels.count(); 2], Init::Constant(0.0));
        Box::new(TokenClassifier { transitions: Some(transitions), ..self.classifier.layer(input, builder) })
    }
}

impl TaggingHead for CrfConfig {
    /// A word costs the square of the number of tags.
    fn most_labels(&self) -> usize {
        200
    }
}

struct TokenClassifier {
    dropout: f64,
    output: Dense,
    transitions: Option<Parameter>,
}

impl HeadLayer for TokenClassifier {
    fn forward(&self, pass: &Pass, states: &States, _: Subset) -> Logits {
        self.output.forward(pass, pass.dropout(states.values.clone(), self.dropout)).into()
    }

    fn linear_output(&self) -> Option<&Dense> {
        self.transitions.is_none().then_some(&self.output)
    }

    fn transitions(&self) -> Option<Parameter> {
        self.transitions
    }
}
