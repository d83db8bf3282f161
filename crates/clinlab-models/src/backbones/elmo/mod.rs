//! ELMo: a language model in each direction over spelt words, and a learnt mix of its layers.

mod letters;
mod lstm;

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use burn::tensor::activation::softmax;
use clinlab_kernels::{Matrix, RowMap, Spans, gather};
use clinlab_nn::{
    Builder, Dense, Init, Parameter, ParameterGroup, ParameterInfo, Pass, WeightSource, Weights,
};
use clinlab_runs::{Array, Tensors};
use clinlab_spec::{Component, Error, InputPath, Problem, Result};
use clinlab_text::{Spelling, Units};
use letters::Letters;
use lstm::Lstm;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::sizes_beside_weights;
use crate::{
    Backbone, BackboneConfig, BackboneInput, Encoder, EncoderInput, LmLogits, LmSample, OutputLayer,
    Pretraining, Purpose, Sequence, States,
};

const FILE: &str = "elmo.safetensors";
const MIX: &str = "mix";

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct ElmoSizes {
    /// The number of filters of each width (1, 2, 3 and more characters), when training from scratch. Defaults to 32,
    /// 32, 64, 128, 256, 512 and 1024.
    #[schemars(length(min = 1, max = 16), inner(range(min = 1, max = 4096)))]
    filters: Option<Vec<usize>>,
    /// The number of highway layers after the character convolutions, when training from scratch. Defaults to 2.
    #[schemars(range(max = 16))]
    highways: Option<usize>,
    /// The number of LSTM cells in each direction, when training from scratch. Defaults to 2048.
    #[schemars(range(min = 1, max = 2048))]
    hidden: Option<usize>,
    /// The size of a word's vector and of each direction's output, when training from scratch. Defaults to 512.
    #[schemars(range(min = 1, max = 4096))]
    projection: Option<usize>,
    /// The number of LSTM layers, when training from scratch. Defaults to 2.
    #[schemars(range(min = 1, max = 16))]
    layers: Option<usize>,
}

/// The same with nothing unset, as it is stored.
#[derive(Serialize, Deserialize)]
struct ElmoShape {
    filters: Vec<usize>,
    highways: usize,
    hidden: usize,
    projection: usize,
    layers: usize,
}

impl From<ElmoSizes> for ElmoShape {
    fn from(sizes: ElmoSizes) -> Self {
        Self {
            filters: sizes.filters.unwrap_or(vec![32, 32, 64, 128, 256, 512, 1024]),
            highways: sizes.highways.unwrap_or(2),
            hidden: sizes.hidden.unwrap_or(2048),
            projection: sizes.projection.unwrap_or(512),
            layers: sizes.layers.unwrap_or(2),
        }
    }
}

/// ELMo: contextual word vectors from LSTM language models. A convolution reads each word's characters, an LSTM
/// language model runs in each direction, and the output is a learnt mix of their layers.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ElmoConfig {
    /// The pretrained weights: the model folder of a `language-model` run, or the spec that trains it, as in
    /// { from = "pretrain.toml" }. If unset, the encoder is trained from scratch.
    weights: Option<InputPath>,
    /// Whether training a classifier also fine-tunes the pretrained `weights`. If false, they are frozen, and only the
    /// mix of layers is learnt.
    trainable: bool,
    /// The dropout probability for the mix of layers, and for each LSTM's input unless the LSTMs are frozen.
    #[default(0.1)]
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: f64,
    #[serde(flatten)]
    sizes: ElmoSizes,
}

impl Component for ElmoConfig {
    const NAME: &'static str = "elmo";
    const SOURCE: &'static str = "Peters et al. 2018, arXiv:1802.05365";

    fn problems(&self) -> Vec<Problem> {
        sizes_beside_weights(self.weights.is_some(), &self.sizes)
    }
}

impl Encoder for ElmoConfig {
    fn input(&self) -> EncoderInput<'_> {
        EncoderInput::Tokens(self)
    }
}

fn no_elmo(cause: String) -> Error {
    Error::input(cause).help("name the model of a `language-model` run as `encoder.weights`")
}

struct ElmoCheckpoint(Tensors, PathBuf);

impl WeightSource for ElmoCheckpoint {
    fn take(&mut self, parameter: &ParameterInfo) -> Result<Option<Array>> {
        let name = parameter.name_in_group();
        match self.0.0.remove(name).filter(|array| array.shape == parameter.shape) {
            None if !name.starts_with(MIX) => {
                Err(no_elmo(format!("{} lacks the tensor `{name}`", self.1.display())))
            }
            found => Ok(found),
        }
    }
}

impl BackboneConfig for ElmoConfig {
    fn tokenizer(&self) -> (Units, &'static str) {
        (Units::Letters, Spelling::NAME)
    }

    fn weights(&self) -> Option<&Path> {
        self.weights.as_deref()
    }

    fn pretraining(&self) -> Pretraining {
        Pretraining::NextWord
    }

