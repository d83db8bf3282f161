//! The encoder `encoder-decoder`, as a spec chooses it.

use std::path::Path;

use clinlab_nn::{Builder, Weights};
use clinlab_spec::{Component, Error, ModelPath, Result};
use clinlab_table::read_whole;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{architecture::Architecture, bart, model::EncoderDecoder, t5};
use crate::{
    Encoder, EncoderInput, LoraConfig,
    backbones::{
        checkpoint::{Checkpoint, first_file},
        config_json::{FILE, read_keys, refusal},
    },
};

/// A pretrained T5, FLAN-T5, mT5 or BART, which generates text. The family is read from the model's config.json. The
/// model brings its own decoder and tokenizer.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct EncoderDecoderConfig {
    /// The pretrained model: its Hugging Face name (owner/name or owner/name@revision), its folder, or the spec that
    /// trains it, as in { from = "first.toml" }.
    pub weights: ModelPath,
    /// Text that is put before every input, such as T5's "summarize: ".
    #[serde(default)]
    pub prefix: String,
    /// Each input is truncated to this many tokens, including the prefix and the special tokens. Defaults to the length
    /// that the model was pretrained on.
    #[schemars(range(min = 3, max = 65_536))]
    pub length: Option<usize>,
    /// When the loss is computed, each reference text is truncated to this many tokens, including the special tokens.
    /// Defaults to the length that the model was pretrained on.
    #[schemars(range(min = 3, max = 65_536))]
    pub reference_length: Option<usize>,
    /// The dropout probability for hidden states and attention weights. Defaults to the pretrained model's saved
    /// setting.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: Option<f64>,
}

impl Component for EncoderDecoderConfig {
    const NAME: &'static str = "encoder-decoder";
    const SOURCE: &'static str = "Raffel et al. 2020, arXiv:1910.10683; Lewis et al. 2020, arXiv:1910.13461";
}

impl Encoder for EncoderDecoderConfig {
    fn input(&self) -> EncoderInput<'_> {
        EncoderInput::Several
    }
}

/// The keys of the `config.json` in `folder`, and the model that they describe.
fn read_config(folder: &Path) -> Result<(Map<String, Value>, Architecture)> {
    let path = first_file(folder, &[FILE])?;
    let keys: Map<String, Value> =
        serde_json::from_str(&read_whole(&path)?).map_err(|cause| refusal(&path, cause))?;
    let json = Value::from(keys.clone());
    let architecture = match json["model_type"].as_str().unwrap_or("bert") {
        "t5" | "mt5" => read_keys(&json).and_then(t5::Config::architecture),
        "bart" => read_keys(&json).and_then(bart::Config::architecture),
        other => {
            return Err(refusal(
                &path,
                format!("the model is a `{other}`, which is not a supported encoder-decoder"),
            )
            .help("name a model whose `model_type` is `t5`, `mt5` or `bart`"));
        }
    };
    let architecture = architecture.map_err(|cause| refusal(&path, cause))?;
    architecture.problem().map_or(Ok((keys, architecture)), |problem| Err(refusal(&path, problem)))
}

/// Refuses the model whose configuration is in `folder`, unless it is a supported encoder-decoder.
pub fn check_family(folder: &Path) -> Result<()> {
    read_config(folder).map(drop)
}

impl EncoderDecoderConfig {
    /// Loads the model in `folder`, which is the pretrained one or one that was saved here.
    pub fn load(
        &self,
        folder: &Path,
        lora: Option<&LoraConfig>,
        mut builder: Builder,
    ) -> Result<(EncoderDecoder, Weights)> {
        let (keys, mut architecture) = read_config(folder)?;
        if let Some(rate) = self.dropout {
            architecture.set_dropout(rate);
        }
        let most = architecture.encoder.max_length();
        for (key, length) in [("length", self.length), ("reference_length", self.reference_length)] {
            if let Some(length) = length.filter(|&length| length > most) {
                return Err(Error::input(format!(
                    "`encoder.{key}` is {length}, and the model has {most} positions"
                ))
                .help("lower it"));
            }
        }
        let checkpoint = Checkpoint::open(folder, architecture.names(), architecture.encoder.depth)?;
        let model = EncoderDecoder::new(keys, architecture, checkpoint, lora, &mut builder)?;
        Ok((model, builder.finish()?))
    }
}
