//! What a transformer has above its last block: the pooler, the pretraining heads, and a sequence classifier's layers.

use clinlab_kernels::{Matrix, gather};
use clinlab_nn::{Builder, Init, Parameter, ParameterGroup, Pass, layers::LayerNorm};
use clinlab_spec::{Error, Result};

use super::{
    architecture::{ActivationFunction, Architecture, ClassifierInput, ClassifierTransform, TransformLayout},
    sentence::TokenPooling,
};
use crate::backbones::linear::{Linear, LinearOptions};
use crate::{
    Pretraining, Purpose, States, Summary,
    backbones::checkpoint::{Checkpoint, IfMissing},
};

/// A built [`TransformLayout`].
#[derive(Clone, Copy)]
pub struct Transform {
    dense: Linear,
    activation: ActivationFunction,
    norm: Option<LayerNorm>,
}

impl Transform {
    fn new(model: &Architecture, layout: TransformLayout, builder: &mut Builder) -> Self {
        let options = LinearOptions { init: model.init(), has_bias: layout.has_bias, lora: None };
        Self {
            dense: Linear::new(builder, layout.dense, [model.width; 2], options),
            activation: layout.activation,
            norm: layout.norm.map(|name| model.norm(builder, name)),
        }
    }

    pub fn forward(&self, pass: &Pass, input: Matrix) -> Matrix {
        let activated = self.activation.apply(self.dense.forward(pass, input));
        self.norm.into_iter().fold(activated, |input, norm| norm.forward(pass, input))
    }
}

/// Scores every token.
pub struct MaskedLmHead {
    transform: Transform,
    decoder: Linear,
}

impl MaskedLmHead {
    fn new(model: &Architecture, words: Parameter, builder: &mut Builder) -> Self {
        let layout = &model.masked_lm;
        let transform = Transform::new(model, layout.transform, builder);
        let mut declare_bias = |name: &str| builder.bias(name, model.vocab_size, Init::Constant(0.0));
        let decoder = if layout.is_tied {
            Linear::of(words, layout.bias.map(declare_bias))
        } else {
            let bias = layout.bias.map(|_| declare_bias(&format!("{}.bias", layout.decoder)));
            let name = format!("{}.weight", layout.decoder);
            Linear::of(builder.weight(&name, [model.vocab_size, model.width], model.init()), bias)
        };
        Self { transform, decoder }
    }

    pub fn forward(&self, pass: &Pass, states: Matrix) -> Matrix {
        self.decoder.forward(pass, self.transform.forward(pass, states))
    }
}

/// How a sequence's states become its summary.
pub struct Summarizer {
    pooling: TokenPooling,
    input_dropout: f64,
    transform: Option<Transform>,
    output_dropout: f64,
}

impl Summarizer {
    pub fn reads_only_the_first_token(&self) -> bool {
        self.pooling == TokenPooling::Cls
    }

    pub fn forward(&self, pass: &Pass, states: &States) -> Matrix {
        let pooled = pass.dropout(self.pooling.apply(pass, states.clone()), self.input_dropout);
        let transformed =
            self.transform.iter().fold(pooled, |input, transform| transform.forward(pass, input));
        pass.dropout(transformed, self.output_dropout)
    }
}

/// What training does with a layer that not every model has.
#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Absent,
    /// It is saved as it was read.
    Frozen,
    Trained,
}

impl Presence {
    fn declare<T>(self, builder: &mut Builder, declare: impl FnOnce(&mut Builder) -> T) -> Option<T> {
        (self != Self::Absent).then(|| builder.frozen_if(self == Self::Frozen, declare))
    }
}

/// Which heads a purpose needs, and which it only carries along so that the saved model keeps them.
pub struct HeadPlan {
    purpose: Purpose,
    pooler: Presence,
    next_sentence: Presence,
    /// Known if the purpose is [`Summary::Sentence`].
    sentence_pooling: Option<TokenPooling>,
}

/// What decides a [`HeadPlan`], beside the model.
pub struct HeadRequest {
    pub purpose: Purpose,
    pub sentence_pooling: Option<TokenPooling>,
    /// What to do if the checkpoint lacks a pretraining head, or a pooler that the spec asks for by name.
    pub if_missing: IfMissing,
    /// Whether the pretrained weights are frozen.
    pub has_adapters: bool,
}

