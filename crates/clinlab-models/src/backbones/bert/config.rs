//! `config.json`.

use std::path::Path;

use clinlab_runs::write_atomically;
use clinlab_spec::{AtPath, Error, Problem, Result};
use clinlab_table::read_whole;
use clinlab_text::SpecialTokens;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smart_default::SmartDefault;

use crate::backbones::checkpoint::first_file;

const FILES: [&str; 2] = ["config.json", "bert_config.json"];
const MOST_LAYERS: usize = 256;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Family {
    #[default]
    Bert,
    Roberta,
}

impl Family {
    /// The family's `model_type`, which also opens the names of its tensors.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bert => "bert",
            Self::Roberta => "roberta",
        }
    }

    fn of(model_type: &str) -> Option<Self> {
        match model_type {
            "bert" => Some(Self::Bert),
            "roberta" | "xlm-roberta" | "camembert" => Some(Self::Roberta),
            _ => None,
        }
    }
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BertSizes {
    /// From scratch: the width of a state. Unset, it is 768.
    #[schemars(range(min = 1, max = 8192))]
    hidden: Option<usize>,
    /// From scratch: the number of layers. Unset, it is 12.
    #[schemars(range(min = 1, max = MOST_LAYERS))]
    layers: Option<usize>,
    /// From scratch: the number of attention heads. Unset, there is one for each 64 of `hidden`.
    #[schemars(range(min = 1, max = 1024))]
    heads: Option<usize>,
    /// From scratch: the width inside the feed-forward network. Unset, it is four times `hidden`.
    #[schemars(range(min = 1, max = 65_536))]
    feed_forward: Option<usize>,
    /// From scratch: the most tokens that it reads at once. Unset, it is 512.
    #[schemars(range(min = 8, max = 8192))]
    positions: Option<usize>,
}

impl BertSizes {
    fn hidden(&self) -> usize {
        self.hidden.unwrap_or(768)
    }

    fn heads(&self) -> usize {
        self.heads.unwrap_or((self.hidden() / 64).max(1))
    }

    pub fn problems(&self) -> Vec<Problem> {
        let (hidden, heads) = (self.hidden(), self.heads());
        let message = format!("{heads} heads cannot share a width of {hidden}");
        let problem = Problem::new("heads", message, "set `heads` to a divisor of `hidden`");
        Vec::from_iter((!hidden.is_multiple_of(heads)).then_some(problem))
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    Gelu,
    /// GELU's approximation by tanh.
    #[serde(alias = "gelu_pytorch_tanh", alias = "gelu_fast")]
    GeluNew,
    Relu,
}

/// What a file leaves out is as in transformers.
#[derive(SmartDefault, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    #[serde(skip)]
    pub family: Family,
    model_type: Option<String>,
    #[default(30_522)]
    pub vocab_size: usize,
    #[default(768)]
    pub hidden_size: usize,
    #[default(12)]
    pub num_hidden_layers: usize,
    #[default(12)]
    pub num_attention_heads: usize,
    #[default(3072)]
    pub intermediate_size: usize,
    #[default(Activation::Gelu)]
    pub hidden_act: Activation,
    #[default(0.1)]
    pub hidden_dropout_prob: f64,
    #[default(0.1)]
    pub attention_probs_dropout_prob: f64,
    #[default(512)]
    pub max_position_embeddings: usize,
    #[default(2)]
    pub type_vocab_size: usize,
    #[default(0.02)]
    pub initializer_range: f64,
    #[default(1e-12)]
    pub layer_norm_eps: f64,
    pad_token_id: Option<u32>,
    #[default("absolute".into())]
    position_embedding_type: String,
    is_decoder: bool,
    #[default(true)]
    tie_word_embeddings: bool,
}

