//! The encoders `transformer`, `bert` and `roberta`, as a spec chooses them.

use std::path::Path;

use clinlab_nn::Builder;
use clinlab_spec::{Component, Error, ModelPath, Problem, Result};
use clinlab_text::Units;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    architecture::Architecture,
    config_file::ConfigFile,
    heads::{HeadPlan, HeadRequest},
    model::{Transformer, Usage},
    sentence::{TokenPooling, record_modules},
    sizes::BertSizes,
};
use crate::{
    Backbone, BackboneConfig, BackboneInput, Encoder, EncoderInput, Pretraining, Purpose, Summary,
    backbones::{
        Windowed,
        checkpoint::{Checkpoint, IfMissing},
        sizes_beside_weights,
    },
};

/// Refuses the model whose configuration is in `folder`, if an encoder of this type cannot read it. It needs no weights.
pub fn check_family(encoder_type: &str, folder: &Path) -> Result<()> {
    if ![TransformerConfig::NAME, BertConfig::NAME, RobertaConfig::NAME].contains(&encoder_type) {
        return Ok(());
    }
    ConfigFile::read(folder, encoder_type)?.architecture(None).map(drop)
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct SharedOptions {
    /// Freezes the embeddings and this many of the lowest layers. If unset, nothing is frozen.
    frozen_layers: Option<usize>,
    /// The dropout probability for hidden states and attention weights. Defaults to the pretrained model's saved
    /// setting, or else to 0.1.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: Option<f64>,
    /// The window length in tokens, including the special tokens. A longer text is encoded in separate windows of this
    /// length. Defaults to the model's maximum sequence length.
    #[schemars(range(min = 3))]
    length: Option<usize>,
    /// Whether to add the start and end special tokens only around the whole text, as PLM-ICD does, instead of around
    /// each window.
    mark_ends_only: bool,
    /// Whether a pooler or pretraining head that is missing from `weights` is initialised at random. If false, a
    /// missing head is an error.
    allow_new_heads: bool,
    /// Whether the embedding matrix in `weights` may have more rows than the tokenizer has tokens. Without this, spare
    /// rows are accepted only with the model's own tokenizer, and only up to a tenth of the rows or 256, whichever is
    /// more.
    allow_spare_tokens: bool,
}

impl SharedOptions {
    /// Builds the model in `folder`, for an encoder of `encoder_type`.
    fn load(
        &self,
        encoder_type: &str,
        folder: &Path,
        input: BackboneInput,
        builder: &mut Builder,
    ) -> Result<Box<dyn Backbone>> {
        let mut config = ConfigFile::read(folder, encoder_type)?;
        record_modules(folder, &mut config)?;
        let model = config.architecture(self.dropout)?;
        let checkpoint = Checkpoint::open(folder, model.names, model.blocks.len())?;
        self.check_tokens(input, model.vocab_size, folder)?;
        self.build(config, model, Some((folder, checkpoint)), input, builder)
    }

    fn build(
        &self,
        config: ConfigFile,
        model: Architecture,
        pretrained: Option<(&Path, Checkpoint)>,
        input: BackboneInput,
        builder: &mut Builder,
    ) -> Result<Box<dyn Backbone>> {
        for (key, value, most, what) in [
            ("frozen_layers", self.frozen_layers, model.blocks.len(), "layers"),
            ("length", self.length, model.max_length, "positions"),
        ] {
            if let Some(value) = value.filter(|&value| value > most) {
                let message = format!("`encoder.{key}` is {value}, and the model has {most} {what}");
                return Err(Error::input(message).help("lower it"));
            }
        }
        let (folder, mut checkpoint) = pretrained.unzip();
        let summary = if let Purpose::States(summary) = input.purpose { summary } else { None };
        let sentence_pooling = (summary == Some(Summary::Sentence))
            .then(|| TokenPooling::of(&config, folder.unwrap_or(Path::new("a model from scratch"))));
        let lora = input.lora.filter(|_| input.stored.is_none());
        let request = HeadRequest {
            purpose: input.purpose,
            sentence_pooling: sentence_pooling.transpose()?,
            if_missing: if self.allow_new_heads { IfMissing::StartAtRandom } else { IfMissing::Refuse },
            has_adapters: lora.is_some(),
        };
        let usage = Usage {
            heads: HeadPlan::new(&model, request, checkpoint.as_mut())?,
            has_summary: summary.is_some(),
            frozen_layers: self.frozen_layers,
            lora,
            length: self.length.unwrap_or(model.max_length),
        };
        Ok(Box::new(Windowed {
            backbone: builder
                .with_source(checkpoint, |builder| Transformer::new(config, model, &usage, builder)),
            special_tokens: input
                .vocabulary_info
                .special_tokens
                .expect("an encoder is checked against its tokenizer"),
            length: usage.length,
            mark_ends_only: self.mark_ends_only,
            weighs_by_length: matches!(summary, Some(Summary::Classifier | Summary::Sentence)),
        }))
    }

    /// Many models pad their table of token vectors. Far more spare rows, or any beside a tokenizer from elsewhere,
    /// suggest a wrong or truncated vocabulary.
    fn check_tokens(&self, input: BackboneInput, rows: usize, folder: &Path) -> Result<()> {
        let tokens = input.vocabulary_info.size;
        let is_padded = input.vocabulary_info.is_models_own && rows <= tokens + (rows / 10).max(256);
        let allows_spare = self.allow_spare_tokens || is_padded || input.stored.is_some();
        if tokens == rows || (tokens < rows && allows_spare) {
            return Ok(());
        }
        let message = format!(
            "the vocabulary has {tokens} tokens, but the model in {} has embeddings for {rows}",
            folder.display()
        );
        let other = if tokens < rows {
            ", or set `encoder.allow_spare_tokens` if this vocabulary is the right one"
        } else {
            ", or save the model again after `resize_token_embeddings` if tokens were added"
        };
        Err(Error::input(message).help(format!("name the model's own vocabulary as `tokenizer.path`{other}")))
    }
}

/// A pretrained transformer encoder. The family is read from the model's config.json, and may be BERT, RoBERTa, XLM-R,
/// CamemBERT, DistilBERT, ModernBERT, Longformer or Megatron-BERT.
#[derive(Deserialize, JsonSchema)]
pub struct TransformerConfig {
    /// The pretrained model: its Hugging Face name (owner/name or owner/name@revision), its folder, or the spec that
    /// trains it, as in { from = "pretrain.toml" }.
    weights: ModelPath,
    #[serde(flatten)]
    options: SharedOptions,
}

impl Component for TransformerConfig {
    const NAME: &'static str = "transformer";
}

impl Encoder for TransformerConfig {
    fn input(&self) -> EncoderInput<'_> {
        EncoderInput::Tokens(self)
    }
}

