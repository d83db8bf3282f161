//! How a sentence-transformers model pools its tokens' states.

use std::path::Path;

use clinlab_kernels::{Matrix, gather, matrix};
use clinlab_nn::Pass;
use clinlab_spec::{AtPath, Error, Result};
use clinlab_table::read_whole;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::config_file::ConfigFile;
use crate::States;
use crate::backbones::config_json::FILE;

const MODULES: &str = "modules.json";
/// The key under which a saved `config.json` lists what the original's modules do.
const SAVED_KEY: &str = "sentence_transformers_pooling";

/// How the states of a sequence's tokens become one vector.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenPooling {
    #[serde(alias = "cls_token")]
    Cls,
    #[serde(alias = "mean_tokens")]
    Mean,
    #[serde(alias = "max_tokens")]
    Max,
    /// The sum, over the square root of the length.
    MeanSqrtLenTokens,
}

impl TokenPooling {
    pub fn apply(self, pass: &Pass, states: States) -> Matrix {
        match self {
            Self::Cls => gather(states.values, states.spans.first_rows()),
            Self::Mean => states.means(pass),
            Self::Max => states.maxima(pass),
            Self::MeanSqrtLenTokens => {
                let roots = states.spans.iter().map(|span| (span.len() as f32).sqrt()).collect();
                let roots = matrix(roots, [states.spans.count(), 1], pass.device());
                states.means(pass) * roots
            }
        }
    }

    /// The pooling that [`record_modules`] has put in `config`, which is of the model in `folder`.
    pub fn of(config: &ConfigFile, folder: &Path) -> Result<Self> {
        let help =
            "choose another `head.pooling`, such as \"mean\"; in a `similarity` task, set `task.last_layers`";
        let Some(steps) = config.keys.get(SAVED_KEY) else {
            return Err(
                Error::input(format!("{} is not a sentence-transformers model", folder.display())).help(help)
            );
        };
        <[Self; 1]>::deserialize(steps).map(|[pooling]| pooling).map_err(|_| {
            let supported = "only one of cls, mean, max and mean_sqrt_len_tokens is supported";
            Error::input(format!("the model in {} pools by {steps}, and {supported}", folder.display()))
                .help(help)
        })
    }
}

#[derive(Deserialize)]
struct Module {
    path: String,
    #[serde(rename = "type")]
    class: String,
}

/// The modes in a pooling module's configuration: `pooling_mode`, or before that a flag for each.
fn pooling_modes(path: &Path) -> Result<Vec<Value>> {
    let keys: Map<String, Value> = serde_json::from_str(&read_whole(path)?).reading(path)?;
    let flags = keys.iter().filter(|(_, value)| **value == true);
    Ok(match keys.get("pooling_mode") {
        Some(Value::Array(modes)) => modes.clone(),
        Some(mode @ Value::String(_)) => vec![mode.clone()],
        _ => flags.filter_map(|(key, _)| key.strip_prefix("pooling_mode_")).map(Value::from).collect(),
    })
}

/// Lists in `config` what the modules in `folder` do after the encoder, so that a saved model pools in the same way.
pub fn record_modules(folder: &Path, config: &mut ConfigFile) -> Result<()> {
    let path = folder.join(MODULES);
    if !path.exists() {
        return Ok(());
    }
    let mut steps = Vec::new();
    for module in serde_json::from_str::<Vec<Module>>(&read_whole(&path)?).reading(&path)? {
        let settings = folder.join(&module.path).join(FILE);
        match module.class.rsplit('.').next().unwrap_or_default() {
            // A vector's length changes no cosine, and a head learns its own scale.
            "Transformer" | "Normalize" => {}
            "Pooling" if settings.exists() => steps.extend(pooling_modes(&settings)?),
            "Pooling" => steps.push(format!("the missing {}/{FILE}", module.path).into()),
            other => steps.push(other.into()),
        }
    }
    config.keys.insert(SAVED_KEY.into(), steps.into());
    Ok(())
}

/// Whether `folder` holds a sentence-transformers model, or a model that was saved from one.
pub fn is_sentence_model(folder: &Path) -> bool {
    folder.join(MODULES).exists()
        || ConfigFile::read(folder, "transformer").is_ok_and(|config| config.keys.contains_key(SAVED_KEY))
}
