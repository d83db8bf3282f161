//! BERT and RoBERTa, read and written as transformers does.

mod config;

mod heads;
mod layers;
mod transformer;

use std::path::Path;

use clinlab_nn::Builder;
use clinlab_spec::{Component, Error, ModelPath, Problem, Result};
use clinlab_text::Units;
use config::{BertSizes, Config, Family};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use transformer::Bert;

use super::{
    Windowed,
    checkpoint::{Checkpoint, TensorNames},
    sizes_beside_weights,
};
use crate::{Backbone, BackboneConfig, BackboneInput, Encoder, EncoderInput, Pretraining};

/// One product gives the queries, keys and values, so their three stored layers are fused under this name.
const QKV: &str = "query_key_value";

const TENSOR_NAMES: TensorNames = TensorNames {
    canonical: canonical_name,
    layer_prefix: "encoder.layer.",
    head_prefixes: &["pooler.", "cls.", "lm_head."],
    fused: (QKV, &["query", "key", "value"]),
};

fn canonical_name(name: &str) -> String {
    let name =
        ["module.", "bert.", "roberta."].iter().fold(name, |name, it| name.strip_prefix(it).unwrap_or(name));
    name.replace(".gamma", ".weight").replace(".beta", ".bias").replace(".decoder.bias", ".bias")
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct BertOptions {
    /// A pretrained model: its Hugging Face name (owner/name or owner/name@revision), its folder, or the spec
    /// that makes it: { from = "pretrain.toml" }. Unset, it starts from scratch.
    weights: Option<ModelPath>,
    /// Training leaves alone the embeddings and this many of the lowest layers. Unset, it changes them all.
    frozen_layers: Option<usize>,
    /// The share of hidden values and attention weights dropped in training. Unset, it is as saved, or 0.1.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: Option<f64>,
    /// A longer text is read in separate windows of this many tokens, with the special tokens. Unset, it is all positions.
    #[schemars(range(min = 3))]
    length: Option<usize>,
    /// Whether only the whole text has the start and end tokens, as in PLM-ICD, and not each window.
    mark_ends_only: bool,
    /// Whether a pooler or pretraining head that `weights` lack starts at random, instead of being an error.
    allow_new_heads: bool,
    /// Whether `weights` may have more token vectors than the tokenizer has tokens.
    allow_spare_tokens: bool,
    #[serde(flatten)]
    sizes: BertSizes,
}

impl BertOptions {
    fn problems(&self) -> Vec<Problem> {
        match self.weights {
            Some(_) => sizes_beside_weights(true, &self.sizes),
            None if self.frozen_layers.is_some() => {
                vec![Problem::new(
                    "frozen_layers",
                    "it would freeze random weights",
                    "remove it, or set `weights`",
                )]
            }
            None => self.sizes.problems(),
        }
    }

    fn tokenizer(&self, trained: &'static str) -> (Units, &'static str) {
        (Units::Pieces, if self.weights.is_some() { "pretrained" } else { trained })
    }

    fn build(
        &self,
        family: Family,
        input: BackboneInput,
        builder: &mut Builder,
    ) -> Result<Box<dyn Backbone>> {
        let special_tokens =
            input.vocabulary_info.special_tokens.expect("an encoder is checked against its tokenizer");
        let (config, checkpoint) = match input.stored.or(self.weights.as_deref()) {
            Some(folder) => {
                let (config, tokens) = (Config::read(folder, family)?, input.vocabulary_info.size);
                let checkpoint =
                    Checkpoint::open(folder, &TENSOR_NAMES, config.num_hidden_layers, self.allow_new_heads)?;
                self.check_tokens(tokens, config.vocab_size, folder).map(|()| (config, Some(checkpoint)))?
            }
            None => (Config::new(family, &self.sizes, input.vocabulary_info.size, special_tokens), None),
        };
        for (key, value, most, what) in [
            ("frozen_layers", self.frozen_layers, config.num_hidden_layers, "layers"),
            ("length", self.length, config.longest(), "positions"),
        ] {
            if let Some(value) = value.filter(|&value| value > most) {
                let message = format!("`encoder.{key}` is {value}, and the model has {most} {what}");
                return Err(Error::input(message).help("lower it"));
            }
        }
        let backbone = Bert::new(config, self, input.purpose, special_tokens, checkpoint, builder);
        let length = self.length.unwrap_or(backbone.max_length());
        Ok(Box::new(Windowed { backbone, special_tokens, length, mark_ends_only: self.mark_ends_only }))
    }

    fn check_tokens(&self, tokens: usize, rows: usize, folder: &Path) -> Result<()> {
        if tokens == rows || (tokens < rows && self.allow_spare_tokens) {
            return Ok(());
        }
        let message = format!(
            "the vocabulary has {tokens} tokens, and the model in {} has vectors for {rows}",
            folder.display()
        );
        let other = if tokens < rows { ", or set `encoder.allow_spare_tokens` if this is it" } else { "" };
        Err(Error::input(message).help(format!("name the model's own vocabulary as `tokenizer.path`{other}")))
    }
}

/// BERT: a bidirectional transformer over WordPiece tokens.
#[derive(Deserialize, JsonSchema)]
pub struct BertConfig {
    #[serde(flatten)]
    options: BertOptions,
}

impl Component for BertConfig {
    const NAME: &'static str = "bert";
    const SOURCE: &'static str = "Devlin et al. 2019, arXiv:1810.04805";

    fn problems(&self) -> Vec<Problem> {
        self.options.problems()
    }
}

impl Encoder for BertConfig {
    fn input(&self) -> EncoderInput<'_> {
        EncoderInput::Tokens(self)
    }
}

impl BackboneConfig for BertConfig {
    fn tokenizer(&self) -> (Units, &'static str) {
        self.options.tokenizer("wordpiece")
    }

    fn weights(&self) -> Option<&Path> {
        self.options.weights.as_deref()
    }

    fn pretraining(&self) -> Pretraining {
        Pretraining::Masked { next_sentence: true }
    }

    fn build(&self, input: BackboneInput, builder: &mut Builder) -> Result<Box<dyn Backbone>> {
        self.options.build(Family::Bert, input, builder)
    }
}

/// RoBERTa: BERT over byte-pair tokens, with one segment and no next-sentence head.
#[derive(Deserialize, JsonSchema)]
pub struct RobertaConfig {
    #[serde(flatten)]
    options: BertOptions,
}

impl Component for RobertaConfig {
    const NAME: &'static str = "roberta";
    const SOURCE: &'static str = "Liu et al. 2019, arXiv:1907.11692";

    fn problems(&self) -> Vec<Problem> {
        self.options.problems()
    }
}

impl Encoder for RobertaConfig {
    fn input(&self) -> EncoderInput<'_> {
        EncoderInput::Tokens(self)
    }
}

impl BackboneConfig for RobertaConfig {
    fn tokenizer(&self) -> (Units, &'static str) {
        self.options.tokenizer("bpe")
    }

    fn weights(&self) -> Option<&Path> {
        self.options.weights.as_deref()
    }

    fn pretraining(&self) -> Pretraining {
        Pretraining::Masked { next_sentence: false }
    }

    fn build(&self, input: BackboneInput, builder: &mut Builder) -> Result<Box<dyn Backbone>> {
        self.options.build(Family::Roberta, input, builder)
    }
}