    fn build(&self, input: BackboneInput, builder: &mut Builder) -> Result<Box<dyn Backbone>> {
        let (saved, shape) = match input.stored.or(self.weights.as_deref()).map(|folder| folder.join(FILE)) {
            Some(path) if !path.exists() => {
                return Err(no_elmo(format!("{} does not exist", path.display())));
            }
            Some(path) => {
                Tensors::load(&path).map(|(tensors, shape)| (Some(ElmoCheckpoint(tensors, path)), shape))?
            }
            None => (None, ElmoShape::from(self.sizes.clone())),
        };
        let words = if let Purpose::Pretraining(_, words) = input.purpose { Some(words) } else { None };
        let is_frozen = self.weights.is_some() && !self.trainable && words.is_none();
        Ok(Box::new(builder.with_source(saved, |builder| {
            let (letters, layers) = builder.frozen_if(is_frozen, |builder| {
                let letters = builder.within("letters", |builder| Letters::new(&shape, builder));
                let layer =
                    |index| builder.within(&format!("lstm.{index}"), |builder| Lstm::new(&shape, builder));
                (letters, (0..shape.layers).map(layer).collect())
            });
            let top = match words {
                Some(words) => Top::Words(Dense::new(
                    builder,
                    "words",
                    shape.projection,
                    words,
                    Init::fan_in(shape.projection),
                )),
                None => builder.within(MIX, |builder| Top::Mix {
                    shares: builder.weight("shares", [1, shape.layers + 1], Init::Constant(0.0)),
                    scale: builder.weight("scale", [1, 1], Init::Constant(1.0)),
                }),
            };
            let dropout = [if is_frozen { 0.0 } else { self.dropout }, self.dropout];
            Elmo { shape, letters, layers, top, dropout }
        })))
    }
}

enum Top {
    /// The softmax that both directions share.
    Words(Dense),
    /// Equation 1 of the paper.
    Mix { shares: Parameter, scale: Parameter },
}

struct Elmo {
    shape: ElmoShape,
    letters: Letters,
    layers: Vec<Lstm>,
    top: Top,
    /// Of each LSTM's input, and of the mix.
    dropout: [f64; 2],
}

impl Elmo {
    /// The word vectors and each LSTM's output, with a start and an end around each document. A row holds the
    /// forward direction and then the backward one.
    fn encode(&self, pass: &Pass, documents: &[&[u32]]) -> Vec<States> {
        let States { values, spans, .. } = self.letters.forward(pass, documents);
        let mut outputs = vec![Matrix::cat(vec![values.clone(), values], 1)];
        for (index, layer) in self.layers.iter().enumerate() {
            let output = layer.forward(pass, pass.dropout(outputs[index].clone(), self.dropout[0]), &spans);
            outputs.push(if index > 0 { output + outputs[index].clone() } else { output });
        }
        outputs.into_iter().map(|values| States::new(values, spans.clone())).collect()
    }
}

impl Backbone for Elmo {
    fn width(&self) -> usize {
        2 * self.shape.projection
    }

    fn forward(&self, pass: &Pass, sequences: &[Sequence]) -> States {
        let Top::Mix { shares, scale } = self.top else { unreachable!("it was built for guessing") };
        let (layers, shares) =
            (self.hidden_states(pass, sequences), softmax(pass.weight(shares), 1) * pass.weight(scale));
        let weighted = layers
            .iter()
            .enumerate()
            .map(|(index, it)| it.values.clone() * shares.clone().narrow(1, index, 1));
        let mixed = weighted.reduce(|sum, layer| sum + layer).expect("there are layers");
        States::new(pass.dropout(mixed, self.dropout[1]), layers[0].spans.clone())
    }

    fn positions(&self, document: &[u32]) -> Vec<Range<usize>> {
        Spans::new(Spelling::words_in(document).map(<[u32]>::len)).iter().collect()
    }

    fn hidden_states(&self, pass: &Pass, sequences: &[Sequence]) -> Vec<States> {
        let documents: Vec<_> = sequences.iter().map(|sequence| sequence.tokens).collect();
        self.encode(pass, &documents).into_iter().map(States::inner).collect()
    }

    fn lm_logits(&self, pass: &Pass, samples: &[LmSample]) -> LmLogits {
        let Top::Words(words) = &self.top else { unreachable!("it was not built for guessing") };
        let documents: Vec<_> = samples.iter().map(|sample| &sample.tokens[..]).collect();
        let states = self.encode(pass, &documents).pop().expect("there are layers");
        // Seen as two rows a position, the forward half comes first.
        let rows = states.spans.iter().flat_map(|span| {
            (span.start..span.end - 1).map(|at| 2 * at).chain((span.start + 1..span.end).map(|at| 2 * at + 1))
        });
        let halves = states.values.clone().reshape([2 * states.spans.rows(), self.shape.projection]);
        let asked = gather(halves, RowMap::picking(2 * states.spans.rows(), rows));
        LmLogits {
            answers: Some(words.forward(pass, pass.dropout(asked, self.dropout[0]))),
            unrelated: None,
            states,
        }
    }

    fn save(&self, weights: &Weights, _: Option<&OutputLayer>, folder: &Path) -> Result<Tensors> {
        let mut all = weights.store(|_| true);
        all.unnest(&format!("{}.", ParameterGroup::Encoder.name())).save(&folder.join(FILE), &self.shape)?;
        Ok(all)
    }
}
