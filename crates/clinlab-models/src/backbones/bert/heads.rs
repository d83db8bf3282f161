//! What a checkpoint holds above its last layer.

use clinlab_kernels::Matrix;
use clinlab_nn::{Builder, Dense, Init, Parameter, Pass, layers::LayerNorm};

use super::config::{Activation, Config, Family};
use crate::{Pretraining, Purpose, Summary, backbones::checkpoint::Checkpoint};

const NEXT_SENTENCE: &str = "cls.seq_relationship";

/// Scores every token, through the input's own token vectors.
pub struct TokenHead {
    dense: Dense,
    activation: Activation,
    norm: LayerNorm,
    bias: Parameter,
}

impl TokenHead {
    fn new(config: &Config, builder: &mut Builder) -> Self {
        let (name, dense, norm, activation) = match config.family {
            Family::Bert => ("cls.predictions", "transform.dense", "transform.LayerNorm", config.hidden_act),
            Family::Roberta => ("lm_head", "dense", "layer_norm", Activation::Gelu),
        };
        builder.within(name, |builder| Self {
            dense: config.dense(builder, dense, config.hidden_size, config.hidden_size),
            activation,
            norm: config.norm(builder, norm),
            bias: builder.bias("bias", config.vocab_size, Init::Constant(0.0)),
        })
    }

    pub fn forward(&self, pass: &Pass, states: Matrix, words: Parameter) -> Matrix {
        let transformed = self.norm.forward(pass, self.activation.apply(self.dense.forward(pass, states)));
        Dense { weight: words, bias: self.bias }.forward(pass, transformed)
    }
}

pub struct BertHeads {
    pub pooler: Option<Dense>,
    pub tokens: Option<TokenHead>,
    pub next_sentence: Option<Dense>,
}

/// Which heads a purpose needs, and which it only carries along so that the saved model keeps them.
#[derive(Clone, Copy)]
pub struct HeadChoice {
    /// For each head that is there at all, whether it is used.
    pooler: Option<bool>,
    next_sentence: Option<bool>,
    tokens: bool,
}

impl HeadChoice {
    pub fn new(purpose: Purpose, checkpoint: Option<&Checkpoint>) -> Self {
        let tokens = matches!(purpose, Purpose::Pretraining(..));
        let pairs = matches!(purpose, Purpose::Pretraining(Pretraining::Masked { next_sentence: true }, _));
        let pools = pairs || matches!(purpose, Purpose::States(Some(Summary::Pooler)));
        let kept = |is_used: bool, part| {
            (is_used || checkpoint.is_some_and(|checkpoint| checkpoint.has(part))).then_some(is_used)
        };
        Self {
            pooler: kept(pools, "pooler"),
            next_sentence: kept(pairs, NEXT_SENTENCE).filter(|_| tokens),
            tokens,
        }
    }
}

impl BertHeads {
    pub fn new(config: &Config, choice: HeadChoice, builder: &mut Builder) -> Self {
        let mut dense = |is_used: Option<bool>, name: &str, outputs| {
            Some(
                builder
                    .frozen_if(!is_used?, |builder| config.dense(builder, name, config.hidden_size, outputs)),
            )
        };
        Self {
            pooler: dense(
                choice.pooler,
                &format!("{}.pooler.dense", config.family.name()),
                config.hidden_size,
            ),
            next_sentence: dense(choice.next_sentence, NEXT_SENTENCE, 2),
            tokens: choice.tokens.then(|| TokenHead::new(config, builder)),
        }
    }

    /// How transformers' name for a model with these heads ends.
    pub fn class(&self) -> &'static str {
        match (&self.tokens, &self.next_sentence) {
            (None, _) => "Model",
            (Some(_), None) => "ForMaskedLM",
            (Some(_), Some(_)) => "ForPreTraining",
        }
    }
}