impl Config {
    pub fn new(family: Family, sizes: &BertSizes, vocab_size: usize, special_tokens: SpecialTokens) -> Self {
        let mut config = Self {
            family,
            vocab_size,
            hidden_size: sizes.hidden(),
            num_hidden_layers: sizes.layers.unwrap_or(12),
            num_attention_heads: sizes.heads(),
            intermediate_size: sizes.feed_forward.unwrap_or(4 * sizes.hidden()),
            pad_token_id: Some(special_tokens.padding),
            ..Self::default()
        };
        if family == Family::Roberta {
            (config.type_vocab_size, config.layer_norm_eps) = (1, 1e-5);
        }
        Self { max_position_embeddings: config.first_position() + sizes.positions.unwrap_or(512), ..config }
    }

    pub fn read(folder: &Path, family: Family) -> Result<Self> {
        let path = first_file(folder, FILES)?;
        let refusal =
            |cause: String, help: &str| Error::input(format!("{}: {cause}", path.display())).help(help);
        let help = "name a BERT or RoBERTa as transformers saves it";
        let config =
            serde_json::from_str(&read_whole(&path)?).map_err(|cause| refusal(cause.to_string(), help))?;
        let config = Self { family, ..config };
        if let Some(found) = config.model_type.as_deref().filter(|found| Family::of(found) != Some(family)) {
            let help =
                Family::of(found).map_or(help.into(), |it| format!("set `encoder.type = \"{}\"`", it.name()));
            return Err(refusal(format!("the model is a `{found}`, not a `{}`", family.name()), &help));
        }
        config.validate().map_or(Ok(config), |validate| Err(refusal(validate.into(), help)))
    }

    fn validate(&self) -> Option<&'static str> {
        let is_share = |rate: f64| (0.0..1.0).contains(&rate);
        let sizes = [self.vocab_size, self.hidden_size, self.intermediate_size, self.type_vocab_size];
        let rules = [
            (sizes.iter().all(|size| (1..1 << 24).contains(size)), "a size is 0, or over 16 million"),
            ((1..=MOST_LAYERS).contains(&self.num_hidden_layers), "`num_hidden_layers` is not from 1 to 256"),
            (
                self.hidden_size.is_multiple_of(self.num_attention_heads),
                "`num_attention_heads` does not divide `hidden_size`",
            ),
            (
                self.max_position_embeddings >= self.first_position() + 3,
                "`max_position_embeddings` leaves no room for a token",
            ),
            (
                is_share(self.hidden_dropout_prob) && is_share(self.attention_probs_dropout_prob),
                "a dropout is not a share below 1",
            ),
            (self.position_embedding_type == "absolute", "`position_embedding_type` is not \"absolute\""),
            (!self.is_decoder, "`is_decoder` is set"),
            (self.tie_word_embeddings, "`tie_word_embeddings` is not set"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map(|(_, validate)| validate)
    }

    /// RoBERTa numbers its positions from just after the id of its padding.
    pub fn first_position(&self) -> usize {
        if self.family == Family::Roberta { self.pad_token_id.unwrap_or(1) as usize + 1 } else { 0 }
    }

    /// The most tokens in a sequence.
    pub fn longest(&self) -> usize {
        self.max_position_embeddings - self.first_position()
    }

    /// `class` is the end of transformers' name for the model with its heads.
    pub fn save(&self, folder: &Path, class: &str, special_tokens: SpecialTokens) -> Result<()> {
        let (mut json, name) = (json!(self), self.family.name());
        json["model_type"] = name.into();
        json["pad_token_id"] = self.pad_token_id.unwrap_or(special_tokens.padding).into();
        json["architectures"] = json!([format!("{}{}{class}", name[..1].to_uppercase(), &name[1..])]);
        write_atomically(&folder.join(FILES[0]), format!("{json:#}\n"))?;
        // The tokenizer was saved first, and transformers asks it where to cut a text.
        let path = folder.join("tokenizer_config.json");
        let Ok(text) = std::fs::read(&path) else { return Ok(()) };
        let mut json: serde_json::Value = serde_json::from_slice(&text).reading(&path)?;
        json["model_max_length"] = self.longest().into();
        write_atomically(&path, format!("{json:#}\n"))
    }
}