impl HeadPlan {
    /// Also tells `checkpoint` which heads it may lack.
    pub fn new(
        model: &Architecture,
        request: HeadRequest,
        checkpoint: Option<&mut Checkpoint>,
    ) -> Result<Self> {
        let HeadRequest { purpose, sentence_pooling, if_missing, has_adapters } = request;
        let summary = if let Purpose::States(summary) = purpose { summary } else { None };
        let pairs = matches!(purpose, Purpose::Pretraining(Pretraining::Masked { next_sentence: true }, _));
        let classifier = (summary == Some(Summary::Classifier)).then_some(model.classifier.transform);
        let classifier_pools = matches!(classifier, Some(ClassifierTransform::Pooler));
        if summary == Some(Summary::Pooler) && model.pooler.is_none() {
            return Err(Error::input(format!(
                "`head.pooling` is \"pooler\", and {} has no pooler",
                model.class
            ))
            .help("write \"auto\", which pools as this model's classifier does in transformers"));
        }
        let is_stored =
            |name: Option<&str>| name.zip(checkpoint.as_deref()).is_some_and(|(name, it)| it.has(name));
        let presence = |is_used: bool, is_stored: bool| match (is_used, is_stored) {
            (true, _) => Presence::Trained,
            (false, true) => Presence::Frozen,
            (false, false) => Presence::Absent,
        };
        let (pools, has_pooler) =
            (pairs || classifier_pools || summary == Some(Summary::Pooler), is_stored(model.pooler));
        let pooler = presence(pools && !(has_adapters && has_pooler), has_pooler);
        let is_pretraining = matches!(purpose, Purpose::Pretraining(..));
        let next_sentence = presence(pairs, is_pretraining && is_stored(model.next_sentence));

        if let Some(checkpoint) = checkpoint {
            match classifier {
                Some(ClassifierTransform::New(layout)) => checkpoint.ignore(layout.dense),
                Some(ClassifierTransform::Pretrained(layout)) => {
                    for part in [layout.dense].into_iter().chain(layout.norm) {
                        checkpoint.expect_head(part, IfMissing::StartAtRandom);
                    }
                }
                // Many checkpoints are saved with a masked-LM head only, and transformers starts their pooler at random.
                Some(ClassifierTransform::Pooler) => {
                    checkpoint.expect_head("pooler", IfMissing::StartAtRandom)
                }
                None => {}
            }
            let lm = &model.masked_lm;
            let optional = [
                model.pooler,
                model.next_sentence,
                lm.transform.norm,
                lm.bias.and_then(|it| it.strip_suffix(".bias")),
            ];
            for part in optional.into_iter().flatten().chain([lm.transform.dense, lm.decoder]) {
                checkpoint.expect_head(part, if_missing);
            }
        }
        Ok(Self { purpose, pooler, next_sentence, sentence_pooling })
    }
}

pub struct Heads {
    pooler: Option<Transform>,
    next_sentence: Option<Linear>,
    pub masked_lm: Option<MaskedLmHead>,
    pub summarizer: Option<Summarizer>,
    /// Whether the summary is what the family's sequence classifier in transformers gives its output layer.
    pub is_transformers_classifier: bool,
}

impl Heads {
    pub fn new(model: &Architecture, plan: &HeadPlan, words: Parameter, builder: &mut Builder) -> Self {
        let pooler = model.pooler.and_then(|dense| {
            let layout =
                TransformLayout { dense, has_bias: true, activation: ActivationFunction::Tanh, norm: None };
            plan.pooler
                .declare(builder, |it| it.within(model.names.prefix, |it| Transform::new(model, layout, it)))
        });
        let next_sentence = model.next_sentence.and_then(|name| {
            let options = LinearOptions { init: model.init(), has_bias: true, lora: None };
            plan.next_sentence
                .declare(builder, |builder| Linear::new(builder, name, [model.width, 2], options))
        });
        let (masked_lm, summary) = match plan.purpose {
            Purpose::Pretraining(..) => (Some(MaskedLmHead::new(model, words, builder)), None),
            Purpose::States(summary) => (None, summary),
        };
        let classifier = &model.classifier;
        let first = Summarizer {
            pooling: TokenPooling::Cls,
            input_dropout: 0.0,
            transform: None,
            output_dropout: 0.0,
        };
        let summarizer = summary.map(|summary| match summary {
            Summary::First => first,
            Summary::Pooler => {
                Summarizer { transform: pooler, output_dropout: model.embeddings.dropout, ..first }
            }
            Summary::Sentence => {
                Summarizer { pooling: plan.sentence_pooling.expect("it was read for this"), ..first }
            }
            Summary::Classifier => Summarizer {
                pooling: match classifier.input {
                    ClassifierInput::FirstToken => TokenPooling::Cls,
                    ClassifierInput::Mean => TokenPooling::Mean,
                },
                input_dropout: classifier.input_dropout,
                transform: match classifier.transform {
                    ClassifierTransform::Pooler => pooler,
                    ClassifierTransform::New(layout) | ClassifierTransform::Pretrained(layout) => {
                        Some(builder.trainable_in(ParameterGroup::Head, |builder| {
                            Transform::new(model, layout, builder)
                        }))
                    }
                },
                output_dropout: classifier.output_dropout,
            },
        });
        let is_transformers_classifier = summary == Some(Summary::Classifier)
            || (summary == Some(Summary::Pooler)
                && matches!(classifier.transform, ClassifierTransform::Pooler));
        Self { pooler, next_sentence, masked_lm, summarizer, is_transformers_classifier }
    }

    pub fn has_next_sentence(&self) -> bool {
        self.next_sentence.is_some()
    }

    /// The logits of whether each sequence's second passage follows its first, if the model has that head.
    pub fn next_sentence_logits(&self, pass: &Pass, states: &States) -> Option<Matrix> {
        let pooled = self.pooler?.forward(pass, gather(states.values.clone(), states.spans.first_rows()));
        Some(self.next_sentence?.forward(pass, pooled))
    }
}
