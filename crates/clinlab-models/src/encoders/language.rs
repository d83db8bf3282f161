//! Encoders that read token ids, and can be pretrained.

use std::{ops::Range, path::Path};

use clinlab_data::{SpecialTokens, Units, Vocabulary};
use clinlab_kernels::Matrix;
use clinlab_runs::{Array, Tensors};
use clinlab_spec::{Error, Problem, Result};

use crate::{Builder, Pass, States, Weights};

/// What a model must know of a vocabulary.
#[derive(Clone, Copy)]
pub struct VocabularyInfo {
    /// The number of ids.
    pub size: usize,
    /// The special ones.
    pub special_tokens: Option<SpecialTokens>,
}

impl VocabularyInfo {
    /// That of `vocabulary`.
    pub fn of(vocabulary: &dyn Vocabulary) -> Self {
        Self { size: vocabulary.tokens().len(), special_tokens: vocabulary.special_tokens() }
    }

    /// Of no vocabulary, for tests and benchmarks. Its first five ids are special.
    pub fn invented(size: usize) -> Self {
        Self {
            size,
            special_tokens: Some(SpecialTokens { padding: 0, unknown: 1, start: 2, separator: 3, mask: 4 }),
        }
    }
}

/// A transformer's one vector for a sequence.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Summary {
    /// The state of its first token.
    First,
    /// That state through the pretrained pooler.
    Pooler,
}

/// How a language model is pretrained.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pretraining {
    /// It fills in hidden tokens.
    Masked {
        /// Whether it also tells if one passage follows another.
        next_sentence: bool,
    },
    /// It predicts each word from those before it, and from those after it.
    NextWord,
}

/// What a language model is built for.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Purpose {
    /// [`Backbone::forward`], with the summary that the head reads.
    States(Option<Summary>),
    /// [`Backbone::lm_logits`], among so many answers.
    Pretraining(Pretraining, usize),
}

/// What a language model is built from.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct BackboneInput<'a> {
    /// Its tokens.
    pub vocabulary_info: VocabularyInfo,
    /// Its use.
    pub purpose: Purpose,
    /// Where [`Backbone::save`] wrote it. This stands in for its `weights` and its sizes.
    pub stored: Option<&'a Path>,
}

impl<'a> BackboneInput<'a> {
    /// Gathers them.
    pub fn new(vocabulary_info: VocabularyInfo, purpose: Purpose, stored: Option<&'a Path>) -> Self {
        Self { vocabulary_info, purpose, stored }
    }
}

/// An encoder with token vectors of its own.
pub trait BackboneConfig: Send + Sync {
    /// The tokens that it reads, and the `type` of the tokenizer that it gets if a spec names none.
    fn tokenizer(&self) -> (Units, &'static str);

    /// The pretrained model that it starts from.
    fn weights(&self) -> Option<&Path>;

    /// The most that it can be pretrained on.
    fn pretraining(&self) -> Pretraining;

    /// Declares its parameters.
    fn build(&self, request: BackboneInput, builder: &mut Builder) -> Result<Box<dyn Backbone>>;
}

/// The prefix of an encoder's parameters.
pub(crate) const ENCODER: &str = "encoder";

impl dyn BackboneConfig + '_ {
    /// Builds it with no head.
    pub fn alone(
        &self,
        request: BackboneInput,
        mut builder: Builder,
    ) -> Result<(Box<dyn Backbone>, Weights)> {
        Ok((builder.within(ENCODER, |builder| self.build(request, builder))?, builder.finish()?))
    }
}

/// One input of pretraining.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct LmSample {
    /// What the model reads. A masked model's have their markers.
    pub tokens: Vec<u32>,
    /// How many of the last tokens are the second passage's.
    pub second_part: usize,
    /// The positions that a masked model guesses at.
    pub positions: Vec<usize>,
    /// The right answer at each of those. For [`Pretraining::NextWord`]: each word and the end, from the left
    /// context; then the start and each word, from the right context.
    pub answers: Vec<u32>,
    /// Whether the second passage is from elsewhere, if that is asked.
    pub is_unrelated: Option<bool>,
}

/// A model's logits for some exercises.
pub struct LmLogits {
    /// Its last layer.
    pub states: States,
    /// A row for each answer, if any is asked for.
    pub answers: Option<Matrix>,
    /// `[exercises, 2]`: that the second passage follows, and that it is unrelated.
    pub unrelated: Option<Matrix>,
}

/// A built [`BackboneConfig`]. No document is empty.
pub trait Backbone: Send + Sync {
    /// The width of its output.
    fn width(&self) -> usize;

    /// The most tokens in one [`LmSample`].
    fn longest(&self) -> usize {
        usize::MAX
    }

    /// Encodes each document by itself.
    fn forward(&self, pass: &Pass, documents: &[&[u32]]) -> States;

    /// The tokens of `document` that each of those states stands for. A marker's has none.
    fn positions(&self, document: &[u32]) -> Vec<Range<usize>>;

    /// Its numbers of layers and of heads of self-attention, if it has any.
    fn attention_heads(&self) -> Option<[usize; 2]> {
        None
    }

    /// The output of each layer, from the lowest, at the documents' own tokens or words.
    fn layers(&self, pass: &Pass, documents: &[&[u32]]) -> Vec<States>;

    /// Only for a model that was built for [`Purpose::Pretraining`].
    fn lm_logits(&self, pass: &Pass, samples: &[LmSample]) -> LmLogits;

    /// The start of `document` as it is read, and what each of those tokens gives each other in one head.
    fn attention(
        &self,
        _: &Pass,
        _document: &[u32],
        _layer: usize,
        _head: usize,
    ) -> Result<(Vec<u32>, Array)> {
        Err(no_attention())
    }

    /// Writes its own matrices into a model's folder.
    fn save(&self, matrices: Tensors, folder: &Path) -> Result<()>;
}

impl dyn Backbone + '_ {
    /// Saves its share of `weights`, and gives the rest.
    pub fn save_from(&self, weights: &Weights, folder: &Path) -> Result<Tensors> {
        let mut all = weights.store(|_| true);
        self.save(all.unnest(&format!("{ENCODER}.")), folder).map(|()| all)
    }
}

/// What a model with no self-attention says when asked for it.
pub fn no_attention() -> Error {
    Error::input("this model has no self-attention").help("name a run whose encoder is `bert` or `roberta`")
}

/// A problem for each size that is set although `weights` decide it.
pub(super) fn sizes_beside_weights(has_weights: bool, sizes: &impl serde::Serialize) -> Vec<Problem> {
    let sizes = serde_json::json!(sizes);
    let set = sizes.as_object().into_iter().flatten().filter(|(_, size)| has_weights && !size.is_null());
    let help = "remove it, or start from scratch with `unset = \"encoder.weights\"`";
    set.map(|(key, _)| Problem::new(key, format!("`{key}` is decided by the pretrained `weights`"), help))
        .collect()
}