impl BackboneConfig for TransformerConfig {
    fn tokenizer(&self) -> (Units, &'static str) {
        (Units::Pieces, "pretrained")
    }

    fn weights(&self) -> Option<&Path> {
        Some(&self.weights)
    }

    fn pretraining(&self) -> Pretraining {
        Pretraining::Masked { next_sentence: false }
    }

    fn takes_adapters(&self) -> bool {
        true
    }

    fn build(&self, input: BackboneInput, builder: &mut Builder) -> Result<Box<dyn Backbone>> {
        self.options.load(Self::NAME, input.stored.unwrap_or(&self.weights), input, builder)
    }
}

/// The options of a family that can also start from scratch.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct BertOptions {
    /// The pretrained model: its Hugging Face name (owner/name or owner/name@revision), its folder, or the spec that
    /// trains it, as in { from = "pretrain.toml" }. If unset, the encoder is trained from scratch.
    weights: Option<ModelPath>,
    #[serde(flatten)]
    shared: SharedOptions,
    #[serde(flatten)]
    sizes: BertSizes,
}

impl BertOptions {
    fn problems(&self) -> Vec<Problem> {
        match self.weights {
            Some(_) => sizes_beside_weights(true, &self.sizes),
            None if self.shared.frozen_layers.is_some() => {
                vec![Problem::new(
                    "frozen_layers",
                    "this would freeze randomly initialised weights",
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
        encoder_type: &str,
        input: BackboneInput,
        builder: &mut Builder,
    ) -> Result<Box<dyn Backbone>> {
        if let Some(folder) = input.stored.or(self.weights.as_deref()) {
            return self.shared.load(encoder_type, folder, input, builder);
        }
        let special_tokens =
            input.vocabulary_info.special_tokens.expect("an encoder is checked against its tokenizer");
        let keys = self.sizes.config(encoder_type, input.vocabulary_info.size, special_tokens);
        let config = ConfigFile::new("[encoder]".into(), keys, encoder_type)?;
        let model = config.architecture(self.shared.dropout)?;
        self.shared.build(config, model, None, input, builder)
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
    const VERSION: u32 = 2;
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

    fn takes_adapters(&self) -> bool {
        self.options.weights.is_some()
    }

    fn build(&self, input: BackboneInput, builder: &mut Builder) -> Result<Box<dyn Backbone>> {
        self.options.build(Self::NAME, input, builder)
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
    const VERSION: u32 = 2;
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

    fn takes_adapters(&self) -> bool {
        self.options.weights.is_some()
    }

    fn build(&self, input: BackboneInput, builder: &mut Builder) -> Result<Box<dyn Backbone>> {
        self.options.build(Self::NAME, input, builder)
    }
}
