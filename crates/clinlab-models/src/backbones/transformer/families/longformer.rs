//! Longformer (Beltagy et al. 2020, arXiv:2004.05150): RoBERTa with attention in a sliding window.
//!
//! Under a head that pools, the first token is global, as in transformers' sequence classifier: it attends to all
//! tokens through projections of its own, and all attend to it.

use serde::Deserialize;

use super::{FamilyConfig, roberta};
use crate::backbones::transformer::architecture::Architecture;

#[derive(Deserialize)]
#[serde(untagged, expecting = "`attention_window` is neither a number nor a list of numbers")]
enum Windows {
    Shared(usize),
    ByLayer(Vec<usize>),
}

#[derive(Deserialize)]
pub struct Config {
    attention_window: Option<Windows>,
    #[serde(flatten)]
    roberta: roberta::Config,
}

impl FamilyConfig for Config {
    fn set_dropout(&mut self, rate: f64) {
        self.roberta.set_dropout(rate);
    }

    fn architecture(self) -> Result<Architecture, String> {
        let mut model = self.roberta.architecture()?;
        (model.class, model.names.prefix) = ("Longformer", "longformer");

        let windows = match self.attention_window.unwrap_or(Windows::Shared(512)) {
            Windows::Shared(window) => vec![window; model.blocks.len()],
            Windows::ByLayer(windows) if windows.len() == model.blocks.len() => windows,
            Windows::ByLayer(_) => {
                return Err("`attention_window` does not have one size for each layer".into());
            }
        };
        for (block, window) in model.blocks.iter_mut().zip(windows) {
            block.attention.radius = Some(window / 2);
            block.attention.global_qkv = Some("attention.self.query_key_value_global");
        }
        Ok(model)
    }
}
